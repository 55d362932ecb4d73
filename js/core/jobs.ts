// Work on Tenon's background threads.

import { clearTimeout, setTimeout } from 'node:timers';

export interface Job {
  runNow(): void;
  runLater(done: () => void): void;
  /** Returns whether it is running, and so holds memory a little longer. */
  abort(): boolean;
  fileLength(): number;
  takeFile(out: Uint8Array): void;
}

/** Images and loads. Each takes working memory that no limit counts, so few run at once. */
const MAX_RUNNING = 2;

let running = 0;
const waiting: (() => void)[] = [];

/** Starts the job at once. The caller bounds how many there are. */
export function inBackground(job: Job): Promise<void> {
  return new Promise((resolve) => job.runLater(resolve));
}

/** Runs the job when it has its turn, or here and now if the event loop must not turn. */
export async function runJob(job: Job, mustNotYield: boolean): Promise<void> {
  if (mustNotYield) return job.runNow();
  if (running < MAX_RUNNING) running++;
  else await new Promise<void>((resume) => waiting.push(resume));
  try {
    await inBackground(job);
  } finally {
    const next = waiting.shift();
    if (next) next();
    else running--;
  }
}

/** Most codecs stop within a millisecond or two, and then the rejection finds the memory free. */
const STOP_GRACE_MS = 20;

/** Settles when the job has run, or soon after `signal` has aborted it. It keeps its turn until it has stopped. */
export function runJobUntil(job: Job, signal: AbortSignal): Promise<void> {
  return new Promise((resolve, reject) => {
    let timer: NodeJS.Timeout | undefined;
    const stop = () => {
      if (job.abort()) timer = setTimeout(resolve, STOP_GRACE_MS);
      else resolve();
    };
    signal.addEventListener('abort', stop, { once: true });
    runJob(job, false)
      .finally(() => {
        clearTimeout(timer);
        signal.removeEventListener('abort', stop);
      })
      .then(resolve, reject);
  });
}
