// The memory of a whole process that loads one model and runs it.

import { setImmediate } from 'node:timers/promises';
import { mibAtRest, PEAK_MEMORY, peakMibSoFar } from '../peak_memory';
import { derived, type OnnxWorkload, type Suite, type Workload } from '../suite';
import { AGAINST_ONNXRUNTIME, onnxCnns, onnxText } from './onnx';
import { photos } from './photos';

const RUNS = 10;

function resident(from: Suite, name: string): Workload | OnnxWorkload {
  return derived(from, name, 'resident', async (load) => {
    // The probe holds this, which keeps the model from the garbage collector.
    const run = await load();
    return async () => {
      let outcome: string | undefined;
      for (let count = 0; count < RUNS; count++) {
        ({ outcome } = await run());
        await setImmediate();
      }
      return { sample: { restMib: await mibAtRest(), peakMib: peakMibSoFar() }, outcome };
    };
  });
}

const FIGURES: Pick<Suite, 'figures' | 'compare' | 'freshProcesses'> = {
  figures: [{ key: 'restMib', unit: 'MiB at rest' }, PEAK_MEMORY],
  compare: 'restMib',
  freshProcesses: true,
};

export const residents: Suite[] = [
  {
    ...FIGURES,
    name: 'resident',
    title: `a process's resident memory, idle after ${RUNS} photos, and at its peak`,
    engines: ['tenon', 'tfjs-node'],
    workloads: ['nsfw-inception', 'face-ssd', 'face-full'].map((name) => resident(photos, name)),
  },
  {
    ...AGAINST_ONNXRUNTIME,
    ...FIGURES,
    name: 'resident-onnx',
    title: `a process's resident memory, idle after ${RUNS} ONNX runs, and at its peak`,
    workloads: [
      resident(onnxCnns, 'onnx-alexnet'),
      resident(onnxCnns, 'onnx-resnet50'),
      resident(onnxText, 'minilm-1x128'),
    ],
  },
];
