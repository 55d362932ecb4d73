// What Tenon adds to tfjs-node's API.

import * as tf from '@tensorflow/tfjs';
import { controls, type EngineInfo } from '../core/controls';
import { runtime } from '../core/runtime';
import { BACKEND_NAME, type TenonBackend } from './backend';
import { int64 } from './int64';
import { BRIDGED_KERNELS, NATIVE_KERNELS } from './kernels/index';
import type { Leak } from './leaks';

export type { ProfileStep, Stats } from '../core/native';
export type { Settings } from '../core/settings';
export type { Leak };

export interface Info extends EngineInfo {
  /** The TF.js kernels that Tenon implements. */
  nativeKernels: string[];
  /** Those that it leaves to TF.js's JavaScript CPU backend: none. */
  bridgedKernels: string[];
}

let hasWarned = false;

export const tenon = {
  ...controls,

  info(): Info {
    return { ...controls.info(), nativeKernels: [...NATIVE_KERNELS], bridgedKernels: [...BRIDGED_KERNELS] };
  },

  /** The live tensors that were made while `traceLeaks` was on, by the line that made them, most bytes first. */
  leaks(): Leak[] {
    const leaks = (tf.findBackend(BACKEND_NAME) as TenonBackend | null)?.leaks() ?? [];
    if (leaks.length === 0 && !runtime.settings.traceLeaks && !hasWarned) {
      hasWarned = true;
      process.emitWarning('tenon.leaks() sees nothing until traceLeaks or TENON_TRACE_LEAKS=1 is set');
    }
    return leaks;
  },

  /** An exact int64 tensor, for a SavedModel. Its dtype reads `'int32'`, and its data is a `BigInt64Array`. */
  int64,
};
