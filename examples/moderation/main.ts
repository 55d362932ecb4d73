// Moderates photos on any number of machines, through BullMQ and Redis.

import os from 'node:os';
import { parseArgs } from 'node:util';
import type { Redis } from 'ioredis';
import { SAMPLE_PHOTOS } from '../files';
import { resolveUserPath } from '../user_path';
import { wholeNumber } from '../whole_number';
import { findPhotos } from './find_photos';
import { connect } from './queue';
import { printResults } from './results';
import { submit } from './submit';

const DEFAULTS = { redis: 'redis://127.0.0.1:6379', concurrency: 2, lockSeconds: 30 };

const USAGE = `Usage: npm run moderate -- COMMAND [options]

  submit [files or folders]  Queue photos; by default, the samples in the face-api package
  work                       Score queued photos until stopped
  results                    Print a JSON line for each finished photo

  --redis URL       Default: REDIS_URL, or ${DEFAULTS.redis}
  --name NAME       The worker's name in the results (default: host and process id)
  --concurrency N   Photos that a worker holds at once (default ${DEFAULTS.concurrency})
  --lock-seconds N  How long a dead worker keeps its photos (default ${DEFAULTS.lockSeconds})`;

async function main(): Promise<void> {
  const { values, positionals } = parseArgs({
    allowPositionals: true,
    options: {
      redis: { type: 'string', default: process.env.REDIS_URL || DEFAULTS.redis },
      name: { type: 'string', default: `${os.hostname()}-${process.pid}` },
      concurrency: { type: 'string' },
      'lock-seconds': { type: 'string' },
      help: { type: 'boolean', short: 'h' },
    },
  });
  if (values.help) return console.log(USAGE);
  const [name, ...paths] = positionals;
  const workerOptions = {
    name: values.name,
    concurrency: wholeNumber('concurrency', values.concurrency, DEFAULTS.concurrency),
    lockSeconds: wholeNumber('lock-seconds', values['lock-seconds'], DEFAULTS.lockSeconds),
  };

  async function submitPaths(redis: Redis): Promise<void> {
    const photos = findPhotos(paths.length > 0 ? paths.map(resolveUserPath) : SAMPLE_PHOTOS);
    if (!(await submit(redis, photos))) process.exitCode = 1;
  }
  // Only a worker pays for loading TF.js.
  const work = async (redis: Redis) => (await import('./worker.js')).work(redis, workerOptions);

  const command = new Map(Object.entries({ submit: submitPaths, work, results: printResults })).get(name);
  if (!command || (name !== 'submit' && paths.length > 0)) throw new Error(USAGE);
  const redis = await connect(values.redis);
  // `quit` would wait for a Redis that has gone.
  await command(redis).finally(() => (redis.status === 'ready' ? redis.quit() : redis.disconnect()));
}

main().catch(({ code, message }: NodeJS.ErrnoException) => {
  console.error(code ? `${message} (${code})` : message);
  process.exitCode = 2;
});
