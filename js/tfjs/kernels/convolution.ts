// Products, convolutions and pools. A fused kernel is its parts: the queue joins them again.

import * as tf from '@tensorflow/tfjs';
import { invalid } from '../../core/errors';
import { type Argument, Optional } from '../../core/frame';
import type { TenonBackend } from '../backend';
import { type Activation, activate } from './elementwise';
import { toChannelsFirst, toChannelsLast } from './movement';
import type { Inputs, Kernel, Kernels } from './types';

type Sizes = number | number[];

interface WindowAttrs {
  strides: Sizes;
  dilations?: Sizes;
  pad: 'same' | 'valid' | number | number[][];
  dimRoundingMode?: string;
  dataFormat?: string;
}

interface PoolAttrs extends WindowAttrs {
  filterSize: Sizes;
}

// In the order of src/binding/args.rs.
const ROUNDINGS = ['floor', 'round', 'ceil'];
const [MAX, AVERAGE] = [0, 1];
const [OF_INPUT, OF_FILTER] = [0, 1];

/** One number for each spatial axis of `x`. */
function perAxis(x: tf.TensorInfo, sizes: Sizes): number[] {
  const axes = x.shape.length - 2;
  if (typeof sizes === 'number') return axes === 2 ? [sizes, sizes] : [sizes, sizes, sizes];
  return sizes.length > axes ? sizes.slice(0, axes) : sizes;
}

function padding(x: tf.TensorInfo, { pad, dataFormat }: WindowAttrs): number[][] | undefined {
  if (pad === 'same') return undefined;
  if (Array.isArray(pad)) return dataFormat === 'NCHW' ? pad.slice(2) : pad.slice(1, -1);
  if (pad !== 'valid' && typeof pad !== 'number') {
    throw invalid(`Unknown padding parameter: ${pad}`);
  }
  return perAxis(x, pad === 'valid' ? 0 : pad).map((amount) => [amount, amount]);
}

function sliding(x: tf.TensorInfo, attrs: WindowAttrs): Argument {
  const rounding = ROUNDINGS.indexOf(attrs.dimRoundingMode ?? 'floor');
  return [
    perAxis(x, attrs.strides),
    perAxis(x, attrs.dilations ?? 1),
    new Optional(padding(x, attrs)),
    rounding,
  ];
}

function addBiasAndActivate(
  backend: TenonBackend,
  x: tf.TensorInfo,
  inputs: Inputs,
  attrs: Activation,
): tf.TensorInfo {
  const { bias, preluActivationWeights } = inputs;
  return activate(backend, bias ? backend.op('Add', x, bias) : x, attrs, preluActivationWeights);
}

const convolution =
  (op: string): Kernel<WindowAttrs & Activation> =>
  (backend, inputs, attrs) => {
    const convolve = (x: tf.TensorInfo, extras: Inputs) =>
      addBiasAndActivate(backend, backend.op(op, x, inputs.filter, sliding(x, attrs)), extras, attrs);
    if (attrs.dataFormat !== 'NCHW') return convolve(inputs.x, inputs);
    const extras = { ...inputs };
    if (extras.preluActivationWeights?.shape.length === 3) {
      extras.preluActivationWeights = backend.op('Transpose', extras.preluActivationWeights, [1, 2, 0]);
    }
    return toChannelsFirst(backend, convolve(toChannelsLast(backend, inputs.x), extras));
  };

const inputGradient =
  (op: string): Kernel<WindowAttrs & { inputShape: number[] }> =>
  (backend, { dy, filter }, attrs) => {
    if (attrs.dataFormat !== 'NCHW') return backend.op(op, dy, filter, attrs.inputShape, sliding(dy, attrs));
    const [batch, channels, height, width] = attrs.inputShape;
    const shape = [batch, height, width, channels];
    return toChannelsFirst(
      backend,
      backend.op(op, toChannelsLast(backend, dy), filter, shape, sliding(dy, attrs)),
    );
  };

const filterGradient =
  (op: string): Kernel<WindowAttrs & { filterShape: number[] }> =>
  (backend, { x, dy }, attrs) => {
    const inputs =
      attrs.dataFormat === 'NCHW' ? [x, dy].map((input) => toChannelsLast(backend, input)) : [x, dy];
    return backend.op(op, ...inputs, attrs.filterShape, sliding(x, attrs));
  };

const pool =
  (kind: number): Kernel<PoolAttrs> =>
  (backend, { x }, attrs) => {
    const sizes = perAxis(x, attrs.filterSize);
    const pooled = backend.op('Pool', kind, x, sizes, sliding(x, attrs));
    // TF.js's specs want the input back in this case, even where strides and padding pick other pixels.
    const isIdentity = sizes.every((size) => size === 1) && tf.util.arraysEqual(pooled.shape, x.shape);
    return isIdentity ? backend.reshape(x, x.shape) : pooled;
  };

const poolGradient =
  (kind: number): Kernel<PoolAttrs> =>
  (backend, { input, dy }, attrs) =>
    backend.op('PoolGrad', kind, input, dy, perAxis(input, attrs.filterSize), sliding(input, attrs));

const dilationGradient =
  (of: number): Kernel<WindowAttrs> =>
  (backend, { x, filter, dy }, attrs) =>
    backend.op('DilateGrad', of, [x, filter, dy], sliding(x, attrs));

const matMul: Kernel<tf.BatchMatMulAttrs & Activation> = (backend, inputs, attrs) => {
  const product = backend.op(
    'MatMul',
    inputs.a,
    inputs.b,
    Boolean(attrs.transposeA),
    Boolean(attrs.transposeB),
  );
  return addBiasAndActivate(backend, product, inputs, attrs);
};

export const convolutionKernels: Kernels = {
  BatchMatMul: matMul,
  _FusedMatMul: matMul,
  Einsum: (backend, inputs, { equation }: tf.EinsumAttrs) => {
    const operands = Object.values(inputs) as tf.Tensor[];
    const { allDims, summedDims, idDims } = tf.backend_util.decodeEinsumEquation(equation, operands.length);
    tf.backend_util.checkEinsumDimSizes(allDims.length, idDims, operands);
    const output = allDims.map((_, label) => label).filter((label) => !summedDims.includes(label));
    return backend.op('Einsum', operands, idDims, output);
  },

  Conv2D: convolution('Conv'),
  Conv3D: convolution('Conv'),
  FusedConv2D: convolution('Conv'),
  Conv2DBackpropInput: inputGradient('ConvInputGrad'),
  Conv3DBackpropInputV2: inputGradient('ConvInputGrad'),
  Conv2DBackpropFilter: filterGradient('ConvFilterGrad'),
  Conv3DBackpropFilterV2: filterGradient('ConvFilterGrad'),
  DepthwiseConv2dNative: convolution('Depthwise'),
  FusedDepthwiseConv2D: convolution('Depthwise'),
  DepthwiseConv2dNativeBackpropInput: inputGradient('DepthwiseInputGrad'),
  DepthwiseConv2dNativeBackpropFilter: filterGradient('DepthwiseFilterGrad'),

  MaxPool: pool(MAX),
  MaxPool3D: pool(MAX),
  AvgPool: pool(AVERAGE),
  AvgPool3D: pool(AVERAGE),
  MaxPoolGrad: poolGradient(MAX),
  MaxPool3DGrad: poolGradient(MAX),
  AvgPoolGrad: poolGradient(AVERAGE),
  AvgPool3DGrad: poolGradient(AVERAGE),
  MaxPoolWithArgmax: (backend, { x }, attrs: tf.MaxPoolWithArgmaxAttrs) => {
    const window = [x, perAxis(x, attrs.filterSize), sliding(x, attrs)];
    return [
      backend.op('Pool', MAX, ...window),
      backend.op('PoolArgmax', ...window, Boolean(attrs.includeBatchInIndex)),
    ];
  },
  Dilation2D: (backend, { x, filter }, attrs: WindowAttrs) =>
    backend.op('Dilate', x, filter, sliding(x, attrs)),
  Dilation2DBackpropInput: dilationGradient(OF_INPUT),
  Dilation2DBackpropFilter: dilationGradient(OF_FILTER),
};
