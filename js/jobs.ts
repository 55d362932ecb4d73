// Images and models wait here for one of libuv's threads, which also serve `fs` and DNS.

import { setTimeout as sleep } from 'node:timers/promises';
import type { Job } from './native';

/** As many as src/binding/reads.rs lets the whole process hold. */
const MAX_RUNNING = 2;

let running = 0;
const waiting: (() => void)[] = [];

/** Gives `false` if the signal fires first. */
function turn(signal?: AbortSignal): Promise<boolean> {
  return new Promise((settle) => {
    const leave = () => {
      waiting.splice(waiting.indexOf(resume), 1);
      settle(false);
    };
    const resume = () => {
      signal?.removeEventListener('abort', leave);
      settle(true);
    };
    signal?.addEventListener('abort', leave, { once: true });
    waiting.push(resume);
  });
}

/** If `signal` fires while the job waits for its turn, the job does not run. */
export async function runJob(job: Job, mustNotYield: boolean, signal?: AbortSignal): Promise<void> {
  if (mustNotYield) return job.runNow();
  if (signal?.aborted) return;

  if (running < MAX_RUNNING) running++;
  else if (!(await turn(signal))) return;
  try {
    for (;;) {
      const done = job.runLater();
      if (done) return await done;
      // Pending reads or other workers hold the threads.
      await sleep(1);
    }
  } finally {
    const next = waiting.shift();
    if (next) next();
    else running--;
  }
}
