import { createHash } from 'node:crypto';
import fs from 'node:fs/promises';
import type { Redis } from 'ioredis';
import type { Found } from './find_photos';
import { openQueue, photoKey } from './queue';

/** For failures that may pass, such as a lack of memory. A bad photo is not tried again. */
const RETRIES = { attempts: 3, backoff: { type: 'exponential', delay: 1000 } };

/** Queues each photo that is not known yet. Resolves to whether all could be read. */
export async function submit(redis: Redis, photos: Found[]): Promise<boolean> {
  const queue = openQueue(redis);
  const counts = { queued: 0, known: 0, unreadable: 0 };
  for (const { file, error } of photos) {
    const bytes = error ?? (await fs.readFile(file).catch((failure: Error) => failure));
    if (bytes instanceof Error) {
      console.error(`${file}: ${bytes.message}`);
      counts.unreadable++;
      continue;
    }
    // The same photo gets the same id, so an interrupted batch can be submitted again.
    const jobId = createHash('sha256').update(`${file}\0`).update(bytes).digest('hex');
    if (await queue.getJob(jobId)) {
      counts.known++;
      continue;
    }
    await redis.set(photoKey(jobId), bytes);
    await queue.add('photo', { file }, { jobId, ...RETRIES });
    counts.queued++;
  }
  await queue.close();
  console.log(`${counts.queued} queued, ${counts.known} already known, ${counts.unreadable} unreadable`);
  return counts.unreadable === 0;
}
