import * as tf from '@tensorflow/tfjs';
import { invalid } from '../../core/errors';
import { dtypeNumber, type OpTaking, Optional } from '../../core/frame';
import type { TenonBackend } from '../backend';
import { asElement, checkArrayLength, family, type Kernel, type Kernels, whole } from './types';

const unary =
  (op: OpTaking<[tf.TensorInfo]>): Kernel =>
  (backend, { x }) =>
    backend.op(op, x);

const binary =
  (op: OpTaking<[tf.TensorInfo, tf.TensorInfo]>): Kernel =>
  (backend, { a, b }) =>
    backend.op(op, a, b);

export function fill(
  backend: TenonBackend,
  shape: number[],
  dtype: tf.DataType,
  value: number,
): tf.TensorInfo {
  return backend.op('Fill', shape, dtypeNumber(dtype), value);
}

export interface Activation {
  activation?: tf.fused.Activation;
  leakyreluAlpha?: number;
}

export function activate(
  backend: TenonBackend,
  x: tf.TensorInfo,
  { activation = 'linear', leakyreluAlpha = 0.2 }: Activation,
  slopes?: tf.TensorInfo,
): tf.TensorInfo {
  switch (activation) {
    case 'linear':
      return x;
    case 'relu':
      return backend.op('Clamp', x, 0, Number.POSITIVE_INFINITY);
    case 'relu6':
      return backend.op('Clamp', x, 0, 6);
    case 'elu':
      return backend.op('Elu', x);
    case 'sigmoid':
      return backend.op('Sigmoid', x);
    case 'leakyrelu':
      return backend.op('Prelu', x, fill(backend, [], 'float32', leakyreluAlpha));
    case 'prelu':
      return backend.op('Prelu', x, slopes as tf.TensorInfo);
    default:
      throw invalid(`There is no fused activation '${activation}'`);
  }
}

function rangeLength(start: number, stop: number, step: number): number {
  return Math.max(0, Math.ceil((stop - start) / step));
}

export const elementwiseKernels: Kernels = {
  ...family(
    [
      'Abs',
      'Acos',
      'Acosh',
      'Asin',
      'Asinh',
      'Atan',
      'Atanh',
      'Ceil',
      'Cos',
      'Cosh',
      'Elu',
      'Erf',
      'Exp',
      'Expm1',
      'Floor',
      'IsFinite',
      'IsInf',
      'IsNan',
      'Log',
      'Log1p',
      'Neg',
      'Reciprocal',
      'Round',
      'Rsqrt',
      'Selu',
      'Sigmoid',
      'Sign',
      'Sin',
      'Sinh',
      'Softplus',
      'Sqrt',
      'Square',
      'Tan',
      'Tanh',
    ],
    unary,
  ),
  ...family(
    [
      'Add',
      'Atan2',
      'BitwiseAnd',
      'Equal',
      'FloorDiv',
      'Greater',
      'GreaterEqual',
      'Less',
      'LessEqual',
      'Maximum',
      'Minimum',
      'Mod',
      'NotEqual',
      'Pow',
      'SquaredDifference',
      'Sub',
    ],
    binary,
  ),
  Multiply: binary('Mul'),
  RealDiv: binary('Div'),
  LogicalAnd: binary('And'),
  LogicalOr: binary('Or'),
  LogicalNot: unary('IsZero'),
  AddN: (backend, inputs) => {
    const [first, ...others] = Object.values(inputs);
    return others.reduce((sum, x) => backend.op('Add', sum, x), backend.reshape(first, first.shape));
  },
  Select: (backend, { condition, t, e }) => backend.op('Select', condition, t, e),
  Cast: (backend, { x }, { dtype }: tf.CastAttrs) =>
    x.dtype === dtype && !backend.isInt64(x)
      ? backend.reshape(x, x.shape)
      : backend.op('Cast', x, dtypeNumber(dtype)),

  Relu: (backend, { x }) => activate(backend, x, { activation: 'relu' }),
  Relu6: (backend, { x }) => activate(backend, x, { activation: 'relu6' }),
  LeakyRelu: (backend, { x }, { alpha }: tf.LeakyReluAttrs) =>
    activate(backend, x, { activation: 'leakyrelu', leakyreluAlpha: alpha }),
  Prelu: (backend, { x, alpha }) => backend.op('Prelu', x, alpha),
  EluGrad: (backend, { dy, y }) => backend.op('EluGrad', dy, y),
  Step: (backend, { x }, { alpha }: tf.StepAttrs) => {
    const steps = backend.op('Step', x, fill(backend, [], 'float32', alpha));
    return x.dtype === 'int32' ? backend.op('Cast', steps, dtypeNumber('int32')) : steps;
  },
  ClipByValue: (backend, { x }, { clipValueMin, clipValueMax }: tf.ClipByValueAttrs) =>
    backend.op('Clamp', x, clipValueMin, clipValueMax),
  FusedBatchNorm: (
    backend,
    { x, mean, variance, scale, offset },
    { varianceEpsilon }: tf.FusedBatchNormAttrs,
  ) =>
    backend.op(
      'BatchNorm',
      x,
      [mean, variance],
      [new Optional(scale), new Optional(offset)],
      varianceEpsilon ?? 1e-3,
    ),

  Complex: (backend, { real, imag }) => backend.op('Complex', real, imag),
  Real: (backend, { input }) => backend.op('Real', input),
  Imag: (backend, { input }) => backend.op('Imag', input),
  ComplexAbs: unary('Abs'),
  FFT: (backend, { input }) => backend.op('Fft', input, false),
  IFFT: (backend, { input }) => backend.op('Fft', input, true),

  Fill: (backend, _, { shape, value, dtype }: tf.FillAttrs) => {
    const type = dtype ?? tf.util.inferDtype(value);
    if (type !== 'string') return fill(backend, shape, type, asElement(Number(value), type));
    const size = tf.util.sizeFromShape(shape);
    checkArrayLength(size, 'strings');
    return backend.tensor(new Array(size).fill(tf.util.encodeString(`${value}`)), shape, type);
  },
  ZerosLike: (backend, { x }) => fill(backend, x.shape, x.dtype, 0),
  OnesLike: (backend, { x }) => fill(backend, x.shape, x.dtype, 1),
  Range: (backend, _, attrs: tf.RangeAttrs) => {
    const isWhole = attrs.dtype === 'int32' && whole(attrs.step) !== 0;
    const [start, stop, step] = [attrs.start, attrs.stop, attrs.step].map(isWhole ? whole : Number);
    // The default step of 1 also serves to count down.
    const signedStep = stop < start && step === 1 ? -1 : step;
    const length = rangeLength(start, stop, signedStep);
    return backend.op('Sequence', length, dtypeNumber(attrs.dtype), start, signedStep);
  },
  LinSpace: (backend, _, { start, stop, num }: tf.LinSpaceAttrs) => {
    const step = num >= 2 ? (stop - start) / (whole(num) - 1) : 0;
    return backend.op('Sequence', num, dtypeNumber('float32'), start, step);
  },
  BroadcastArgs: (backend, { s0, s1 }) => backend.op('BroadcastArgs', s0, s1),
  Multinomial: (backend, { logits }, { numSamples, seed, normalized }: tf.MultinomialAttrs) =>
    backend.op('Multinomial', logits, numSamples, seed, normalized),
};
