// A mask marks the time steps that are padding. Keras passes it from layer to layer, until one drops it.
// TF.js shows the last mask that it met to every later layer, so here each layer is told whether it has one.

import * as tf from '@tensorflow/tfjs';
import type { Config, Description } from './types';

const ELEMENTWISE =
  /^(Dense|Activation|(Leaky|P)?ReLU|ELU|Softmax|Identity|\w*Normalization|\w*Dropout\w*|GaussianNoise)$/;
const MERGES = new Set(['Add', 'Average', 'Maximum', 'Minimum', 'Multiply', 'Subtract']);
export const RECURRENT = ['RNN', 'SimpleRNN', 'LSTM', 'GRU', 'Keras3GRU'];

export const mentionsMask = (json: string) => /"mask_zero":true|"class_name":"Masking"/.test(json);

/** Whether a layer's output has a mask, given which of its inputs have one. */
export function givesMask(layer: Description, inputs: boolean[], kerasVersion: string): boolean {
  const { class_name, config, module } = layer;
  if (class_name === 'Masking' || config.mask_zero === true) return true;
  if (module?.startsWith('keras.src.ops')) return false;
  if (MERGES.has(class_name)) return inputs.every(Boolean);
  if (class_name === 'Concatenate') return inputs.some(Boolean);
  if (!inputs[0]) return false;
  const keepsSteps = class_name === 'TimeDistributed' || (config.layer?.config ?? config).return_sequences;
  // Keras 3.16 stopped passing a mask through these.
  const isOlder = kerasVersion.localeCompare('3.16', 'en', { numeric: true }) < 0;
  return keepsSteps ? isOlder : ELEMENTWISE.test(class_name);
}

function zeroPadding(output: tf.Tensor, mask: tf.Tensor, goesBackwards: boolean): tf.Tensor {
  const steps = tf.cast(goesBackwards ? tf.reverse(mask, 1) : mask, 'float32');
  const isSequence = output.rank === 3;
  const kept = isSequence ? tf.expandDims(steps, -1) : tf.slice(steps, [0, (steps.shape[1] as number) - 1]);
  return tf.mul(output, kept);
}

function withKerasMasks(Base: typeof tf.RNN): typeof tf.RNN {
  return class extends Base {
    static override className = `Keras3Masked${Base.className}`;
    readonly #masking: Config;

    constructor(settings: Config) {
      super(settings as ConstructorParameters<typeof tf.RNN>[0]);
      const { isMasked = false, zeroOutputForMask = false } = settings;
      this.#masking = { isMasked, zeroOutputForMask };
    }

    override getConfig(): tf.serialization.ConfigDict {
      const config = { ...super.getConfig(), ...this.#masking };
      if (Base !== tf.RNN) return config;
      // TF.js writes the cell only for its own class.
      return { ...config, cell: { className: this.cell.getClassName(), config: this.cell.getConfig() } };
    }

    override call(inputs: tf.Tensor | tf.Tensor[], options: Config = {}): tf.Tensor | tf.Tensor[] {
      const mask = this.#masking.isMasked ? options.mask : undefined;
      return tf.tidy(() => {
        const result = super.call(inputs, { ...options, mask });
        if (!mask || !this.#masking.zeroOutputForMask) return result;
        const [output, ...states] = [result].flat();
        const zeroed = zeroPadding(output, mask, this.goBackwards);
        return Array.isArray(result) ? [zeroed, ...states] : zeroed;
      });
    }
  };
}

export function registerMasked(): void {
  const { classNameMap } = tf.serialization.SerializationMap.getMap();
  for (const name of RECURRENT) {
    const Base = classNameMap[name][0] as unknown as typeof tf.RNN;
    tf.serialization.SerializationMap.register(withKerasMasks(Base));
  }
}
