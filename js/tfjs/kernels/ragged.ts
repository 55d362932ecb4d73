// Kernels on ragged tensors: flat values, and for each ragged axis the places where its rows split.

import * as tf from '@tensorflow/tfjs';
import { invalid, tenonError } from '../../core/errors';
import { packPartition } from '../../core/protocol';
import {
  checkedLength,
  checkSplits,
  indexVector,
  MAX_ELEMENTS,
  newIndices,
  readIndices,
  splitsOf,
  takeRows,
} from './indices';
import type { Kernel, Kernels } from './types';

const gather: Kernel = (backend, inputs) => {
  const { paramsDenseValues: values, indices } = inputs;
  const levels = (inputs.paramsNestedSplits as unknown as tf.TensorInfo[]).map((level) =>
    readIndices(backend, level),
  );
  if (levels.length === 0) throw invalid('paramsNestedSplits must be non empty');
  if (values.shape.length === 0) throw invalid('params.rank must be nonzero');
  for (const [depth, splits] of levels.entries())
    checkSplits(splits, depth + 1 < levels.length ? levels[depth + 1].length - 1 : values.shape[0]);
  let rows = readIndices(backend, indices);
  const rowCount = levels[0].length - 1;
  const stray = rows.findIndex((row) => row < 0 || row >= rowCount);
  if (stray >= 0) {
    const place = tf.util.indexToLoc(stray, indices.shape.length, tf.util.computeStrides(indices.shape));
    throw tenonError(
      'ERR_TENON_OUT_OF_RANGE',
      `indices[${place}] = ${rows[stray]} is not in [0, ${rowCount})`,
    );
  }

  // Each further axis of the indices becomes a ragged one, with rows of equal length.
  const outputs = indices.shape.slice(1).map((size, axis) => {
    const count = tf.util.sizeFromShape(indices.shape.slice(0, axis + 1));
    return splitsOf(newIndices(count).fill(size));
  });
  for (const splits of levels) {
    const starts = splitsOf(rows.map((row) => splits[row + 1] - splits[row]));
    const inner = newIndices(starts[rows.length]);
    for (const [at, row] of rows.entries())
      for (let place = starts[at]; place < starts[at + 1]; place++)
        inner[place] = splits[row] + place - starts[at];
    outputs.push(starts);
    rows = inner;
  }
  // A scalar index takes the first ragged axis away.
  if (indices.shape.length === 0) outputs.shift();
  return [...outputs.map((splits) => indexVector(backend, splits)), takeRows(backend, values, rows)];
};

const range: Kernel = (backend, { starts, limits, deltas }) => {
  const operands = [starts, limits, deltas];
  for (const [name, { shape }] of Object.entries({ starts, limits, deltas }))
    if (shape.length > 1) throw tenonError('ERR_TENON_SHAPE', `${name} must be a scalar or vector`);
  const sizes = new Set(operands.flatMap(({ shape }) => shape));
  if (sizes.size > 1)
    throw tenonError('ERR_TENON_SHAPE', 'starts, limits, and deltas must have the same shape');
  const [startOf, limitOf, deltaOf] = operands.map((operand) => {
    const numbers = readIndices(backend, operand);
    return (row: number) => numbers[operand.shape.length > 0 ? row : 0];
  });
  const [count = 1] = sizes;
  const lengths = newIndices(count).map((_, row) => {
    if (deltaOf(row) === 0) throw invalid('Requires delta != 0');
    const length = Math.max(0, Math.ceil((limitOf(row) - startOf(row)) / deltaOf(row)));
    if (length > MAX_ELEMENTS) throw invalid(`Requires ((limit - start) / delta) <= ${MAX_ELEMENTS}`);
    return checkedLength(length);
  });
  const splits = splitsOf(lengths);
  const values = starts.dtype === 'float32' ? new Float32Array(splits[count]) : new Int32Array(splits[count]);
  for (const [row, length] of lengths.entries())
    for (let step = 0; step < length; step++) values[splits[row] + step] = startOf(row) + step * deltaOf(row);
  return [indexVector(backend, splits), backend.tensor(values, [values.length], starts.dtype)];
};

const toTensor: Kernel<tf.RaggedTensorToTensorAttrs> = (backend, inputs, { rowPartitionTypes: kinds }) => {
  const { shape, values, defaultValue } = inputs;
  const tensors = inputs.rowPartitionTensors as unknown as tf.TensorInfo[];
  if (
    tensors.length !== kinds.length ||
    !/^(FIRST_DIM_SIZE|ROW_SPLITS)(,ROW_SPLITS|,VALUE_ROWIDS)*$/.test(String(kinds))
  )
    throw invalid(`Cannot handle the partition types [${kinds}] with ${tensors.length} partitions`);
  const isCounted = kinds[0] === 'FIRST_DIM_SIZE';
  const rowCount = isCounted ? readIndices(backend, tensors[0])[0] : tensors[0].shape[0] - 1;
  const partitions = tensors
    .map((tensor, at) => packPartition({ numbers: tensor, areSplits: kinds[at] === 'ROW_SPLITS' }))
    .slice(Number(isCounted));

  tf.backend_util.validateDefaultValueShape(defaultValue.shape, values.shape);
  // A scalar stands for a shape of which nothing is known.
  const wanted = shape.shape.length === 0 ? null : [...readIndices(backend, shape)];
  const sizes = tf.backend_util.combineRaggedTensorToTensorShapes(
    partitions.length,
    wanted as number[],
    values.shape,
  );
  return backend.op('RaggedToDense', [values, defaultValue], rowCount, partitions, sizes);
};

export const raggedKernels: Kernels = {
  RaggedGather: gather,
  RaggedRange: range,
  RaggedTensorToTensor: toTensor,
};
