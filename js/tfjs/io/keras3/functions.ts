// The layers of Keras 3 without weights that TF.js lacks, or computes otherwise. Settings have TF.js's spelling.

import * as tf from '@tensorflow/tfjs';
import type { Config } from './types';

export interface LayerFunction {
  apply(inputs: tf.Tensor[], settings: Config, mask?: tf.Tensor): tf.Tensor;
  /** By default, that of the first input. */
  shape?(shapes: tf.Shape[], settings: Config): tf.Shape;
}

const ARITHMETIC: Record<string, typeof tf.add> = { add: tf.add, sub: tf.sub, mul: tf.mul, div: tf.div };

const changed = (size: number | null, change: (size: number) => number) =>
  size === null ? null : change(size);
const withSteps = ([shape]: tf.Shape[], change: (size: number) => number) =>
  shape.with(1, changed(shape[1], change));

function broadcast([first, second = first]: tf.Shape[]): tf.Shape {
  const [long, short] = first.length >= second.length ? [first, second] : [second, first];
  return long.map((size, axis) =>
    size === 1 && axis - long.length >= -short.length ? (short.at(axis - long.length) ?? null) : size,
  );
}

function resizedSides(shape: tf.Shape, { size, height, width }: Config): tf.Shape {
  return size ? [0, 1].map((axis) => changed(shape[axis + 1], (side) => side * size[axis])) : [height, width];
}

export const FUNCTIONS: Record<string, LayerFunction> = {
  arithmetic: {
    apply(inputs, { op, operands }) {
      const tensors = [...inputs];
      const [a, b] = operands.map((constant: number | null) => constant ?? tensors.shift());
      return ARITHMETIC[op](a, b);
    },
    shape: broadcast,
  },
  crop: {
    apply: ([x], { cropping: [before, after] }) =>
      tf.slice(x, [0, before], [-1, (x.shape[1] as number) - before - after]),
    shape: (shapes, { cropping: [before, after] }) => withSteps(shapes, (steps) => steps - before - after),
  },
  pad: {
    apply: ([x], { padding }) => tf.pad(x, [[0, 0], padding, [0, 0]]),
    shape: (shapes, { padding: [before, after] }) => withSteps(shapes, (steps) => steps + before + after),
  },
  reduce: {
    apply([x], { op, axes, keepdims, isMasked }, mask) {
      if (op === 'max') return tf.max(x, axes, keepdims);
      if (!isMasked || !mask || x.rank !== 3) return tf.mean(x, axes, keepdims);
      const shares = tf.expandDims(tf.cast(mask, 'float32'), -1);
      return tf.div(tf.sum(tf.mul(x, shares), axes, keepdims), tf.sum(shares, axes, keepdims));
    },
    shape: ([shape], { axes, keepdims }) =>
      shape.flatMap((size, axis) => (axes.includes(axis) ? (keepdims ? [1] : []) : [size])),
  },
  relu: {
    apply([x], { maxValue = Number.POSITIVE_INFINITY, negativeSlope = 0, threshold = 0 }) {
      if (negativeSlope === 0 && threshold === 0) return tf.clipByValue(x, 0, maxValue);
      return tf.where(
        tf.greater(x, threshold),
        tf.minimum(x, maxValue),
        tf.mul(tf.sub(x, threshold), negativeSlope),
      );
    },
  },
  repeat: {
    apply: ([x], { size }) => tf.reshape(tf.tile(x, [1, 1, size]), [x.shape[0], -1, x.shape[2] as number]),
    shape: (shapes, { size }) => withSteps(shapes, (steps) => steps * size),
  },
  rescale: { apply: ([x], { scale, offset }) => tf.add(tf.mul(tf.cast(x, 'float32'), scale), offset) },
  reshape: {
    apply: ([x], { targetShape }) => tf.reshape(x, [x.shape[0], ...targetShape]),
    shape([[batch, ...sides]], { targetShape }) {
      const size = (shape: tf.Shape) => Math.abs(tf.util.sizeFromShape(shape as number[]));
      const rest = sides.includes(null) ? null : size(sides) / size(targetShape);
      return [batch, ...targetShape.map((side: number) => (side === -1 ? rest : side))];
    },
  },
  resize: {
    apply([x], settings) {
      const resize =
        settings.interpolation === 'nearest' ? tf.image.resizeNearestNeighbor : tf.image.resizeBilinear;
      return resize(x as tf.Tensor4D, resizedSides(x.shape, settings) as [number, number], false, true);
    },
    shape: ([shape], settings) => [shape[0], ...resizedSides(shape, settings), shape[3]],
  },
  softmax: {
    apply: ([x], { axis }) => (axis === -1 ? tf.softmax(x) : tf.exp(tf.sub(x, tf.logSumExp(x, axis, true)))),
  },
  unit: {
    apply: ([x], { axis }) => tf.mul(x, tf.rsqrt(tf.maximum(tf.sum(tf.square(x), axis, true), 1e-24))),
  },
};
