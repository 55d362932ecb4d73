// A stream of tiny runs, in which the work around the arithmetic is most of the time.

import type { Tensor } from 'onnxruntime-common';
import { mean } from '../statistics';
import type { OnnxWorkload, Suite } from '../suite';
import { AGAINST_ONNXRUNTIME, onnxFile } from './onnx';

const SAMPLE_RATE = 16000;
const CHUNK = 512;
/** The model's makers put the end of the previous chunk in front of each. */
const CONTEXT = 64;
const CHUNKS = 100;

/** Harmonics that glide and pulse, somewhat like syllables. */
function soundAt(index: number): number {
  const seconds = index / SAMPLE_RATE;
  const phase = 2 * Math.PI * (130 * seconds + 3 * Math.sin(5 * seconds));
  const harmonics = [1, 2, 3, 4, 5, 6, 9, 10].map((number) => Math.sin(number * phase) / number);
  return mean(harmonics) * Math.max(0, Math.sin(18 * seconds));
}

const silero: OnnxWorkload = {
  name: 'silero-vad',
  async prepareOnnx({ open, Tensor }, modelsFolder) {
    const session = await open(onnxFile(modelsFolder, 'silero_vad'));
    const sound = Float32Array.from({ length: CONTEXT + CHUNKS * CHUNK }, (_, index) => soundAt(index));
    const chunks = Array.from({ length: CHUNKS }, (_, index) => {
      const samples = sound.slice(index * CHUNK, (index + 1) * CHUNK + CONTEXT);
      return new Tensor('float32', samples, [1, samples.length]);
    });
    const sr = new Tensor('int64', [SAMPLE_RATE], []);
    return async () => {
      let state: Tensor = new Tensor('float32', new Float32Array(2 * 128), [2, 1, 128]);
      const scores: number[] = [];
      const start = performance.now();
      for (const input of chunks) {
        const { output, stateN } = await session.run({ input, state, sr });
        scores.push(output.data[0] as number);
        state = stateN;
      }
      const micros = (1000 * (performance.now() - start)) / CHUNKS;
      return { sample: { micros }, outcome: `mean score ${mean(scores).toFixed(3)}` };
    };
  },
};

export const voiceActivity: Suite = {
  ...AGAINST_ONNXRUNTIME,
  name: 'onnx-vad',
  title: `Silero VAD as ONNX, for each chunk of ${CHUNK} samples, with its state fed back`,
  figures: [{ key: 'micros', unit: 'µs' }],
  compare: 'micros',
  workloads: [silero],
};
