// The memory of worker threads that all load the same model.

import { once } from 'node:events';
import path from 'node:path';
import { Worker } from 'node:worker_threads';
import type { ModelWorkerData } from '../model_worker';
import { mibAtRest } from '../peak_memory';
import type { OnnxWorkload, Suite } from '../suite';
import { AGAINST_ONNXRUNTIME } from './onnx';

const WORKERS = 4;

const resnetInWorkers: OnnxWorkload = {
  name: 'resnet50-in-workers',
  async prepareOnnx({ name }, modelsFolder) {
    const workerData: ModelWorkerData = { engineName: name, modelsFolder };
    const workers: Worker[] = [];
    const outcomes = new Set<string>();

    async function addWorker(): Promise<void> {
      const worker = new Worker(path.join(__dirname, '..', 'model_worker.js'), { workerData });
      workers.push(worker);
      const [outcome] = await once(worker, 'message');
      outcomes.add(outcome);
    }

    return async () => {
      const before = await mibAtRest();
      const added = async () => (await mibAtRest()) - before;
      await addWorker();
      const firstMib = await added();
      while (workers.length < WORKERS) await addWorker();
      const furtherMib = ((await added()) - firstMib) / (WORKERS - 1);

      for (const worker of workers) {
        worker.postMessage('release');
        await once(worker, 'message');
      }
      const releasedMib = await added();
      for (const worker of workers) await worker.terminate();
      const sample = { firstMib, furtherMib, releasedMib, endedMib: await added() };
      return { sample, outcome: [...outcomes].join(' and ') };
    };
  },
};

export const workerMemory: Suite = {
  ...AGAINST_ONNXRUNTIME,
  name: 'worker-memory',
  title: `the MiB that ${WORKERS} workers with ONNX ResNet-50 add, and what stays when all have released it, and have ended`,
  figures: [
    { key: 'firstMib', unit: 'the first' },
    { key: 'furtherMib', unit: 'each further' },
    { key: 'releasedMib', unit: 'released' },
    { key: 'endedMib', unit: 'ended' },
  ],
  compare: 'furtherMib',
  freshProcesses: true,
  workloads: [resnetInWorkers],
};
