import type { Rank, Tensor } from '@tensorflow/tfjs';
import type { Engine, TenonControls } from '../engine';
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

/** Rows, depth and columns: a square, and the feed-forward layers of MiniLM on 256 tokens and of Whisper's encoder. */
const PRODUCTS: [number, number, number][] = [
  [1024, 1024, 1024],
  [256, 1536, 384],
  [1500, 384, 1536],
];

const CALLS_PER_SAMPLE = 15;

/** `prepareCall` makes the operands. Each output of its call is a sum of `depth` products. */
function timed(
  name: string,
  threads: number,
  depth: number,
  prepareCall: (tf: Engine['tf']) => () => Tensor,
): Workload {
  return {
    name: `${name}-t${threads}`,
    async prepare({ tf }) {
      const { tenon }: { tenon: TenonControls } = require('tfjs-tenon');
      const {
        addon,
      }: { addon: { measureFmaPeak(threads: number): number } } = require('tfjs-tenon/dist/native');
      tenon.configure({ threads });
      const call = prepareCall(tf);

      function measure(): { gflops: number; callMicroseconds: number } {
        const start = performance.now();
        const output = call();
        const queued = performance.now();
        // Before the dispose, which would cancel work that is still queued.
        tenon.flush();
        const ms = performance.now() - start;
        output.dispose();
        return { gflops: (2 * output.size * depth) / ms / 1e6, callMicroseconds: 1000 * (queued - start) };
      }

      return async () => {
        const calls = Array.from({ length: CALLS_PER_SAMPLE }, measure);
        const peakGflops = addon.measureFmaPeak(threads);
        const gflops = median(calls.map((each) => each.gflops));
        const callMicroseconds = median(calls.map((each) => each.callMicroseconds));
        const percentOfPeak = (100 * gflops) / peakGflops;
        return { sample: { gflops, peakGflops, percentOfPeak, callMicroseconds } };
      };
    },
  };
}

function convolution({ model, size, filter, stride = 1, pad = 'same' }: Layer, threads: number): Workload {
  const [height, width, inputChannels, outputChannels] = filter;
  const name = `${model}-${size}px-${height}x${width}-${inputChannels}to${outputChannels}`;
  // Counted as a direct convolution, so an algorithm with fewer multiplications can pass the peak.
  return timed(name, threads, height * width * inputChannels, (tf) => {
    const input = tf.randomUniform<Rank.R4>([1, size, size, inputChannels], -1, 1, 'float32', 1);
    const weights = tf.randomUniform<Rank.R4>(filter, -1, 1, 'float32', 2);
    return () => tf.conv2d(input, weights, stride, pad);
  });
}

function product([rows, depth, columns]: [number, number, number], threads: number): Workload {
  return timed(`product-${rows}x${depth}x${columns}`, threads, depth, (tf) => {
    const left = tf.randomUniform([rows, depth], -1, 1, 'float32', 1);
    const right = tf.randomUniform([depth, columns], -1, 1, 'float32', 2);
    return () => tf.matMul(left, right);
  });
}

export const layers: Suite = {
  name: 'layers',
  title:
    "the heaviest convolutions of InceptionV3 and face-api's SSD, and large products, on 1 and 2 threads",
  figures: [
    { key: 'gflops', unit: 'GFLOP/s' },
    { key: 'peakGflops', unit: 'FMA peak' },
    { key: 'percentOfPeak', unit: '% of peak' },
    { key: 'callMicroseconds', unit: 'µs in the call' },
  ],
  engines: ['tenon'],
  workloads: [1, 2].flatMap((threads) => [
    ...HEAVIEST.map((layer) => convolution(layer, threads)),
    ...PRODUCTS.map((sizes) => product(sizes, threads)),
  ]),
};
