// All copies of TF.js in a process share the first one's engine, and TF.js 1 and 2 cannot share one with 4.

import { engine as currentEngine, version_core } from '@tensorflow/tfjs';
import { tenonError } from '../core/errors';

function clash(): Error {
  return tenonError(
    'ERR_TENON_UNSUPPORTED',
    `An old TF.js is loaded beside TF.js ${version_core}, and the two cannot work together. ` +
      'The usual cause is face-api.js 0.22, which pins TF.js 1.7: in package.json, replace it with its maintained fork, ' +
      '"face-api.js": "npm:@vladmandic/face-api@^1.7.15". `npx tfjs-tenon doctor` shows what brings in each copy.',
  );
}

/** Throws if an old TF.js is loaded, and makes its first op throw should it load later. */
export function refuseOldTfjs(): void {
  const engine = currentEngine() as unknown as {
    makeTensorFromTensorInfo?: unknown;
    runKernelFunc(kernel: unknown): unknown;
  };

  // The old copy came first, and the engine is its own.
  if (typeof engine.makeTensorFromTensorInfo !== 'function') throw clash();

  // It may also come later. Its ops pass a function where today's pass an object.
  const { runKernelFunc } = engine;
  engine.runKernelFunc = function (kernel) {
    if (typeof kernel === 'function') throw clash();
    return runKernelFunc.call(this, kernel);
  };
}
