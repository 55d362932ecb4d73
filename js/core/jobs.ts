// Work on Tenon's background threads.

export interface Job {
  runNow(): void;
  runLater(done: () => void): void;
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
