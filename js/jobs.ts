// Images and models wait here for one of libuv's threads, which also serve `fs` and DNS.

import { setTimeout as sleep } from 'node:timers/promises';
import type { Job } from './native';

/** As many as src/binding/reads.rs lets the whole process hold. */
const MAX_RUNNING = 2;

let running = 0;
const waiting: (() => void)[] = [];

export async function runJob(job: Job, mustNotYield: boolean): Promise<void> {
  if (mustNotYield) return job.runNow();

  if (running < MAX_RUNNING) running++;
  else await new Promise<void>((resume) => waiting.push(resume));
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
