// The way to a first answer, in a new process. The model's files are in the system's cache.

import { derived, type OnnxWorkload, type Suite, type Workload } from '../suite';
import { AGAINST_ONNXRUNTIME, onnxCnns, onnxText } from './onnx';
import { photos } from './photos';

function cold(from: Suite, name: string): Workload | OnnxWorkload {
  return derived(from, name, 'cold', async (load) => async () => {
    // This clock starts with the process, and the engine has just loaded.
    const startMs = performance.now();
    const run = await load();
    const loadMs = performance.now() - startMs;
    const { sample, outcome } = await run();
    return { sample: { startMs, loadMs, runMs: sample.ms, ms: loadMs + sample.ms }, outcome };
  });
}

const FIGURES: Pick<Suite, 'figures' | 'compare' | 'freshProcesses'> = {
  figures: [
    { key: 'startMs', unit: 'start ms' },
    { key: 'loadMs', unit: 'load ms' },
    { key: 'runMs', unit: 'run ms' },
    { key: 'ms', unit: 'load + run' },
  ],
  compare: 'ms',
  freshProcesses: true,
};

export const coldStarts: Suite[] = [
  {
    ...FIGURES,
    name: 'cold',
    title: 'start Node and the engine, load a library and its model, and run it on a first photo',
    engines: ['tenon', 'tfjs-node'],
    workloads: ['nsfw-mobilenet', 'nsfw-inception', 'face-ssd'].map((name) => cold(photos, name)),
  },
  {
    ...AGAINST_ONNXRUNTIME,
    ...FIGURES,
    name: 'cold-onnx',
    title: 'start Node and the engine, load an ONNX model, and run it once',
    workloads: [
      ...['onnx-alexnet', 'onnx-resnet50', 'onnx-mobilenet_v2'].map((name) => cold(onnxCnns, name)),
      cold(onnxText, 'minilm-1x16'),
    ],
  },
];
