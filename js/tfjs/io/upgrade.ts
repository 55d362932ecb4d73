import type { io } from '@tensorflow/tfjs';
import { standIns } from '../../core/stand_ins';

const fromKeras3 = standIns<typeof import('./keras3/index')>(() => require('./keras3/index'));

/** Rewrites a model that Keras 3 described as one that TF.js can read. Any other comes back as it is. */
export function upgrade(artifacts: io.ModelArtifacts): io.ModelArtifacts {
  const topology = artifacts.modelTopology as { model_config?: object; class_name?: string } | undefined;
  const model = topology?.model_config ?? (topology?.class_name === undefined ? undefined : topology);
  // Only Keras 3 writes the first two. The last marks a model that was loaded from one, and saved again.
  const isKeras3 =
    model !== undefined && /"batch_shape":|"DTypePolicy"|"[kK]eras3/.test(JSON.stringify(model));
  return isKeras3 ? fromKeras3('convert')(artifacts, model) : artifacts;
}
