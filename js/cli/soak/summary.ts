// A report in words, for the terminal and the page alike.

import { MIB, type Report } from './protocol';

export function clock(seconds: number): string {
  return `${Math.floor(seconds / 60)}:${String(Math.floor(seconds % 60)).padStart(2, '0')}`;
}

export function verdict({ failure, options }: Report): string {
  return `${failure ? `Failed: ${failure.cause}` : 'Passed'} (seed ${options.seed})`;
}

export function progress({ samples, jobs, workersTerminated, options }: Report): string {
  const { seconds, residentBytes, handles } = samples[samples.length - 1];
  const memory = `${Math.round(residentBytes / MIB)} MiB resident, ${handles} handles`;
  return `${clock(seconds)} of ${clock(options.seconds)}: ${jobs} jobs, ${workersTerminated} workers, ${memory}`;
}

function residentMemory({ resident, options }: Report): string {
  if (!resident) return 'the run ended too early to compare';
  const { afterWarmUpMiB, atEndMiB, growthMiB } = resident;
  const growth = `${growthMiB < 0 ? '' : '+'}${growthMiB.toFixed(1)}, limit +${options.maxGrowthMiB}`;
  return `${afterWarmUpMiB.toFixed(1)} MiB after warm-up, ${atEndMiB.toFixed(1)} MiB at the end (${growth})`;
}

function peakMemory({ samples, rests }: Report): string {
  const peak = [...samples, ...rests].reduce(
    (most, { peakResidentBytes = 0 }) => Math.max(most, peakResidentBytes),
    0,
  );
  return peak > 0 ? `${(peak / MIB).toFixed(1)} MiB resident` : 'not measured yet';
}

export function facts(report: Report): [label: string, text: string][] {
  const { options, rests, lastJob } = report;
  const [first, last] = [rests[0], rests[rests.length - 1]];
  return [
    ['Engine', report.engine],
    ['Machine', report.machine],
    ['Workload', options.workload],
    ['Heap checks', report.heapChecks ? 'MALLOC_CHECK_=3' : 'off'],
    ['Ran for', clock(report.seconds)],
    ['Jobs', `${report.jobs}, ${options.concurrency} at once${lastJob ? `; the last was '${lastJob}'` : ''}`],
    ['Workers', `${report.workersTerminated} terminated, ${options.workers} at once`],
    ['Handles', first ? `${first.handles} at first, ${last.handles} at the end` : 'not counted yet'],
    ['Resident memory', residentMemory(report)],
    ['Peak memory', peakMemory(report)],
  ];
}
