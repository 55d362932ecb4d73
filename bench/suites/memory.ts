import { PEAK_MEMORY, withPeakMemory } from '../peak_memory';
import { enlargedPhoto } from '../photo';
import type { Suite, Workload } from '../suite';
import { classifyPhoto } from './photos';

export function largePhoto(name: string, megapixels: number): Workload {
  const { file, create } = enlargedPhoto(megapixels);
  return {
    name,
    createFiles: create,
    prepare: async (engine) => withPeakMemory(await classifyPhoto(engine, 'MobileNetV2', file)),
  };
}

export const memory: Suite = {
  name: 'memory',
  title: 'peak resident memory above the loaded model, for a JPEG through nsfwjs',
  figures: [PEAK_MEMORY],
  compare: PEAK_MEMORY.key,
  workloads: [largePhoto('peak-48mp', 48)],
};
