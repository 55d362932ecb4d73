// Installs the backend on the application's TF.js.

import * as tf from '@tensorflow/tfjs';
import { tenonError } from '../core/errors';
import { runtime } from '../core/runtime';
import { BACKEND_NAME, TenonBackend } from './backend';
import { registerKernels } from './kernels/index';
import { refuseOldTfjs } from './old_tfjs';
import { installShortcuts } from './shortcuts';

const INSTALLED = Symbol.for('tfjs-tenon.installed');
/** Above the CPU (1) and WebGL and WASM (2) backends. */
const PRIORITY = 3;

refuseOldTfjs();

// Copies of TF.js share one engine, so a second copy of this package finds that the first has installed.
const engine: ReturnType<typeof tf.engine> & { [INSTALLED]?: true } = tf.engine();
const isFirst = !engine[INSTALLED];
engine[INSTALLED] = true;
if (isFirst) {
  installShortcuts();
  tf.registerBackend(BACKEND_NAME, () => new TenonBackend(runtime), PRIORITY);
}
// The factory is synchronous, so the backend is set by the time this returns. It goes through all kernels,
// which is slow, and so comes before these are added.
void tf.setBackend(BACKEND_NAME);
if (isFirst) registerKernels();

/** The current backend, for functions that work on no other. */
export function currentBackend(): TenonBackend {
  if (tf.getBackend() !== BACKEND_NAME) {
    const message = `Expect the current backend to be "${BACKEND_NAME}", but got "${tf.getBackend()}"`;
    throw tenonError('ERR_TENON_BACKEND', message);
  }
  return tf.backend() as TenonBackend;
}
