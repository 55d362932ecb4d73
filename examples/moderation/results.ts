import type { Redis } from 'ioredis';
import { openQueue } from './queue';

/** Prints a JSON line for each finished photo, and on stderr how many are not. */
export async function printResults(redis: Redis): Promise<void> {
  const queue = openQueue(redis);
  for (const { data, processedBy, returnvalue, failedReason } of await queue.getJobs([
    'completed',
    'failed',
  ])) {
    const outcome = returnvalue ?? { error: failedReason };
    console.log(JSON.stringify({ file: data.file, worker: processedBy, ...outcome }));
  }
  const unfinished = await queue.getJobCountByTypes('waiting', 'active', 'delayed');
  if (unfinished > 0) console.error(`${unfinished} not finished yet`);
  await queue.close();
}
