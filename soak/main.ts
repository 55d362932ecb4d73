#!/usr/bin/env node
// The `tfjs-tenon` command. It exits with 1 if the soak fails, and with 2 if it cannot run.

import fs from 'node:fs';
import path from 'node:path';
import { showStatus } from '../examples/status_line';
import { parseOptions, USAGE } from './options';
import { renderPage } from './page';
import type { Report } from './protocol';
import { facts, progress, verdict } from './summary';
import { soak } from './watchdog';

const SAMPLES_PER_LOG_LINE = 15;

function showProgress(report: Report): void {
  if (process.stderr.isTTY) showStatus(progress(report));
  else if (report.samples.length % SAMPLES_PER_LOG_LINE === 1) console.error(progress(report));
}

async function main([command, ...args]: string[]): Promise<number> {
  const wantsHelp = [command, ...args].some((arg) => arg === '--help' || arg === '-h');
  if (wantsHelp || command !== 'soak') {
    (wantsHelp ? console.log : console.error)(USAGE);
    return wantsHelp ? 0 : 2;
  }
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

main(process.argv.slice(2)).then(
  (status) => {
    process.exitCode = status;
  },
  (error) => {
    console.error(error.code ? `${error.message} (${error.code})` : error);
    process.exitCode = 2;
  },
);
