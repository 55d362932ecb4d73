// The built-in workload: the kind of server that dies in https://github.com/tensorflow/tfjs/issues/7719.

import { createHash } from 'node:crypto';
import path from 'node:path';
import { isMainThread } from 'node:worker_threads';
import { packageFile, requirePackage } from '../package_files';
import { startModels, writeNsfwModel } from './photo_models';
import { type Photo, readPhotos, writePhotos } from './photos';
import type { SoakWorkload, WorkloadContext } from './workload';

const THUMBNAIL_WIDTH = 400;
const PROFILER_INTERVAL_MICROS = 1000;

/** A job for each photo. Only a corrupt photo may be refused, and the refusal is then its answer. */
function jobsFor(
  verb: string,
  photos: Photo[],
  use: (bytes: Buffer) => Promise<unknown>,
): SoakWorkload['jobs'] {
  const job = ({ bytes, isCorrupt }: Photo) => (isCorrupt ? use(bytes).catch(() => 'refused') : use(bytes));
  return Object.fromEntries(photos.map((photo) => [`${verb} ${photo.name}`, () => job(photo)]));
}

async function startReader() {
  const sharp: typeof import('sharp').default = requirePackage('sharp');
  const { createWorker, OEM }: typeof import('tesseract.js') = requirePackage('tesseract.js');
  const langPath = packageFile('@tesseract.js-data/eng', '4.0.0_best_int');
  const tesseract = await createWorker('eng', OEM.LSTM_ONLY, { langPath, cacheMethod: 'none' });
  return {
    async read(bytes: Buffer) {
      const thumbnail = await sharp(bytes).resize(THUMBNAIL_WIDTH).png().toBuffer();
      const { data } = await tesseract.recognize(thumbnail);
      return [createHash('sha256').update(thumbnail).digest('hex'), data.text];
    },
    stop: () => tesseract.terminate(),
  };
}

export async function setUp({ tf, folder, seed }: WorkloadContext): Promise<SoakWorkload> {
  // On any backend, TF.js keeps the graphs of the last 100 layers models, disposed or not: 1.2 MiB each here.
  tf.env().set('TOPOLOGICAL_SORT_CACHE_MAX_ENTRIES', 1);
  const photoFolder = path.join(folder, 'photos');
  const nsfwFolder = path.join(folder, 'nsfw');
  if (isMainThread) {
    await writePhotos(photoFolder, seed);
    writeNsfwModel(nsfwFolder);
  }
  const photos = readPhotos(photoFolder);
  const models = await startModels(tf, nsfwFolder);
  const modelJobs = jobsFor('classify', photos, models.classify);
  // Workers are terminated in mid-job, which is a test for the engine and not for the other libraries.
  if (!isMainThread) return { jobs: modelJobs };

  const reader = await startReader();
  const { time: profiler }: typeof import('@datadog/pprof') = requirePackage('@datadog/pprof');
  profiler.start({ intervalMicros: PROFILER_INTERVAL_MICROS });
  return {
    jobs: { ...modelJobs, ...jobsFor('read', photos, reader.read) },
    async betweenRounds() {
      const restart = true;
      profiler.stop(restart);
      await models.reload();
    },
    async tearDown() {
      profiler.stop();
      await reader.stop();
    },
  };
}
