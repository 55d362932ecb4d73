import path from 'node:path';
import type { InferenceModel, Tensor } from '@tensorflow/tfjs';
import { largestAt } from '../statistics';
import { MILLISECONDS, type Suite, timed, type Workload } from '../suite';

type WithSavedModels = { node: { loadSavedModel(folder: string): Promise<InferenceModel> } };

function kerasCnn(name: string): Workload {
  return {
    name: `keras-${name}`,
    async prepare({ tf }, modelsFolder) {
      const { node } = tf as unknown as WithSavedModels;
      const model = await node.loadSavedModel(path.join(modelsFolder, 'saved_models', name));
      const image = tf.randomUniform([1, 224, 224, 3], 0, 255, 'float32', 1);
      return timed(async () => {
        const logits = tf.tidy(() => (model.predict(image, {}) as Tensor).dataSync<'float32'>());
        return `class ${largestAt(logits)}`;
      });
    },
  };
}

export const savedModels: Suite = {
  name: 'saved-models',
  title: "Keras's CNNs through loadSavedModel and predict, at batch 1",
  figures: [MILLISECONDS],
  compare: 'ms',
  engines: ['tenon', 'tfjs-node'],
  needsModels: true,
  workloads: ['resnet50', 'mobilenet_v2', 'efficientnet_b0'].map(kerasCnn),
};
