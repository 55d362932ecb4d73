// Starts Tenon's ONNX entry or onnxruntime-node in this process, on the same number of threads.

import assert from 'node:assert/strict';
import os from 'node:os';
import type * as ort from 'onnxruntime-common';
import { type Engine, type EngineName, isTenon, type TenonControls } from './engine';

export interface OnnxEngine extends Pick<Engine, 'description' | 'verify'> {
  name: EngineName;
  Tensor: typeof ort.Tensor;
  open(file: string): Promise<ort.InferenceSession>;
}

export const THREADS = Number(process.env.TENON_THREADS) || os.availableParallelism();
/** onnxruntime warns of each unused weight, which would bury the tables. */
const ERRORS_ONLY = 3;

export function startOnnxEngine(name: EngineName): OnnxEngine {
  const library: typeof ort & { tenon?: TenonControls } = require(
    isTenon(name) ? 'tfjs-tenon/onnx' : 'onnxruntime-node',
  );
  const info = library.tenon?.info();
  return {
    name,
    Tensor: library.Tensor,
    description: `${info ? `${info.version}, ${info.simd}` : library.env.versions.node}, ${THREADS} threads`,
    open: (file) =>
      library.InferenceSession.create(file, { intraOpNumThreads: THREADS, logSeverityLevel: ERRORS_ONLY }),
    verify() {
      const addons = Object.keys(require.cache).filter((file) => file.endsWith('.node'));
      const usesOnnxruntime = addons.some((file) => file.includes('onnxruntime'));
      assert.equal(usesOnnxruntime, !isTenon(name), `${name} has loaded ${addons.join(', ')}`);
    },
  };
}
