// Many requests that arrive in the same moment.

import { setImmediate } from 'node:timers/promises';
import { PEAK_MEMORY, peakMibDuring } from '../peak_memory';
import { percentile } from '../statistics';
import { derived, type OnnxWorkload, type Probe, type Suite, type Workload } from '../suite';
import { onnxCnns, onnxSpeech, onnxText } from './onnx';
import { photos } from './photos';

/** Each latency counts from the start of the burst. Each request has a callback of its own, as in a server. */
async function burstOf(count: number, request: Probe): Promise<Probe> {
  // The first packs the weights, which is no part of a burst's memory.
  await request();
  let peakMib: number | undefined;
  return async () => {
    const latencies: number[] = [];
    let outcome: string | undefined;
    const burst = async () => {
      const start = performance.now();
      const arrive = async () => {
        await setImmediate();
        ({ outcome } = await request());
        latencies.push(performance.now() - start);
      };
      await Promise.all(Array.from({ length: count }, arrive));
    };
    if (peakMib === undefined) peakMib = await peakMibDuring(burst);
    else await burst();
    const [p50, p99, ms] = [0.5, 0.99, 1].map((share) => percentile(latencies, share));
    return { sample: { perSecond: (1000 * count) / ms, p50, p99, peakMib }, outcome };
  };
}

function burst(from: Suite, name: string, count: number): Workload | OnnxWorkload {
  return derived(from, name, `${count}-of`, async (load) => burstOf(count, await load()));
}

const FIGURES: Pick<Suite, 'figures' | 'compare'> = {
  figures: [
    { key: 'perSecond', unit: 'a second' },
    { key: 'p50', unit: 'p50 ms' },
    { key: 'p99', unit: 'p99 ms' },
    PEAK_MEMORY,
  ],
  compare: 'p99',
};

export const bursts: Suite[] = [
  {
    ...FIGURES,
    name: 'burst',
    title: 'photos that all arrive at once',
    engines: ['tenon', 'tfjs-node'],
    workloads: [burst(photos, 'nsfw-mobilenet', 40), burst(photos, 'face-ssd', 20)],
  },
  {
    ...FIGURES,
    name: 'burst-onnx',
    title: 'ONNX runs that all arrive at once',
    engines: ['tenon', 'onnxruntime'],
    needsModels: true,
    workloads: [
      burst(onnxCnns, 'onnx-mobilenet_v2', 200),
      burst(onnxText, 'minilm-1x128', 100),
      burst(onnxSpeech, 'whisper-tiny-encoder', 20),
    ],
  },
];
