// A worker thread that loads and runs ResNet-50, and releases it at the first message. It reports after each.

import assert from 'node:assert/strict';
import { once } from 'node:events';
import { parentPort, workerData } from 'node:worker_threads';
import type { InferenceSession } from 'onnxruntime-common';
import type { EngineName } from './engine';
import { startOnnxEngine } from './onnx_engine';
import { cnn } from './suites/onnx';

export interface ModelWorkerData {
  engineName: EngineName;
  modelsFolder: string;
}

const RUNS = 3;

async function work({ engineName, modelsFolder }: ModelWorkerData): Promise<void> {
  assert(parentPort);
  const engine = startOnnxEngine(engineName);
  let session: InferenceSession | undefined;
  async function open(file: string) {
    session = await engine.open(file);
    return session;
  }
  const run = await cnn('resnet50').prepareOnnx({ ...engine, open }, modelsFolder);
  let outcome: string | undefined;
  for (let count = 0; count < RUNS; count++) ({ outcome } = await run());
  globalThis.gc?.();
  parentPort.postMessage(outcome);

  await once(parentPort, 'message');
  await session?.release();
  globalThis.gc?.();
  parentPort.postMessage('released');
  // A worker that ends frees everything, which would hide what `release` leaves.
  parentPort.ref();
}

void work(workerData);
