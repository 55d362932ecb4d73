import { type DataType, type TensorInfo, util } from '@tensorflow/tfjs';
import { tenonError } from '../../core/errors';
import type { Inputs, Kernel } from '../backend';

export type { Inputs, Kernel };

/** The amounts before and after, for each axis. */
export type Margins = [number, number][];

export type Kernels = Record<string, Kernel>;

/** The same kernel under each of several names. */
export function family<Name extends string>(names: readonly Name[], kernel: (name: Name) => Kernel): Kernels {
  return Object.fromEntries(names.map((name) => [name, kernel(name)]));
}

/** tfjs-node stores each size, offset and axis as an integer, which drops its fraction and makes NaN 0. */
export function whole(value: number): number {
  return Math.trunc(value) || 0;
}

export function axisOf(x: TensorInfo, axis: number): number {
  return util.parseAxisParam(whole(axis), x.shape)[0];
}

/** V8 ends the process when its heap runs out, so what lives there has a limit of its own. */
const MAX_ARRAY_LENGTH = 2 ** 22;

export function checkArrayLength(length: number, what: string): void {
  if (length <= MAX_ARRAY_LENGTH) return;
  throw tenonError('ERR_TENON_OUT_OF_MEMORY', `${length} ${what} are above the limit of ${MAX_ARRAY_LENGTH}`);
}

/** A number as `tf.scalar(value, dtype)` would store it. */
export function asElement(value: number, dtype: DataType): number {
  if (dtype === 'int32') return value | 0;
  return dtype === 'bool' ? Number(Math.round(value) !== 0) : value;
}
