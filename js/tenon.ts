// What Tenon adds to tfjs-node's API.

import { controls, type EngineInfo } from './controls';
import { int64 } from './int64';
import { BRIDGED_KERNELS, NATIVE_KERNELS } from './kernels/index';

export type { Stats } from './native';
export type { Settings } from './settings';

export interface Info extends EngineInfo {
  /** TF.js kernels that run in Rust. */
  nativeKernels: string[];
  /** TF.js kernels that run on TF.js's JavaScript CPU backend. */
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
