// The classes that stand in for layers of Keras 3. A model that is saved again names them.

import * as tf from '@tensorflow/tfjs';
import { activationOf, registerActivations } from './activations';
import { FUNCTIONS } from './functions';
import { registerMasked } from './masks';
import type { Config } from './types';

type Shapes = tf.Shape | tf.Shape[];
type LayerTensors = tf.Tensor | tf.Tensor[];

const allShapes = (shapes: Shapes) => (Array.isArray(shapes[0]) ? shapes : [shapes]) as tf.Shape[];

/** Gives back the settings that it was made with. */
abstract class Configured extends tf.layers.Layer {
  constructor(protected readonly settings: Config) {
    super(settings);
  }

  override getConfig(): tf.serialization.ConfigDict {
    return { ...this.settings, ...super.getConfig() };
  }

  protected zeros(name: string, shape: tf.Shape, isTrainable = true): tf.LayerVariable {
    return this.addWeight(name, shape, 'float32', tf.initializers.zeros(), undefined, isTrainable);
  }
}

class Keras3Function extends Configured {
  static className = 'Keras3Function';
  override supportsMasking = true;

  override call(inputs: LayerTensors, { mask }: Config): tf.Tensor {
    return tf.tidy(() => FUNCTIONS[this.settings.kind].apply([inputs].flat(), this.settings.settings, mask));
  }

  override computeOutputShape(shapes: Shapes): tf.Shape {
    return (
      FUNCTIONS[this.settings.kind].shape?.(allShapes(shapes), this.settings.settings) ?? allShapes(shapes)[0]
    );
  }

  override computeMask(_inputs: LayerTensors, mask?: LayerTensors): tf.Tensor {
    const keepsSteps = !['crop', 'pad', 'reduce', 'repeat', 'reshape'].includes(this.settings.kind);
    return (keepsSteps ? [mask].flat()[0] : null) as tf.Tensor;
  }
}

class Keras3Normalization extends Configured {
  static className = 'Keras3Normalization';
  #shape: number[] = [];

  override build(shapes: Shapes): void {
    const [shape] = allShapes(shapes);
    const axes = [this.settings.axis ?? []]
      .flat()
      .map((axis: number) => (axis + shape.length) % shape.length);
    this.#shape = shape.map((size, axis) => (axes.includes(axis) ? (size as number) : 1));
    if (this.settings.mean == null) {
      const sizes = shape.filter((_, axis) => axes.includes(axis));
      for (const name of ['mean', 'variance', 'count'])
        this.zeros(name, name === 'count' ? [] : sizes, false);
    }
    this.built = true;
  }

  override call(inputs: LayerTensors): tf.Tensor {
    return tf.tidy(() => {
      const [mean, variance] = ['mean', 'variance'].map((name, at) => {
        const values = this.weights[at]?.read() ?? tf.tensor(this.settings[name]);
        return values.size === 1 ? tf.reshape(values, []) : tf.reshape(values, this.#shape);
      });
      const [x, deviation] = [tf.cast([inputs].flat()[0], 'float32'), tf.maximum(tf.sqrt(variance), 1e-7)];
      return this.settings.invert ? tf.add(tf.mul(x, deviation), mean) : tf.div(tf.sub(x, mean), deviation);
    });
  }
}

class Keras3CausalConv1D extends Configured {
  static className = 'Keras3CausalConv1D';
  readonly #activate = activationOf(this.settings.activation ?? 'linear');

  override build(shapes: Shapes): void {
    const { kernelSize, filters, useBias } = this.settings;
    this.zeros('kernel', [kernelSize[0], allShapes(shapes)[0][2], filters]);
    if (useBias) this.zeros('bias', [filters]);
    this.built = true;
  }

  override call(inputs: LayerTensors): tf.Tensor {
    const { kernelSize, strides, dilationRate } = this.settings;
    return tf.tidy(() => {
      const [kernel, bias] = this.weights.map((weight) => weight.read());
      const padded = tf.pad([inputs].flat()[0], [
        [0, 0],
        [(kernelSize[0] - 1) * dilationRate[0], 0],
        [0, 0],
      ]);
      const sums = tf.conv1d(
        padded as tf.Tensor3D,
        kernel as tf.Tensor3D,
        strides[0],
        'valid',
        'NWC',
        dilationRate[0],
      );
      return this.#activate(bias ? tf.add(sums, bias) : sums);
    });
  }

  override computeOutputShape(shapes: Shapes): tf.Shape {
    const [[batch, steps]] = allShapes(shapes);
    return [
      batch,
      steps === null ? null : Math.ceil(steps / this.settings.strides[0]),
      this.settings.filters,
    ];
  }
}

/** Applies the reset gate after the recurrent product, which has a bias of its own. */
class Keras3GRUCell extends Configured {
  static className = 'Keras3GRUCell';
  readonly stateSize: number = this.settings.units;
  readonly #activate = activationOf(this.settings.activation);
  readonly #open = activationOf(this.settings.recurrentActivation);

  override build(shapes: Shapes): void {
    const width = 3 * this.stateSize;
    this.zeros('kernel', [allShapes(shapes)[0].at(-1) as number, width]);
    this.zeros('recurrent_kernel', [this.stateSize, width]);
    if (this.settings.useBias) this.zeros('bias', [2, width]);
    this.built = true;
  }

  override call(inputs: LayerTensors): tf.Tensor[] {
    return tf.tidy(() => {
      const [kernel, recurrentKernel, biases] = this.weights.map((weight) => weight.read());
      const [fresh, past] = [kernel, recurrentKernel].map((weights, side) => {
        const product = tf.matMul((inputs as tf.Tensor[])[side], weights);
        return tf.split(biases ? tf.add(product, tf.slice(biases, side, 1)) : product, 3, 1);
      });
      const [update, reset] = [0, 1].map((gate) => this.#open(tf.add(fresh[gate], past[gate])));
      const candidate = this.#activate(tf.add(fresh[2], tf.mul(reset, past[2])));
      const state = tf.add(candidate, tf.mul(update, tf.sub((inputs as tf.Tensor[])[1], candidate)));
      return [state, state];
    });
  }
}

class Keras3GRU extends tf.RNN {
  static override className = 'Keras3GRU';

  constructor(settings: Config) {
    super({ ...settings, cell: new Keras3GRUCell(settings) as unknown as tf.layers.RNNCell });
  }

  static override fromConfig<T extends tf.serialization.Serializable>(
    Class: tf.serialization.SerializableConstructor<T>,
    config: tf.serialization.ConfigDict,
  ): T {
    return new Class(config);
  }
}

const { classNameMap } = tf.serialization.SerializationMap.getMap();
const SeparableConv2D = classNameMap.SeparableConv2D[0] as unknown as new (
  settings: Config,
) => tf.layers.Layer;

/** TF.js's own forgets its depth multiplier when it is saved. */
class Keras3SeparableConv2D extends SeparableConv2D {
  static className = 'Keras3SeparableConv2D';
  declare readonly depthMultiplier: number;

  override getConfig(): tf.serialization.ConfigDict {
    return { ...super.getConfig(), depthMultiplier: this.depthMultiplier };
  }
}

export function registerExtras(): void {
  registerActivations();
  const classes = [
    Keras3Function,
    Keras3Normalization,
    Keras3CausalConv1D,
    Keras3SeparableConv2D,
    Keras3GRUCell,
    Keras3GRU,
  ];
  for (const Class of classes)
    tf.serialization.SerializationMap.register(
      Class as tf.serialization.SerializableConstructor<tf.layers.Layer>,
    );
  registerMasked();
}
