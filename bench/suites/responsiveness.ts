import fs from 'node:fs';
import { models } from '../models';
import { PHOTO } from '../photo';
import { MILLISECONDS, type Sample, type Suite } from '../suite';

/** How long `call` takes, and the longest stretch of it in which a 1 ms timer could not fire. */
async function watchEventLoop(call: () => Promise<unknown>): Promise<Sample> {
  const start = performance.now();
  let lastTick = start;
  let gapMs = 0;
  const tick = () => {
    const now = performance.now();
    gapMs = Math.max(gapMs, now - lastTick);
    lastTick = now;
  };
  const timer = setInterval(tick, 1);
  await call().finally(() => clearInterval(timer));
  tick();
  const ms = lastTick - start;
  return { ms, gapMs, gapPercent: (100 * gapMs) / ms };
}

export const responsiveness: Suite = {
  name: 'responsiveness',
  title: 'the longest timer gap during `await model.classify(tensor)`',
  figures: [MILLISECONDS, { key: 'gapMs', unit: 'gap ms' }, { key: 'gapPercent', unit: 'gap %' }],
  workloads: [
    {
      name: 'timer-gap-inception',
      async prepare({ decode }) {
        const model = await models().loadNsfw('InceptionV3');
        const image = await decode(fs.readFileSync(PHOTO));
        return async () => ({ sample: await watchEventLoop(() => model.classify(image)) });
      },
    },
  ],
};
