// `tfjs-tenon/onnx`: onnxruntime-node's API on Tenon's engine. Nothing here loads TF.js.

import { PROVIDERS } from './load';

export type { OnnxValue, TypedTensor } from 'onnxruntime-common';
export { env, Tensor } from 'onnxruntime-common';
export { controls as tenon } from '../core/controls';
export type { ErrorCode, TenonError } from '../core/errors';
export type { ModelNode } from '../core/model/native';
export type { Hook, HookInfo } from '../core/model/runner';
export { InferenceSession } from './session';

export function listSupportedBackends(): { name: string; bundled: boolean }[] {
  return PROVIDERS.map((name) => ({ name, bundled: true }));
}
