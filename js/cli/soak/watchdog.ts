// Runs the load in a child process, and records what becomes of it.

import { fork } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';
import { median } from '../median';
import { heapCheckEnvironment } from './heap_checks';
import { type Failure, type Message, MIB, type Report, type Rest, type SoakOptions } from './protocol';

/** Loading libraries and models may take far longer than any job. */
const MIN_START_SECONDS = 120;
const KEPT_OUTPUT = 8000;
/** A level of resident memory is the median of up to this many rests. */
const RESTS_PER_LEVEL = 5;
const STOP_SIGNALS = ['SIGINT', 'SIGTERM'] as const;

function residentLevels(rests: Rest[]): Report['resident'] {
  const levels = rests.filter(({ isWarm }) => isWarm).map(({ residentBytes }) => residentBytes / MIB);
  const count = Math.min(RESTS_PER_LEVEL, Math.floor(levels.length / 2));
  if (count === 0) return undefined;
  const [afterWarmUpMiB, atEndMiB] = [median(levels.slice(0, count)), median(levels.slice(-count))];
  return { afterWarmUpMiB, atEndMiB, growthMiB: atEndMiB - afterWarmUpMiB };
}

function record(report: Report, message: Message): void {
  if (message.type === 'started') Object.assign(report, message.setting);
  else if (message.type === 'job') Object.assign(report, { jobs: report.jobs + 1, lastJob: message.name });
  else if (message.type === 'workerEnded') report.workersTerminated++;
  else if (message.type === 'sample') report.samples.push(message.sample);
  else if (message.type === 'rest') report.rests.push(message.rest);
  else report.failure ??= message.failure;
}

async function watchChild(report: Report, folder: string, onSample: () => void): Promise<void> {
  const { options } = report;
  const enginesNode = options.engine && path.join(options.engine, 'node');
  const child = fork(path.join(__dirname, 'load.js'), [JSON.stringify({ ...options, folder })], {
    execPath: enginesNode && fs.existsSync(enginesNode) ? enginesNode : process.execPath,
    execArgv: ['--expose-gc'],
    env: { ...process.env, ...heapCheckEnvironment() },
    stdio: ['ignore', 'pipe', 'pipe', 'ipc'],
  });
  const stop = (failure: Failure) => {
    report.failure ??= failure;
    child.kill('SIGKILL');
  };
  const allow = (seconds: number) =>
    setTimeout(() => stop({ cause: 'hang', detail: `Nothing finished for ${seconds} s` }), 1000 * seconds);
  const interrupt = (signal: string) => stop({ cause: 'interrupted', detail: `Stopped by ${signal}` });

  let alarm = allow(Math.max(options.hangSeconds, MIN_START_SECONDS));
  let hasEnded = false;
  child.on('message', (message: Message) => {
    record(report, message);
    hasEnded ||= message.type === 'ended';
    // Samples come from a timer, which goes on ticking while every job is stuck.
    if (message.type === 'sample') return onSample();
    clearTimeout(alarm);
    alarm = allow(options.hangSeconds);
  });
  for (const stream of [child.stdout, child.stderr]) {
    stream?.setEncoding('utf8').on('data', (text) => {
      report.output = (report.output + text).slice(-KEPT_OUTPUT);
    });
  }
  for (const signal of STOP_SIGNALS) process.on(signal, interrupt);
  try {
    const [code, signal] = await once(child, 'close');
    if (hasEnded && code === 0) return;
    const detail = signal ? `The process died of ${signal}` : `The process exited with code ${code}`;
    report.failure ??= { cause: 'crash', detail };
  } finally {
    clearTimeout(alarm);
    for (const signal of STOP_SIGNALS) process.off(signal, interrupt);
  }
}

export async function soak(options: SoakOptions, onProgress: (report: Report) => void): Promise<Report> {
  const report: Report = {
    options,
    engine: 'not started',
    machine: `${os.cpus()[0]?.model ?? os.arch()}, ${os.availableParallelism()} cores, Node ${process.version}`,
    heapChecks: false,
    seconds: 0,
    jobs: 0,
    workersTerminated: 0,
    samples: [],
    rests: [],
    output: '',
  };
  const start = performance.now();
  const folder = fs.mkdtempSync(path.join(os.tmpdir(), 'tenon-soak-'));
  try {
    await watchChild(report, folder, () => onProgress(report));
  } finally {
    fs.rmSync(folder, { recursive: true, force: true });
  }
  report.seconds = (performance.now() - start) / 1000;
  report.resident = residentLevels(report.rests);
  if (report.resident && report.resident.growthMiB > options.maxGrowthMiB) {
    const growth = report.resident.growthMiB.toFixed(1);
    const detail = `Resident memory grew by ${growth} MiB after warm-up; ${options.maxGrowthMiB} are allowed`;
    report.failure ??= { cause: 'leak', detail };
  }
  return report;
}
