// What it costs that a text model sees a new shape at nearly every call.

import type { InferenceSession } from 'onnxruntime-common';
import { largestAt, mean } from '../statistics';
import type { OnnxWorkload, Suite } from '../suite';
import { AGAINST_ONNXRUNTIME, miniLmFeeds, onnxFile } from './onnx';

/** Far more than a cache of plans holds, so each has left it by the time that it comes again. */
const LENGTHS = 96;
const SHORTEST = 4;
/** It shares no factor with LENGTHS, so it visits each length once, with long and short ones mixed. */
const STRIDE = 37;
/** The two ways take turns after this many lengths, so that drift in the machine's speed hits both alike. */
const BLOCK = 8;
const WARM_UP_RUNS = 2;

const changingLengths: OnnxWorkload = {
  name: 'minilm-changing',
  async prepareOnnx(engine, modelsFolder) {
    const session = await engine.open(onnxFile(modelsFolder, 'minilm'));
    const sentences = Array.from({ length: LENGTHS }, (_, index) =>
      miniLmFeeds(engine, 1, SHORTEST + ((index * STRIDE) % LENGTHS)),
    );
    let answer: Float32Array;

    async function time(feeds: InferenceSession.FeedsType): Promise<number> {
      const start = performance.now();
      answer = (await session.run(feeds))[session.outputNames[0]].data as Float32Array;
      return performance.now() - start;
    }

    return async () => {
      const [changing, fixed]: number[][] = [[], []];
      for (let first = 0; first < LENGTHS; first += BLOCK) {
        const block = sentences.slice(first, first + BLOCK);
        for (const feeds of block) changing.push(await time(feeds));
        for (const feeds of block) {
          for (let run = 0; run < WARM_UP_RUNS; run++) await time(feeds);
          fixed.push(await time(feeds));
        }
      }
      const [ms, fixedMs] = [mean(changing), mean(fixed)];
      return { sample: { ms, fixedMs, slowdown: ms / fixedMs }, outcome: `largest at ${largestAt(answer)}` };
    };
  },
};

export const textLengths: Suite = {
  ...AGAINST_ONNXRUNTIME,
  name: 'onnx-lengths',
  title: `all-MiniLM-L6-v2 on ${SHORTEST} to ${SHORTEST + LENGTHS - 1} tokens, with a new length at each call and with each held fixed`,
  figures: [
    { key: 'ms', unit: 'new, ms' },
    { key: 'fixedMs', unit: 'fixed, ms' },
    { key: 'slowdown', unit: 'new ÷ fixed' },
  ],
  workloads: [changingLengths],
};
