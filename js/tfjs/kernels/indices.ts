// Sparse and ragged kernels work out in JavaScript which rows go where, and move them natively.

import type { TensorInfo } from '@tensorflow/tfjs';
import { invalid, tenonError } from '../../core/errors';
import { runtime } from '../../core/runtime';
import { type TenonBackend, withoutInt64 } from '../backend';

export const MAX_ELEMENTS = 2 ** 31 - 1;

export function readIndices(backend: TenonBackend, { dataId }: TensorInfo): Int32Array {
  return withoutInt64(backend.readSync(dataId)) as Int32Array;
}

/** For an array of four-byte numbers whose length comes from a tensor's values. */
export function checkedLength(length: number): number {
  if (!(length >= 0)) throw invalid(`A size cannot be ${length}`);
  if (length <= MAX_ELEMENTS && 4 * length <= runtime.settings.memoryLimit) return length;
  throw tenonError('ERR_TENON_OUT_OF_MEMORY', `${length} elements are above the limit`);
}

export function newIndices(length: number): Int32Array {
  return new Int32Array(checkedLength(length));
}

export function indexVector(backend: TenonBackend, indices: Int32Array): TensorInfo {
  return backend.tensor(indices, [indices.length], 'int32');
}

export function takeRows(backend: TenonBackend, x: TensorInfo, rows: Int32Array): TensorInfo {
  return backend.op('GatherV2', x, indexVector(backend, rows), 0, 0);
}

/** Checks that `splits` cuts `length` items into rows. */
export function checkSplits(splits: Int32Array, length: number): void {
  if (splits.length === 0) throw invalid('Ragged splits may not be empty');
  if (splits[0] < 0) throw invalid('Ragged splits must be non-negative');
  if (splits[splits.length - 1] > length) throw invalid('Ragged splits must not point past values');
  if (splits.some((split, at) => split < splits[at - 1]))
    throw invalid('Ragged splits must be sorted in ascending order');
}

/** Where each row starts, and where the last ends. */
export function splitsOf(lengths: ArrayLike<number>): Int32Array {
  const splits = newIndices(lengths.length + 1);
  for (let row = 0; row < lengths.length; row++) splits[row + 1] = checkedLength(splits[row] + lengths[row]);
  return splits;
}
