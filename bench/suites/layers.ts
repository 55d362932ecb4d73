import type { Rank } from '@tensorflow/tfjs';
import type { TenonControls } from '../engine';
import { median } from '../statistics';
import type { Suite, Workload } from '../suite';

interface Layer {
  model: string;
  /** The input's height and width. */
  size: number;
  /** Height, width, input channels, output channels. */
  filter: [number, number, number, number];
  stride?: number;
  pad?: 'same' | 'valid';
}

/** The shapes that take the most multiplications in each model, repeats counted, heaviest first. */
const HEAVIEST: Layer[] = [
  { model: 'inception', size: 73, filter: [3, 3, 80, 192], pad: 'valid' },
  { model: 'inception', size: 17, filter: [1, 1, 768, 192] },
  { model: 'inception', size: 147, filter: [3, 3, 32, 64] },
  { model: 'inception', size: 35, filter: [3, 3, 96, 96] },
  { model: 'inception', size: 17, filter: [7, 1, 192, 192] },
  { model: 'inception', size: 17, filter: [1, 7, 192, 192] },
  { model: 'inception', size: 35, filter: [3, 3, 288, 384], stride: 2, pad: 'valid' },
  { model: 'inception', size: 35, filter: [5, 5, 48, 64] },
  { model: 'ssd', size: 32, filter: [1, 1, 512, 512] },
  { model: 'ssd', size: 128, filter: [1, 1, 128, 128] },
  { model: 'ssd', size: 64, filter: [1, 1, 256, 256] },
  { model: 'ssd', size: 16, filter: [1, 1, 1024, 1024] },
];

const CALLS_PER_SAMPLE = 15;

function convolution({ model, size, filter, stride = 1, pad = 'same' }: Layer, threads: number): Workload {
  const [height, width, inputChannels, outputChannels] = filter;
  return {
    name: `${model}-${size}px-${height}x${width}-${inputChannels}to${outputChannels}-t${threads}`,
    async prepare({ tf }) {
      const { tenon }: { tenon: TenonControls } = require('tfjs-tenon');
      const {
        addon,
      }: { addon: { measureFmaPeak(threads: number): number } } = require('tfjs-tenon/dist/native');
      tenon.configure({ threads });
      const input = tf.randomUniform<Rank.R4>([1, size, size, inputChannels], -1, 1, 'float32', 1);
      const weights = tf.randomUniform<Rank.R4>(filter, -1, 1, 'float32', 2);

      function measureGflops(): number {
        const start = performance.now();
        const output = tf.conv2d(input, weights, stride, pad);
        // Before the dispose, which would cancel work that is still queued.
        tenon.flush();
        const ms = performance.now() - start;
        output.dispose();
        // Counted as a direct convolution, so an algorithm with fewer multiplications can pass the peak.
        return (2 * output.size * height * width * inputChannels) / ms / 1e6;
      }

      return async () => {
        const gflops = median(Array.from({ length: CALLS_PER_SAMPLE }, measureGflops));
        const peakGflops = addon.measureFmaPeak(threads);
        return { sample: { gflops, peakGflops, percentOfPeak: (100 * gflops) / peakGflops } };
      };
    },
  };
}

export const layers: Suite = {
  name: 'layers',
  title: "the heaviest convolutions of InceptionV3 and face-api's SSD, on 1 and 2 threads",
  figures: [
    { key: 'gflops', unit: 'GFLOP/s' },
    { key: 'peakGflops', unit: 'FMA peak' },
    { key: 'percentOfPeak', unit: '% of peak' },
  ],
  engines: ['tenon'],
  workloads: [1, 2].flatMap((threads) => HEAVIEST.map((layer) => convolution(layer, threads))),
};
