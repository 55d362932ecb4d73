// Kernels that rearrange values without computing any.

import * as tf from '@tensorflow/tfjs';
import { dtypeNumber } from '../../core/frame';
import type { TenonBackend } from '../backend';
import { asElement, axisOf, checkArrayLength, type Kernels, type Margins, whole } from './types';

function split(backend: TenonBackend, x: tf.TensorInfo, axis: number, lengths: number[]): tf.TensorInfo[] {
  const begin = x.shape.map(() => 0);
  return lengths.map((length) => {
    const part = backend.op('Slice', x, begin, x.shape.with(axis, length));
    begin[axis] += length;
    return part;
  });
}

export function toChannelsLast(backend: TenonBackend, x: tf.TensorInfo): tf.TensorInfo {
  return backend.op('Transpose', x, [0, 2, 3, 1]);
}

export function toChannelsFirst(backend: TenonBackend, x: tf.TensorInfo): tf.TensorInfo {
  return backend.op('Transpose', x, [0, 3, 1, 2]);
}

export const movementKernels: Kernels = {
  Identity: (backend, { x: { dataId, shape, dtype } }) => {
    backend.incRef(dataId);
    return { dataId, shape, dtype };
  },
  Reshape: (backend, { x }, { shape }: tf.ReshapeAttrs) => {
    try {
      return backend.reshape(
        x,
        tf.util.inferFromImplicitShape(shape.map(whole), tf.util.sizeFromShape(x.shape)),
      );
    } catch (error) {
      throw Object.assign(error as Error, { code: (error as { code?: string }).code ?? 'ERR_TENON_SHAPE' });
    }
  },
  ExpandDims: (backend, { input }, { dim }: tf.ExpandDimsAttrs) => {
    const rank = input.shape.length;
    tf.util.assert(dim >= -rank - 1, () => `Axis must be in the interval [${-rank - 1}, ${rank}]`);
    return backend.reshape(input, input.shape.toSpliced(dim < 0 ? rank + dim + 1 : dim, 0, 1));
  },

  Slice: (backend, { x }, attrs: tf.SliceAttrs) => {
    const [begin, size] = tf.slice_util
      .parseSliceParams(x, attrs.begin, attrs.size)
      .map((each) => each.map(whole));
    tf.slice_util.assertParamsValid(x, begin, size);
    return backend.op('Slice', x, begin, size);
  },
  StridedSlice: (backend, { x }, attrs: tf.StridedSliceAttrs) => {
    const { begin, end, strides, finalShape } = tf.slice_util.sliceInfo(
      x.shape,
      attrs.begin.map(whole),
      attrs.end.map(whole),
      attrs.strides?.map(whole),
      attrs.beginMask,
      attrs.endMask,
      attrs.ellipsisMask,
      attrs.newAxisMask,
      attrs.shrinkAxisMask,
    );
    const sizes = strides.map((stride, axis) => Math.max(0, Math.ceil((end[axis] - begin[axis]) / stride)));
    return backend.reshape(backend.op('StridedSlice', x, begin, sizes, strides), finalShape);
  },
  SplitV: (backend, { x }, attrs: tf.SplitVAttrs) => {
    const axis = axisOf(x, attrs.axis);
    if (typeof attrs.numOrSizeSplits === 'number') checkArrayLength(attrs.numOrSizeSplits, 'parts');
    return split(backend, x, axis, tf.backend_util.prepareSplitSize(x, attrs.numOrSizeSplits, axis));
  },
  Unpack: (backend, { value }, attrs: tf.UnpackAttrs) => {
    const axis = axisOf(value, attrs.axis);
    checkArrayLength(value.shape[axis], 'parts');
    const parts = split(backend, value, axis, new Array(value.shape[axis]).fill(1));
    return parts.map((part) => backend.reshape(part, value.shape.toSpliced(axis, 1)));
  },
  Concat: (backend, inputs, { axis }: tf.ConcatAttrs) =>
    backend.op('Concat', Object.values(inputs), axisOf(inputs[0], axis)),
  Pack: (backend, inputs, { axis }: tf.PackAttrs) => {
    const parts = Object.values(inputs);
    const [{ shape, dtype }] = parts;
    for (const part of parts)
      tf.util.assert(part.dtype === dtype, () => 'Stacked tensors must have one dtype');
    return backend.op('Stack', parts, axis < 0 ? shape.length + axis + 1 : axis);
  },

  Transpose: (backend, { x }, { perm }: tf.TransposeAttrs) => backend.op('Transpose', x, perm),
  Reverse: (backend, { x }, { dims }: tf.ReverseAttrs) =>
    backend.op('Reverse', x, x.shape.length > 0 ? tf.util.parseAxisParam(dims, x.shape) : []),
  FlipLeftRight: (backend, { image }) => backend.op('Reverse', image, [2]),
  Tile: (backend, { x }, { reps }: tf.TileAttrs) => backend.op('Tile', x, reps),
  PadV2: (backend, { x }, { paddings, constantValue }: tf.PadV2Attrs) =>
    backend.op('Pad', x, paddings, asElement(constantValue ?? 0, x.dtype)),
  MirrorPad: (backend, { x }, { paddings, mode }: tf.MirrorPadAttrs) =>
    backend.op('MirrorPad', x, paddings, mode === 'symmetric'),
  DepthToSpace: (backend, { x }, { blockSize, dataFormat }: tf.DepthToSpaceAttrs) =>
    dataFormat === 'NCHW'
      ? toChannelsFirst(backend, backend.op('DepthToSpace', toChannelsLast(backend, x), blockSize))
      : backend.op('DepthToSpace', x, blockSize),
  SpaceToBatchND: (backend, { x }, { blockShape, paddings }: tf.SpaceToBatchNDAttrs) =>
    backend.op('SpaceToBatch', x, blockShape, paddings as Margins),
  BatchToSpaceND: (backend, { x }, { blockShape, crops }: tf.BatchToSpaceNDAttrs) =>
    backend.op('BatchToSpace', x, blockShape, crops as Margins),

  GatherV2: (backend, { x, indices }, attrs: tf.GatherV2Attrs) => {
    const axis = axisOf(x, attrs.axis);
    const batchDims = attrs.batchDims ?? 0;
    if (batchDims !== 0)
      tf.backend_util.segment_util.collectGatherOpShapeInfo(
        x as tf.Tensor,
        indices as tf.Tensor,
        axis,
        batchDims,
      );
    return backend.op(
      'GatherV2',
      x,
      indices,
      axis,
      batchDims < 0 ? batchDims + indices.shape.length : batchDims,
    );
  },
  GatherNd: (backend, { params, indices }) => backend.op('GatherNd', params, indices),
  ScatterNd: (backend, { indices, updates }, { shape }: tf.ScatterNdAttrs) =>
    backend.op('ScatterNd', asCoordinates(backend, indices), updates, shape),
  TensorScatterUpdate: (backend, { tensor, indices, updates }) =>
    backend.op('ScatterUpdate', tensor, asCoordinates(backend, indices), updates),
  Diag: (backend, { x }) => backend.op('Diag', x),
  OneHot: (backend, { indices }, { depth, dtype, onValue, offValue }: tf.OneHotAttrs) =>
    backend.op('OneHot', indices, depth, dtypeNumber(dtype ?? 'int32'), onValue, offValue),
};

/** To a scatter, a vector of indices is so many coordinates of one number each. */
function asCoordinates(backend: TenonBackend, indices: tf.TensorInfo): tf.TensorInfo {
  return indices.shape.length === 1 ? backend.reshape(indices, [...indices.shape, 1]) : indices;
}
