// Products, convolutions and pools. A fused kernel is its parts: the queue joins them again.

import * as tf from '@tensorflow/tfjs';
import type { ChoiceOf, FieldsOf } from '../../core/arguments';
import { invalid } from '../../core/errors';
import { choice, Optional } from '../../core/frame';
import { packSliding } from '../../core/protocol';
import type { TenonBackend } from '../backend';
import { type Activation, activate } from './elementwise';
import { toChannelsFirst, toChannelsLast } from './movement';
import type { Inputs, Kernel, Kernels, Margins } from './types';

type Sizes = number | number[];

interface WindowAttrs {
  strides: Sizes;
  dilations?: Sizes;
  pad: 'same' | 'valid' | number | Margins;
  dimRoundingMode?: 'floor' | 'round' | 'ceil';
  dataFormat?: string;
}

interface PoolAttrs extends WindowAttrs {
  filterSize: Sizes;
}

const MAX = choice('Pooling', 'max');
const AVERAGE = choice('Pooling', 'average');

/** One number for each spatial axis of `x`. */
function perAxis(x: tf.TensorInfo, sizes: Sizes): number[] {
  const axes = x.shape.length - 2;
  if (typeof sizes === 'number') return axes === 2 ? [sizes, sizes] : [sizes, sizes, sizes];
  return sizes.length > axes ? sizes.slice(0, axes) : sizes;
}

function padding(x: tf.TensorInfo, { pad, dataFormat }: WindowAttrs): Margins | undefined {
  if (pad === 'same') return undefined;
  if (Array.isArray(pad)) return dataFormat === 'NCHW' ? pad.slice(2) : pad.slice(1, -1);
  if (pad !== 'valid' && typeof pad !== 'number') {
    throw invalid(`Unknown padding parameter: ${pad}`);
  }
  return perAxis(x, pad === 'valid' ? 0 : pad).map((amount) => [amount, amount]);
}

function sliding(x: tf.TensorInfo, attrs: WindowAttrs): FieldsOf<'Sliding'> {
  return packSliding({
    strides: perAxis(x, attrs.strides),
    dilations: perAxis(x, attrs.dilations ?? 1),
    padding: new Optional(padding(x, attrs)),
    rounding: choice('Rounding', attrs.dimRoundingMode ?? 'floor'),
  });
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
  (op: 'Conv' | 'Depthwise'): Kernel<WindowAttrs & Activation> =>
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
  (op: 'ConvInputGrad' | 'DepthwiseInputGrad'): Kernel<WindowAttrs & { inputShape: number[] }> =>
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
  (op: 'ConvFilterGrad' | 'DepthwiseFilterGrad'): Kernel<WindowAttrs & { filterShape: number[] }> =>
  (backend, { x, dy }, attrs) => {
    const [input, gradient] =
      attrs.dataFormat === 'NCHW' ? [x, dy].map((each) => toChannelsLast(backend, each)) : [x, dy];
    return backend.op(op, input, gradient, attrs.filterShape, sliding(x, attrs));
  };

const pool =
  (kind: ChoiceOf<'Pooling'>): Kernel<PoolAttrs> =>
  (backend, { x }, attrs) => {
    const sizes = perAxis(x, attrs.filterSize);
    const pooled = backend.op('Pool', kind, x, sizes, sliding(x, attrs));
    // TF.js's specs want the input back in this case, even where strides and padding pick other pixels.
    const isIdentity = sizes.every((size) => size === 1) && tf.util.arraysEqual(pooled.shape, x.shape);
    return isIdentity ? backend.reshape(x, x.shape) : pooled;
  };

const poolGradient =
  (kind: ChoiceOf<'Pooling'>): Kernel<PoolAttrs> =>
  (backend, { input, dy }, attrs) =>
    backend.op('PoolGrad', kind, input, dy, perAxis(input, attrs.filterSize), sliding(input, attrs));

const dilationGradient =
  (of: ChoiceOf<'Place'>): Kernel<WindowAttrs> =>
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
    const window = [x, perAxis(x, attrs.filterSize), sliding(x, attrs)] as const;
    return [
      backend.op('Pool', MAX, ...window),
      backend.op('PoolArgmax', ...window, Boolean(attrs.includeBatchInIndex)),
    ];
  },
  Dilation2D: (backend, { x, filter }, attrs: WindowAttrs) =>
    backend.op('Dilate', x, filter, sliding(x, attrs)),
  Dilation2DBackpropInput: dilationGradient(choice('Place', 'input')),
  Dilation2DBackpropFilter: dilationGradient(choice('Place', 'filter')),
};
