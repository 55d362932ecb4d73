// The typed array that holds each kind of element.

import type { Crossing } from '../core/model/native';
import { NATIVE_DTYPES } from '../core/native';

export const ARRAYS = {
  bool: Uint8Array,
  uint8: Uint8Array,
  int8: Int8Array,
  int16: Int16Array,
  uint16: Uint16Array,
  int32: Int32Array,
  uint32: Uint32Array,
  int64: BigInt64Array,
  uint64: BigUint64Array,
  float16: Uint16Array,
  float32: Float32Array,
  float64: Float64Array,
};

export type NumericType = keyof typeof ARRAYS;

export function typeOf({ dtype }: Crossing): NumericType | 'string' {
  return NATIVE_DTYPES[dtype] as NumericType | 'string';
}
