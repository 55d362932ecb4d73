// `tfjs-tenon soak`.

import fs from 'node:fs';
import path from 'node:path';
import { showStatus } from '../terminal';
import { parseOptions } from './options';
import { renderPage } from './page';
import type { Report } from './protocol';
import { facts, progress, verdict } from './summary';
import { soak } from './watchdog';

/** A log gets a sign of life this often, which a run of the default length does not need. */
const SAMPLES_PER_LOG_LINE = 600;

function showProgress(report: Report): void {
  if (process.stderr.isTTY) showStatus(progress(report));
  else if (report.samples.length % SAMPLES_PER_LOG_LINE === 0) console.error(progress(report));
}

/** Resolves to the exit status. */
export async function runSoak(args: string[]): Promise<number> {
  const options = parseOptions(args);
  fs.mkdirSync(options.out, { recursive: true });
  console.error(`Soaking with seed ${options.seed}`);
  const report = await soak(options, showProgress);
  showStatus();

  const page = path.join(options.out, 'report.html');
  fs.writeFileSync(path.join(options.out, 'report.json'), `${JSON.stringify(report)}\n`);
  fs.writeFileSync(page, renderPage(report));
  if (report.failure?.cause === 'crash') console.error(report.output);
  for (const [label, text] of [...facts(report), ['Report', page]]) console.log(label.padEnd(16), text);
  console.log(`\n${verdict(report)}`);
  if (report.failure) console.log(report.failure.detail);
  return report.failure ? 1 : 0;
}
