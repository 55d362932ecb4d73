// What the submitter and the workers agree on. They share a Redis, and no disk.

import { Queue } from 'bullmq';
import { Redis } from 'ioredis';
import type { Content } from '../photo';

export const QUEUE_NAME = 'moderation';

export interface PhotoJob {
  file: string;
}

/** BullMQ stores a job's result in the same atomic step that completes it, and only for the holder of its lock. */
export type PhotoQueue = Queue<PhotoJob, Content>;

/** The bytes are kept outside the job, so that they can go while its result stays. */
export const photoKey = (jobId: string): string => `${QUEUE_NAME}:photo:${jobId}`;

export const openQueue = (connection: Redis): PhotoQueue => new Queue(QUEUE_NAME, { connection });

/** Fails at once if Redis is not there. A connection that drops later is made again. */
export async function connect(url: string): Promise<Redis> {
  if (!/^rediss?:\/\//.test(url)) {
    const message = 'The address of Redis must start with redis:// or rediss://.';
    throw Object.assign(new Error(message), { code: 'ERR_INVALID_URL' });
  }
  const redis = new Redis(url, { lazyConnect: true, maxRetriesPerRequest: null });
  let firstError: NodeJS.ErrnoException | undefined;
  redis.on('error', (error) => {
    firstError ??= error;
  });
  try {
    await redis.connect();
    return redis;
  } catch (error) {
    redis.disconnect();
    const { message, code } = firstError ?? (error as NodeJS.ErrnoException);
    const { host, port } = redis.options;
    throw Object.assign(new Error(`Could not reach Redis at ${host}:${port}: ${message || code}`), { code });
  }
}
