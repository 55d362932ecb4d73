// The activations of Keras 3 that TF.js lacks, or defines otherwise.

import * as tf from '@tensorflow/tfjs';

const SAME = new Set('elu linear relu relu6 selu sigmoid softmax softplus softsign tanh'.split(' '));

const hardSigmoid = (x: tf.Tensor) => tf.div(tf.relu6(tf.add(x, 3)), 6);

/** By TF.js's spelling of a name: `hardSigmoid` for `hard_sigmoid`. */
const OWN: Record<string, (x: tf.Tensor) => tf.Tensor> = {
  exponential: (x) => tf.exp(x),
  gelu: (x) => tf.mul(tf.mul(x, 0.5), tf.add(tf.erf(tf.mul(x, Math.SQRT1_2)), 1)),
  hardSigmoid,
  hardSilu: (x) => tf.mul(x, hardSigmoid(x)),
  hardTanh: (x) => tf.clipByValue(x, -1, 1),
  leakyRelu: (x) => tf.leakyRelu(x, 0.2),
  logSigmoid: (x) => tf.logSigmoid(x),
  logSoftmax: (x) => tf.logSoftmax(x),
  mish: (x) => tf.mul(x, tf.tanh(tf.softplus(x))),
  silu: (x) => tf.mul(x, tf.sigmoid(x)),
};

const className = (own: string) => `keras3${own[0].toUpperCase()}${own.slice(1)}`;

/** What TF.js is to call an activation of Keras, if it has it. */
export function activationName(name: string): string | undefined {
  if (SAME.has(name)) return name;
  const own = name.replace('swish', 'silu').replace(/_(.)/g, (_, letter: string) => letter.toUpperCase());
  return Object.hasOwn(OWN, own) ? className(own) : undefined;
}

export function activationOf(name: string): (x: tf.Tensor) => tf.Tensor {
  const layer = tf.layers.activation({ activation: name as 'linear' });
  return (x) => layer.call(x, {}) as tf.Tensor;
}

export function registerActivations(): void {
  for (const [own, apply] of Object.entries(OWN)) {
    class Activation extends tf.serialization.Serializable {
      static className = className(own);

      apply(x: tf.Tensor): tf.Tensor {
        return tf.tidy(() => apply(x));
      }

      getConfig(): tf.serialization.ConfigDict {
        return {};
      }
    }
    tf.serialization.SerializationMap.register(Activation);
  }
}
