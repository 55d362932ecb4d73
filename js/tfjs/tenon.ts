// What Tenon adds to tfjs-node's API.

import { controls, type EngineInfo } from '../core/controls';
import { int64 } from './int64';
import { BRIDGED_KERNELS, NATIVE_KERNELS } from './kernels/index';

export type { Stats } from '../core/native';
export type { Settings } from '../core/settings';

export interface Info extends EngineInfo {
  /** The TF.js kernels that Tenon implements. */
  nativeKernels: string[];
  /** Those that it leaves to TF.js's JavaScript CPU backend: none. */
  bridgedKernels: string[];
}

export const tenon = {
  ...controls,

  info(): Info {
    return { ...controls.info(), nativeKernels: [...NATIVE_KERNELS], bridgedKernels: [...BRIDGED_KERNELS] };
  },

  /** An exact int64 tensor, for a SavedModel. Its dtype reads `'int32'`, and its data is a `BigInt64Array`. */
  int64,
};
