// Kernels on sparse tensors: a matrix of coordinates, a vector of values, and a dense shape.

import * as tf from '@tensorflow/tfjs';
import { invalid, tenonError } from '../../core/errors';
import { dtypeNumber } from '../../core/frame';
import type { TenonBackend } from '../backend';
import { indexVector, newIndices, readIndices, splitsOf, takeRows } from './indices';
import type { Kernel, Kernels } from './types';

// The specs fix the wording of these errors.
const { backend_util: messages } = tf;

const outOfRange = (message: string) => tenonError('ERR_TENON_OUT_OF_RANGE', message);

function expectRank(name: string, { shape }: tf.TensorInfo, rank: number): void {
  if (shape.length !== rank)
    throw tenonError('ERR_TENON_SHAPE', `${name} must have rank ${rank}, not shape [${shape}]`);
}

const toDense: Kernel<tf.SparseToDenseAttrs> = (backend, inputs, { outputShape }) => {
  const { sparseIndices, sparseValues, defaultValue } = inputs;
  const [count = 1, rank = 1] = sparseIndices.shape;
  const repeat = (value: tf.TensorInfo, shape: number[]) =>
    backend.op('Tile', backend.reshape(value, Array(shape.length).fill(1)), shape);
  const values = sparseValues.shape.length === 0 ? repeat(sparseValues, [count]) : sparseValues;
  const coordinates = backend.reshape(sparseIndices, [count, rank]);
  return backend.op('ScatterUpdate', repeat(defaultValue, outputShape), coordinates, values);
};

const fillEmptyRows: Kernel = (backend, { indices, values, denseShape, defaultValue }) => {
  expectRank('indices', indices, 2);
  expectRank('values', values, 1);
  const [[count, rank], coordinates] = [indices.shape, readIndices(backend, indices)];
  const lengths = newIndices(readIndices(backend, denseShape)[0]);
  if (lengths.length === 0 && count > 0)
    throw invalid(messages.getSparseFillEmptyRowsIndicesDenseShapeMismatch(count));
  const rowOf = (entry: number) => coordinates[entry * rank];
  for (let entry = 0; entry < count; entry++) {
    const row = rowOf(entry);
    if (row < 0) throw outOfRange(messages.getSparseFillEmptyRowsNegativeIndexErrorMessage(entry, row));
    if (!(row < lengths.length))
      throw outOfRange(
        messages.getSparseFillEmptyRowsOutOfRangeIndexErrorMessage(entry, row, lengths.length),
      );
    lengths[row]++;
  }
  const next = splitsOf(lengths.map((length) => Math.max(length, 1)));
  const total = next[lengths.length];
  const [filled, sources] = [newIndices(total * rank), newIndices(total).fill(count)];
  for (let row = 0; row < lengths.length; row++) filled[next[row] * rank] = row;
  const places = newIndices(count).map((_, entry) => next[rowOf(entry)]++);
  for (const [entry, place] of places.entries()) {
    filled.set(coordinates.subarray(entry * rank, (entry + 1) * rank), place * rank);
    sources[place] = entry;
  }
  const isEmpty = Uint8Array.from(lengths, (length) => Number(length === 0));
  return [
    backend.tensor(filled, [total, rank], 'int32'),
    takeRows(backend, backend.op('Concat', [values, backend.reshape(defaultValue, [1])], 0), sources),
    backend.tensor(isEmpty, [lengths.length], 'bool'),
    indexVector(backend, places),
  ];
};

/** `wanted`, with its -1 worked out. */
function resolveShape(old: number[], wanted: number[]): number[] {
  const open = wanted.indexOf(-1);
  for (const [axis, size] of wanted.entries()) {
    if (size === -1 && axis !== open)
      throw invalid(messages.getSparseReshapeMultipleNegativeOneOutputDimErrorMessage(open, axis));
    if (size < -1) throw invalid(messages.getSparseReshapeNegativeOutputDimErrorMessage(axis, size));
  }
  const [total, known] = [old, wanted].map((shape) => Math.abs(tf.util.sizeFromShape(shape)));
  if (open < 0) {
    if (known !== total) throw invalid(messages.getSparseReshapeInputOutputMismatchErrorMessage(old, wanted));
    return wanted;
  }
  if (known === 0) throw invalid(messages.getSparseReshapeEmptyTensorZeroOutputDimErrorMessage());
  if (total % known !== 0)
    throw invalid(messages.getSparseReshapeInputOutputMultipleErrorMessage(old, wanted.with(open, 1)));
  return wanted.with(open, total / known);
}

const reshape: Kernel = (backend, { inputIndices, inputShape, newShape }) => {
  expectRank('inputIndices', inputIndices, 2);
  const [old, wanted] = [inputShape, newShape].map((shape) => [...readIndices(backend, shape)]);
  const [shape, [count]] = [resolveShape(old, wanted), inputIndices.shape];
  const [from, to] = [readIndices(backend, inputIndices), newIndices(count * shape.length)];
  for (let entry = 0; entry < count; entry++) {
    let place = old.reduce((place, size, axis) => place * size + from[entry * old.length + axis], 0);
    for (let axis = shape.length - 1; axis >= 0; axis--) {
      to[entry * shape.length + axis] = axis === 0 ? place : place % shape[axis];
      place = Math.trunc(place / shape[axis]);
    }
  }
  return [backend.tensor(to, [count, shape.length], 'int32'), indexVector(backend, Int32Array.from(shape))];
};

/** How many of `rows` each segment has. */
function segmentLengths(rows: Int32Array, ids: Int32Array, rowCount: number): Int32Array {
  if (rows.length !== ids.length) throw invalid('segmentIds and indices should have same size.');
  const count = (ids.at(-1) ?? -1) + 1;
  if (ids.length > 0 && count <= 0)
    throw invalid(messages.getSparseSegmentReductionNegativeSegmentIdsErrorMessage());
  const lengths = newIndices(count);
  for (const [at, id] of ids.entries()) {
    if (ids[at + 1] < id)
      throw invalid(messages.getSparseSegmentReductionNonIncreasingSegmentIdsErrorMessage());
    if (id < 0 || id >= count)
      throw outOfRange(messages.getSparseSegmentReductionSegmentIdOutOfRangeErrorMessage(id, count));
    if (rows[at] < 0 || rows[at] >= rowCount)
      throw outOfRange(
        messages.getSparseSegmentReductionIndicesOutOfRangeErrorMessage(at, rows[at], rowCount),
      );
    lengths[id]++;
  }
  return lengths;
}

function divideRows(backend: TenonBackend, sums: tf.TensorInfo, lengths: Int32Array): tf.TensorInfo {
  const divisors = Float32Array.from(lengths, (length) => Math.max(length, 1));
  const column = sums.shape.map((size, axis) => (axis === 0 ? size : 1));
  const means = backend.op('Div', sums, backend.tensor(divisors, column, 'float32'));
  return backend.op('Cast', means, dtypeNumber(sums.dtype));
}

const segmentReduction =
  (isMean: boolean): Kernel =>
  (backend, { data, indices, segmentIds }) => {
    const rows = readIndices(backend, indices);
    const lengths = segmentLengths(rows, readIndices(backend, segmentIds), data.shape[0]);
    const sums = backend.op('SegmentSum', takeRows(backend, data, rows), segmentIds, lengths.length);
    return isMean ? divideRows(backend, sums, lengths) : sums;
  };

export const sparseKernels: Kernels = {
  SparseFillEmptyRows: fillEmptyRows,
  SparseReshape: reshape,
  SparseSegmentMean: segmentReduction(true),
  SparseSegmentSum: segmentReduction(false),
  SparseToDense: toDense,
};
