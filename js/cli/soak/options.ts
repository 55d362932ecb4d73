import { randomInt } from 'node:crypto';
import fs from 'node:fs';
import path from 'node:path';
import { parseArgs } from 'node:util';
import { invalid } from '../../core/errors';
import { findPackageFile } from '../package_files';
import { resolveUserPath } from '../terminal';
import type { SoakOptions } from './protocol';

export const USAGE = `Usage: tfjs-tenon soak [options]

  --duration TIME      How long to run, such as 90s, 30m or 2h (default 1m)
  --warm-up TIME       Resident memory may grow for this long (default: a fifth of the duration)
  --max-growth MIB     How much it may grow after that (default 30)
  --hang-timeout TIME  It is a hang if nothing finishes for this long (default 2m)
  --concurrency N      Jobs at once on the main thread (default 3)
  --workers N          Worker threads at once, each terminated in mid-job and replaced (default 1)
  --seed N             Decides the photos, the jobs and the workers' lives (default: random)
  --engine DIR         Run the tfjs-node installed in DIR, with DIR/node if that exists
  --workload FILE      Run your own module's jobs
  --out DIR            Where report.json and report.html go (default soak-report)`;

const BUILT_IN_LIBRARIES = [
  '@vladmandic/face-api',
  'nsfwjs',
  'sharp',
  'tesseract.js',
  '@tesseract.js-data/eng',
  '@datadog/pprof',
];
const UNIT_SECONDS: Record<string, number> = { '': 1, s: 1, m: 60, h: 3600 };
/** Node's timers overflow after 24 days. */
const MAX_HOURS = 500;

function time(option: string, text: string): number {
  const [, amount, unit] = /^([\d.]+)([smh]?)$/.exec(text) ?? [];
  const seconds = Number(amount) * UNIT_SECONDS[unit];
  if (seconds > 0 && seconds <= MAX_HOURS * UNIT_SECONDS.h) return seconds;
  throw invalid(`--${option} takes a time such as 90s or 30m, up to ${MAX_HOURS}h, not '${text}'.`);
}

function count(option: string, text: string, least = 0): number {
  if (/^\d{1,15}$/.test(text) && Number(text) >= least) return Number(text);
  throw invalid(`--${option} takes a whole number from ${least}, not '${text}'.`);
}

function existing(typed: string, ...inside: string[]): string {
  const found = resolveUserPath(typed);
  if (fs.existsSync(path.join(found, ...inside))) return found;
  throw invalid(`${path.join(found, ...inside)} does not exist.`);
}

function builtInWorkload(): string {
  const missing = BUILT_IN_LIBRARIES.filter((name) => !findPackageFile(name));
  if (missing.length === 0) return path.join(__dirname, 'photo_server.js');
  throw invalid(`The built-in workload lacks libraries. Run: npm install --no-save ${missing.join(' ')}`);
}

export function parseOptions(args: string[]): SoakOptions {
  const text = { type: 'string' } as const;
  const { values } = parseArgs({
    args,
    options: {
      duration: { ...text, default: '1m' },
      'warm-up': text,
      'max-growth': { ...text, default: '30' },
      'hang-timeout': { ...text, default: '2m' },
      concurrency: { ...text, default: '3' },
      workers: { ...text, default: '1' },
      seed: { ...text, default: String(randomInt(1e9)) },
      engine: text,
      workload: text,
      out: { ...text, default: 'soak-report' },
    },
  });
  const seconds = time('duration', values.duration);
  const warmUpSeconds = values['warm-up'] ? time('warm-up', values['warm-up']) : seconds / 5;
  if (warmUpSeconds >= seconds) throw invalid('--warm-up must be shorter than --duration.');
  return {
    seconds,
    warmUpSeconds,
    hangSeconds: time('hang-timeout', values['hang-timeout']),
    concurrency: count('concurrency', values.concurrency, 1),
    workers: count('workers', values.workers),
    seed: count('seed', values.seed),
    maxGrowthMiB: count('max-growth', values['max-growth']),
    engine: values.engine && existing(values.engine, 'node_modules', '@tensorflow', 'tfjs-node'),
    workload: values.workload ? existing(values.workload) : builtInWorkload(),
    out: resolveUserPath(values.out),
  };
}
