import type { Tensor } from '@tensorflow/tfjs';
import { models } from '../models';
import { PEAK_MEMORY, withPeakMemory } from '../peak_memory';
import { MILLISECONDS, type Suite, timed, type Workload } from '../suite';
import { largePhoto } from './memory';

function batch(size: number): Workload {
  return {
    name: `batch-${size}`,
    async prepare({ tf }) {
      const { model } = await models().loadNsfw('MobileNetV2');
      const images = tf.randomUniform([size, 224, 224, 3], 0, 1, 'float32', 1);
      const predict = timed(async () => {
        // A layers model would otherwise split the batch into 32s.
        const scores = model.predict(images, { batchSize: size }) as Tensor;
        await scores.data();
        scores.dispose();
        return scores.shape.join('×');
      });
      return withPeakMemory(predict);
    },
  };
}

export const scaling: Suite = {
  name: 'scaling',
  title: "nsfwjs's MobileNetV2 at ten times the pixels, and at ten times the batch",
  figures: [MILLISECONDS, PEAK_MEMORY],
  growth: [
    ['pixels-4.8mp', 'pixels-48mp'],
    ['batch-4', 'batch-40'],
  ],
  workloads: [largePhoto('pixels-4.8mp', 4.8), largePhoto('pixels-48mp', 48), batch(4), batch(40)],
};
