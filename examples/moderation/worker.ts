import { tenon } from '@tensorflow/tfjs-node';
import { type Job, UnrecoverableError, Worker } from 'bullmq';
import type { Redis } from 'ioredis';
import { loadNsfw } from '../models';
import { type Content, classifyContent, withPhoto } from '../photo';
import { type PhotoJob, photoKey, QUEUE_NAME } from './queue';

export interface WorkerOptions {
  name: string;
  concurrency: number;
  /** How long a dead worker keeps its photos. */
  lockSeconds: number;
}

/** A photo that has outlived this many workers is more likely their killer than their victim. */
const MAX_STALLS = 5;
/** Time enough to finish the photos in hand. */
const MIN_CLOSE_MS = 10_000;

/** Works until SIGINT or SIGTERM, and then finishes the photos that it holds. */
export async function work(redis: Redis, { name, concurrency, lockSeconds }: WorkerOptions): Promise<void> {
  // Decoding and inference then run off the event loop, which leaves BullMQ free to renew its locks.
  tenon.configure({ asyncReads: true });
  const model = await loadNsfw();

  async function moderate(job: Job<PhotoJob>): Promise<Content> {
    const bytes = await redis.getBuffer(photoKey(job.id as string));
    if (!bytes) throw new UnrecoverableError("The photo's bytes are no longer in Redis.");
    try {
      return await withPhoto(bytes, (image) => classifyContent(model, image));
    } catch (error) {
      const { code, message } = error as NodeJS.ErrnoException;
      throw code?.startsWith('ERR_TENON_IMAGE_') ? new UnrecoverableError(`${code}: ${message}`) : error;
    }
  }

  const report = (error: Error): void => console.error(error.message);
  function finish(job: Job<PhotoJob>, outcome: string): void {
    console.log(`${job.data.file}: ${outcome}`);
    // Without `finishedOn`, it will be tried again.
    if (job.finishedOn) redis.del(photoKey(job.id as string)).catch(report);
  }

  const lockDuration = lockSeconds * 1000;
  const locks = { lockDuration, stalledInterval: lockDuration, maxStalledCount: MAX_STALLS };
  const worker = new Worker(QUEUE_NAME, moderate, { connection: redis, name, concurrency, ...locks })
    .on('completed', (job, { nsfw }) => finish(job, `NSFW ${Math.round(100 * nsfw)}%`))
    .on('failed', (job, error) => job && finish(job, error.message))
    .on('error', report);

  worker.waitUntilReady().then(() => console.log(`${name} is ready`), report);
  await nextSignal();
  const obstacle = await Promise.race([worker.close(), reasonNotToWait(redis, lockDuration)]);
  if (!obstacle) return;
  console.error(`${name} stops at once: ${obstacle}. Its photos will go to another worker.`);
  // BullMQ's own connection would go on trying for ever.
  process.exit(1);
}

function nextSignal(): Promise<unknown> {
  return new Promise((resolve) => process.on('SIGINT', resolve).on('SIGTERM', resolve));
}

/** A worker closes by handing in its results, which takes a Redis that answers. */
function reasonNotToWait(redis: Redis, lockDuration: number): Promise<string> {
  return new Promise((resolve) => {
    if (redis.status !== 'ready') resolve('Redis is gone');
    redis.once('reconnecting', () => resolve('Redis is gone'));
    setTimeout(resolve, Math.max(lockDuration, MIN_CLOSE_MS), 'Redis does not answer').unref();
  });
}
