// Flips bits in the output of one node of a classifier, and counts how often the answer changes.

import * as tf from '@tensorflow/tfjs-node';

export type Model = Awaited<ReturnType<typeof tf.node.loadSavedModel>>;

export interface CampaignPlan {
  trials: number;
  /** How many bits each trial flips. */
  flips: number;
  /** From 0, the lowest of the fraction, to 31, the sign. Each flip draws one if this is left out. */
  bit?: number;
  seed: number;
}

export interface Subject {
  image: tf.Tensor;
  /** The top class without a fault. */
  expected: number;
}

/** NaN, which is no class, if any score is. */
export function topClass(model: Model, image: tf.Tensor): number {
  const scores = tf.tidy(() => (model.predict(image) as tf.Tensor).dataSync());
  return scores.includes(Number.NaN) ? Number.NaN : scores.indexOf(Math.max(...scores));
}

function withFlippedBits(tensor: tf.Tensor, { flips, bit }: CampaignPlan, seed: number): tf.Tensor {
  const values = new Float32Array(tensor.dataSync());
  const words = new Uint32Array(values.buffer);
  const draws = tf.tidy(() => tf.randomUniformInt([flips], 0, 32 * words.length, seed).dataSync());
  for (const draw of draws) words[draw >>> 5] ^= 1 << (bit ?? draw % 32);
  return tf.tensor(values, tensor.shape);
}

/** The number of trials in which faults in this node changed the top class. */
export function countChanges(model: Model, node: string, subjects: Subject[], plan: CampaignPlan): number {
  let changes = 0;
  for (let trial = 0; trial < plan.trials; trial++) {
    const { image, expected } = subjects[trial % subjects.length];
    const seed = plan.seed * plan.trials + trial + 1;
    const remove = model.intercept(node, (tensor) => withFlippedBits(tensor, plan, seed));
    try {
      if (topClass(model, image) !== expected) changes++;
    } finally {
      remove();
    }
  }
  return changes;
}
