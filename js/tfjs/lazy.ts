// The parts of the API that load at their first use, so that a program pays only for those that it needs.

import { standIns } from '../core/stand_ins';

export const fromImage = standIns<typeof import('./image')>(() => require('./image'));
export const fromSavedModel = standIns<typeof import('./saved_model')>(() => require('./saved_model'));
export const fromFileSystem = standIns<typeof import('./io/file_system')>(() => require('./io/file_system'));
export const fromNodeHttp = standIns<typeof import('./io/node_http')>(() => require('./io/node_http'));
export const fromTensorBoard = standIns<typeof import('./tensorboard')>(() => require('./tensorboard'));
