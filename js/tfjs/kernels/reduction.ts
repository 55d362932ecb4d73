// Kernels that combine, count or rank the values along an axis.

import * as tf from '@tensorflow/tfjs';
import type { FieldsOf } from '../../core/arguments';
import { invalid } from '../../core/errors';
import type { OpTaking } from '../../core/frame';
import { packLocalResponse } from '../../core/protocol';
import { axisOf, family, type Kernel, type Kernels } from './types';

const reduction =
  (op: OpTaking<[tf.TensorInfo, number[], boolean]>): Kernel<tf.SumAttrs & tf.MaxAttrs> =>
  (backend, { x }, { axis, reductionIndices, keepDims }) =>
    backend.op(op, x, tf.util.parseAxisParam(axis ?? reductionIndices, x.shape), Boolean(keepDims));

const argExtreme =
  (op: 'ArgMax' | 'ArgMin'): Kernel<tf.ArgMaxAttrs> =>
  (backend, { x }, { axis }) =>
    backend.op(op, x, axisOf(x, axis));

const scan =
  (op: 'Cumprod' | 'Cumsum'): Kernel<tf.CumsumAttrs> =>
  (backend, { x }, { axis, exclusive, reverse }) =>
    backend.op(op, x, axisOf(x, axis), Boolean(exclusive), Boolean(reverse));

function localResponse({ depthRadius, bias, alpha, beta }: tf.LRNAttrs): FieldsOf<'LocalResponse'> {
  return packLocalResponse({ radius: depthRadius, bias, alpha, beta });
}

export const reductionKernels: Kernels = {
  ...family(['All', 'Any', 'Max', 'Mean', 'Min', 'Prod', 'Sum'], reduction),
  ...family(['ArgMax', 'ArgMin'], argExtreme),
  ...family(['Cumprod', 'Cumsum'], scan),
  Softmax: (backend, { logits }, { dim }: tf.SoftmaxAttrs) => {
    if (dim !== -1 && dim !== logits.shape.length - 1) {
      const message = `Softmax runs along the last axis, not axis ${dim} of shape [${logits.shape}]`;
      throw invalid(message);
    }
    return backend.op('Softmax', logits);
  },
  LRN: (backend, { x }, attrs: tf.LRNAttrs) => backend.op('Lrn', x, localResponse(attrs)),
  LRNGrad: (backend, { x, y, dy }, attrs: tf.LRNGradAttrs) =>
    backend.op('LrnGrad', x, y, dy, localResponse(attrs)),

  UnsortedSegmentSum: (backend, { x, segmentIds }, { numSegments }: tf.UnsortedSegmentSumAttrs) =>
    backend.op('SegmentSum', x, segmentIds, numSegments),
  Bincount: (backend, { x, weights }, { size }: tf.BincountAttrs) =>
    backend.op('Bincount', backend.reshape(x, [tf.util.sizeFromShape(x.shape)]), weights, size, false),
  DenseBincount: (backend, { x, weights }, { size, binaryOutput }: tf.DenseBincountAttrs) =>
    backend.op('Bincount', x, weights, size, Boolean(binaryOutput)),

  TopK: (backend, { x }, { k }: tf.TopKAttrs) => backend.pair('TopK', x, k),
  Unique: (backend, { x }, { axis }: tf.UniqueAttrs) => backend.pair('Unique', x, axisOf(x, axis)),
  SearchSorted: (backend, { sortedSequence, values }, { side }: tf.SearchSortedAttrs) =>
    backend.op('SearchSorted', sortedSequence, values, side === 'right'),
};
