// TF.js has no int64. As in tfjs-node, such a tensor has dtype 'int32', and its data is a BigInt64Array.

import { inspect } from 'node:util';
import * as tf from '@tensorflow/tfjs';
import { invalid, tenonError } from '../core/errors';
import { NATIVE_DTYPES } from '../core/native';
import { runtime } from '../core/runtime';
import { BACKEND_NAME, isShape } from './backend';
import { currentBackend } from './register';

export function int64(values: ArrayLike<bigint | number> | bigint, shape?: number[]): tf.Tensor {
  const exact = (value: bigint | number): bigint => {
    if (Number.isSafeInteger(value) || (typeof value === 'bigint' && BigInt.asIntN(64, value) === value))
      return BigInt(value);
    throw invalid(`${inspect(value)} is not an int64`);
  };
  const isList = typeof values === 'object' && values !== null;
  const data = BigInt64Array.from(Array.from(isList ? values : [values], exact));
  const sizes = shape ?? (isList ? [data.length] : []);
  if (!isShape(sizes) || tf.util.sizeFromShape(sizes) !== data.length) {
    throw tenonError('ERR_TENON_SHAPE', `${data.length} values do not fit shape ${inspect(sizes)}`);
  }
  const backend = currentBackend();
  const dtype = NATIVE_DTYPES.indexOf('int64');
  const handle = runtime.session.write(dtype, data.length, data);
  return tf.engine().makeTensorFromTensorInfo(backend.adopt({ handle, dtype, shape: [...sizes] }), backend);
}

/** TF.js formats numbers with `toFixed`, which a bigint lacks, so these are laid out as strings. */
export function teachTensorsToPrintInt64(): void {
  const { toString: format } = tf.Tensor.prototype;
  tf.Tensor.prototype.toString = function (this: tf.Tensor, verbose) {
    const isWide = tf.getBackend() === BACKEND_NAME && !this.isDisposed && currentBackend().isInt64(this);
    if (!isWide) return format.call(this, verbose);
    const digits = Array.from(this.dataSync(), String);
    const text = format.call({ dataSync: () => digits, shape: this.shape, dtype: 'string' }, verbose);
    return text.replaceAll("'", '').replace('dtype: string', 'dtype: int32');
  };
}
