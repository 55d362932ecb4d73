import * as tf from '@tensorflow/tfjs';
import { registerProgressBar } from './callbacks';
import { teachTensorsToPrintInt64 } from './int64';
import { registerRouters } from './io/index';
import './register';
import { TFJS_NODE_VERSION } from '../core/version';

export * from '@tensorflow/tfjs';
export type { ErrorCode, TenonError } from '../core/errors';
export type { ModelNode } from '../core/model/native';
export type { Hook, HookInfo, RunOptions } from '../core/model/runner';
export type { TenonBackend } from './backend';
export type { DecodeOptions, ImageInfo } from './image';
export { io } from './io/index';
export { node } from './node';
export type { TFSavedModel } from './saved_model';
export { type Info, type Leak, type ProfileStep, type Settings, type Stats, tenon } from './tenon';

export const version = { ...tf.version, 'tfjs-node': TFJS_NODE_VERSION };

registerRouters();
teachTensorsToPrintInt64();
registerProgressBar();
