// Generated from src/binding/registry.rs and args.rs by `npm run protocol`. Do not edit.

import type { ChoiceOf, FieldsOf, Optional, TensorArgument } from './arguments';

/** An option crosses as its place in its list. */
export const CHOICES = {
  DType: ['bool', 'uint4', 'int4', 'uint8', 'int8', 'int16', 'uint16', 'int32', 'uint32', 'int64', 'uint64', 'float16', 'float32', 'float64', 'complex64', 'string'],
  Rounding: ['floor', 'round', 'ceil'],
  Pooling: ['max', 'average'],
  Place: ['input', 'filter'],
  Border: ['constant', 'reflect', 'wrap', 'nearest'],
} as const;

/** The arguments of each op that has one output. */
export interface SingleOps {
  Abs: [x: TensorArgument];
  Acos: [x: TensorArgument];
  Acosh: [x: TensorArgument];
  Asin: [x: TensorArgument];
  Asinh: [x: TensorArgument];
  Atan: [x: TensorArgument];
  Atanh: [x: TensorArgument];
  Ceil: [x: TensorArgument];
  Cos: [x: TensorArgument];
  Cosh: [x: TensorArgument];
  Elu: [x: TensorArgument];
  Erf: [x: TensorArgument];
  Exp: [x: TensorArgument];
  Expm1: [x: TensorArgument];
  Floor: [x: TensorArgument];
  Log: [x: TensorArgument];
  Log1p: [x: TensorArgument];
  Neg: [x: TensorArgument];
  Reciprocal: [x: TensorArgument];
  Round: [x: TensorArgument];
  Rsqrt: [x: TensorArgument];
  Selu: [x: TensorArgument];
  Sigmoid: [x: TensorArgument];
  Sign: [x: TensorArgument];
  Sin: [x: TensorArgument];
  Sinh: [x: TensorArgument];
  Softplus: [x: TensorArgument];
  Sqrt: [x: TensorArgument];
  Square: [x: TensorArgument];
  Tan: [x: TensorArgument];
  Tanh: [x: TensorArgument];
  Add: [a: TensorArgument, b: TensorArgument];
  Sub: [a: TensorArgument, b: TensorArgument];
  Mul: [a: TensorArgument, b: TensorArgument];
  Div: [a: TensorArgument, b: TensorArgument];
  FloorDiv: [a: TensorArgument, b: TensorArgument];
  Mod: [a: TensorArgument, b: TensorArgument];
  Pow: [a: TensorArgument, b: TensorArgument];
  Maximum: [a: TensorArgument, b: TensorArgument];
  Minimum: [a: TensorArgument, b: TensorArgument];
  SquaredDifference: [a: TensorArgument, b: TensorArgument];
  Atan2: [a: TensorArgument, b: TensorArgument];
  Prelu: [a: TensorArgument, b: TensorArgument];
  Step: [a: TensorArgument, b: TensorArgument];
  EluGrad: [a: TensorArgument, b: TensorArgument];
  Equal: [a: TensorArgument, b: TensorArgument];
  NotEqual: [a: TensorArgument, b: TensorArgument];
  Less: [a: TensorArgument, b: TensorArgument];
  LessEqual: [a: TensorArgument, b: TensorArgument];
  Greater: [a: TensorArgument, b: TensorArgument];
  GreaterEqual: [a: TensorArgument, b: TensorArgument];
  And: [a: TensorArgument, b: TensorArgument];
  Or: [a: TensorArgument, b: TensorArgument];
  IsNan: [x: TensorArgument];
  IsInf: [x: TensorArgument];
  IsFinite: [x: TensorArgument];
  IsZero: [x: TensorArgument];
  Sum: [x: TensorArgument, axes: ReadonlyArray<number>, keep: boolean];
  Mean: [x: TensorArgument, axes: ReadonlyArray<number>, keep: boolean];
  Prod: [x: TensorArgument, axes: ReadonlyArray<number>, keep: boolean];
  Max: [x: TensorArgument, axes: ReadonlyArray<number>, keep: boolean];
  Min: [x: TensorArgument, axes: ReadonlyArray<number>, keep: boolean];
  All: [x: TensorArgument, axes: ReadonlyArray<number>, keep: boolean];
  Any: [x: TensorArgument, axes: ReadonlyArray<number>, keep: boolean];
  Cast: [x: TensorArgument, dtype: ChoiceOf<'DType'>];
  Clamp: [x: TensorArgument, low: number, high: number];
  BitwiseAnd: [a: TensorArgument, b: TensorArgument];
  Select: [condition: TensorArgument, a: TensorArgument, b: TensorArgument];
  Complex: [real: TensorArgument, imaginary: TensorArgument];
  Real: [x: TensorArgument];
  Imag: [x: TensorArgument];
  Fft: [x: TensorArgument, inverse: boolean];
  Fill: [shape: ReadonlyArray<number>, dtype: ChoiceOf<'DType'>, value: number];
  Sequence: [len: number, dtype: ChoiceOf<'DType'>, start: number, step: number];
  BroadcastArgs: [a: TensorArgument, b: TensorArgument];
  Multinomial: [x: TensorArgument, samples: number, seed: number, normalized: boolean];
  Slice: [x: TensorArgument, begins: ReadonlyArray<number>, sizes: ReadonlyArray<number>];
  StridedSlice: [x: TensorArgument, begins: ReadonlyArray<number>, sizes: ReadonlyArray<number>, steps: ReadonlyArray<number>];
  Reverse: [x: TensorArgument, axes: ReadonlyArray<number>];
  Transpose: [x: TensorArgument, order: ReadonlyArray<number>];
  Tile: [x: TensorArgument, repeats: ReadonlyArray<number>];
  DepthToSpace: [x: TensorArgument, block: number];
  SpaceToBatch: [x: TensorArgument, blocks: ReadonlyArray<number>, pads: ReadonlyArray<readonly [number, number]>];
  BatchToSpace: [x: TensorArgument, blocks: ReadonlyArray<number>, crops: ReadonlyArray<readonly [number, number]>];
  Concat: [parts: ReadonlyArray<TensorArgument>, axis: number];
  Stack: [parts: ReadonlyArray<TensorArgument>, axis: number];
  Pad: [x: TensorArgument, amounts: ReadonlyArray<readonly [number, number]>, value: number];
  MirrorPad: [x: TensorArgument, amounts: ReadonlyArray<readonly [number, number]>, symmetric: boolean];
  GatherV2: [x: TensorArgument, at: TensorArgument, axis: number, batch: number];
  GatherNd: [x: TensorArgument, at: TensorArgument];
  ScatterNd: [at: TensorArgument, updates: TensorArgument, shape: ReadonlyArray<number>];
  ScatterUpdate: [x: TensorArgument, at: TensorArgument, updates: TensorArgument];
  SegmentSum: [x: TensorArgument, ids: TensorArgument, segments: number];
  Bincount: [x: TensorArgument, weights: TensorArgument, bins: number, binary: boolean];
  RaggedToDense: [xs: readonly [TensorArgument, TensorArgument], rows: number, partitions: ReadonlyArray<FieldsOf<'Partition'>>, sizes: ReadonlyArray<number>];
  Diag: [x: TensorArgument];
  OneHot: [at: TensorArgument, depth: number, dtype: ChoiceOf<'DType'>, on: number, off: number];
  ArgMax: [x: TensorArgument, axis: number];
  ArgMin: [x: TensorArgument, axis: number];
  Cumsum: [x: TensorArgument, axis: number, exclusive: boolean, reverse: boolean];
  Cumprod: [x: TensorArgument, axis: number, exclusive: boolean, reverse: boolean];
  SearchSorted: [sorted: TensorArgument, x: TensorArgument, right: boolean];
  Softmax: [x: TensorArgument];
  BatchNorm: [x: TensorArgument, moments: readonly [TensorArgument, TensorArgument], affine: readonly [Optional<TensorArgument>, Optional<TensorArgument>], epsilon: number];
  Lrn: [x: TensorArgument, rule: FieldsOf<'LocalResponse'>];
  LrnGrad: [x: TensorArgument, y: TensorArgument, dy: TensorArgument, rule: FieldsOf<'LocalResponse'>];
  MatMul: [a: TensorArgument, b: TensorArgument, flipA: boolean, flipB: boolean];
  Einsum: [xs: ReadonlyArray<TensorArgument>, labels: ReadonlyArray<ReadonlyArray<number>>, output: ReadonlyArray<number>];
  Conv: [x: TensorArgument, filter: TensorArgument, by: FieldsOf<'Sliding'>];
  GroupedConv: [x: TensorArgument, filter: TensorArgument, by: FieldsOf<'Sliding'>];
  ConvInputGrad: [dy: TensorArgument, filter: TensorArgument, input: ReadonlyArray<number>, by: FieldsOf<'Sliding'>];
  ConvFilterGrad: [x: TensorArgument, dy: TensorArgument, filter: ReadonlyArray<number>, by: FieldsOf<'Sliding'>];
  Depthwise: [x: TensorArgument, filter: TensorArgument, by: FieldsOf<'Sliding'>];
  DepthwiseInputGrad: [dy: TensorArgument, filter: TensorArgument, input: ReadonlyArray<number>, by: FieldsOf<'Sliding'>];
  DepthwiseFilterGrad: [x: TensorArgument, dy: TensorArgument, filter: ReadonlyArray<number>, by: FieldsOf<'Sliding'>];
  Pool: [kind: ChoiceOf<'Pooling'>, x: TensorArgument, sizes: ReadonlyArray<number>, by: FieldsOf<'Sliding'>];
  PoolGrad: [kind: ChoiceOf<'Pooling'>, x: TensorArgument, dy: TensorArgument, sizes: ReadonlyArray<number>, by: FieldsOf<'Sliding'>];
  PoolArgmax: [x: TensorArgument, sizes: ReadonlyArray<number>, by: FieldsOf<'Sliding'>, countBatch: boolean];
  Dilate: [x: TensorArgument, filter: TensorArgument, by: FieldsOf<'Sliding'>];
  DilateGrad: [of: ChoiceOf<'Place'>, xs: readonly [TensorArgument, TensorArgument, TensorArgument], by: FieldsOf<'Sliding'>];
  Resize: [x: TensorArgument, size: readonly [number, number], rule: FieldsOf<'Resize'>];
  ResizeGrad: [x: TensorArgument, dy: TensorArgument, rule: FieldsOf<'Resize'>];
  CropAndResize: [xs: readonly [TensorArgument, TensorArgument, TensorArgument], size: readonly [number, number], interpolate: boolean, outside: number];
  Transform: [xs: readonly [TensorArgument, TensorArgument], size: readonly [number, number], interpolate: boolean, border: ChoiceOf<'Border'>, fill: number];
  Rotate: [x: TensorArgument, radians: number, center: readonly [number, number], fill: ReadonlyArray<number>];
}

/** The arguments of each op that has two outputs. */
export interface PairOps {
  TopK: [x: TensorArgument, k: number];
  Unique: [x: TensorArgument, axis: number];
  NonMaxSuppression: [boxes: TensorArgument, scores: TensorArgument, rule: FieldsOf<'Suppression'>];
}

export function packSliding(fields: {
  strides: ReadonlyArray<number>;
  dilations: ReadonlyArray<number>;
  padding: Optional<ReadonlyArray<readonly [number, number]>>;
  rounding: ChoiceOf<'Rounding'>;
}): FieldsOf<'Sliding'> {
  return [fields.strides, fields.dilations, fields.padding, fields.rounding] as unknown as FieldsOf<'Sliding'>;
}

export function packResize(fields: {
  interpolate: boolean;
  alignCorners: boolean;
  halfPixelCenters: boolean;
}): FieldsOf<'Resize'> {
  return [fields.interpolate, fields.alignCorners, fields.halfPixelCenters] as unknown as FieldsOf<'Resize'>;
}

export function packPartition(fields: {
  numbers: TensorArgument;
  areSplits: boolean;
}): FieldsOf<'Partition'> {
  return [fields.numbers, fields.areSplits] as unknown as FieldsOf<'Partition'>;
}

export function packLocalResponse(fields: {
  radius: number;
  bias: number;
  alpha: number;
  beta: number;
}): FieldsOf<'LocalResponse'> {
  return [fields.radius, fields.bias, fields.alpha, fields.beta] as unknown as FieldsOf<'LocalResponse'>;
}

export function packSuppression(fields: {
  maxBoxes: number;
  maxOverlap: number;
  minScore: number;
  sigma: number;
}): FieldsOf<'Suppression'> {
  return [fields.maxBoxes, fields.maxOverlap, fields.minScore, fields.sigma] as unknown as FieldsOf<'Suppression'>;
}
