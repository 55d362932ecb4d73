// TF.js's tensors on their way into and out of a SavedModel.

import { inspect } from 'node:util';
import * as tf from '@tensorflow/tfjs';
import { invalid, tenonError } from '../../core/errors';
import { dtypeNumber } from '../../core/frame';
import type { Dialect } from '../../core/model/runner';
import { receiveTexts, STRING, sendTexts } from '../../core/model/texts';
import { isInScope } from '../backend';
import { currentBackend } from '../register';

export const tfjsDialect: Dialect<tf.Tensor> = {
  send(tensor, name, spent) {
    if (!(tensor instanceof tf.Tensor)) {
      throw invalid(`'${name}' must be a tensor, not ${inspect(tensor, { depth: 0 })}`);
    }
    if (tensor.isDisposed)
      throw tenonError('ERR_TENON_INVALID_HANDLE', `The tensor for '${name}' is disposed.`);
    const { dataId, dtype, shape, size } = tensor;
    if (dtype !== 'string')
      return { handle: currentBackend().handleOf(tensor), dtype: dtypeNumber(dtype), shape, length: size };
    const value = sendTexts(currentBackend().readSync(dataId) as Uint8Array[], shape);
    spent.push(value.handle);
    return value;
  },

  receive(value, spent) {
    const backend = currentBackend();
    if (value.dtype !== STRING) return tf.engine().makeTensorFromTensorInfo(backend.adopt(value), backend);
    spent.push(value.handle);
    return tf
      .engine()
      .makeTensorFromTensorInfo(backend.tensor(receiveTexts(value), value.shape, 'string'), backend);
  },

  scoped: (body) => tf.tidy(body),
  mustNotYield: isInScope,
  isImmutable: true,
  failure: 'Session fail to run with error: ',
};
