// Rewrites the description of a model as Keras 3 writes it into the older form that TF.js reads.

import type { io } from '@tensorflow/tfjs';
import { tenonError } from '../../../core/errors';
import { registerExtras } from './extras';
import { mentionsMask } from './masks';
import { Converter } from './models';
import type { Config, Description } from './types';
import { renameWeights } from './weights';

export function convert(artifacts: io.ModelArtifacts, model: object): io.ModelArtifacts {
  registerExtras();
  const json = JSON.stringify(model);
  if (!/"batch_shape":|"DTypePolicy"/.test(json)) return artifacts;
  const { keras_version: version = '3' } = artifacts.modelTopology as Config;
  const converter = new Converter(mentionsMask(json), String(version));
  let modelTopology: Description;
  try {
    modelTopology = converter.model(model as Description, []);
  } catch (error) {
    throw tenonError('ERR_TENON_MODEL', `The Keras 3 model is malformed: ${(error as Error).message}`, error);
  }
  if (converter.problems.size > 0) {
    const list = [...converter.problems].join(', ');
    throw tenonError('ERR_TENON_UNSUPPORTED', `The Keras 3 model needs what Tenon does not support: ${list}`);
  }
  const weightSpecs = artifacts.weightSpecs && renameWeights(artifacts.weightSpecs, converter.slots);
  // Keras 3 describes its optimizers and losses in new ways too, and they play no part in a prediction.
  return { ...artifacts, modelTopology, weightSpecs, trainingConfig: undefined };
}
