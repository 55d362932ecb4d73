import fs from 'node:fs';
import type { layers, Rank } from '@tensorflow/tfjs';
import { SAMPLE_PHOTOS } from '../../examples/files';
import type { HumanTask } from '../../examples/models';
import type { Engine } from '../engine';
import { models } from '../models';
import { PHOTO, timedOnPhoto } from '../photo';
import { MILLISECONDS, type Suite, timed, type Workload } from '../suite';

const CLASSES = 10;

function human(task: HumanTask): Workload {
  return {
    name: `human-${task}`,
    async prepare(engine) {
      const detector = await models().loadHuman(task);
      // Human finds no hand in the first photo, and so would never run its landmark model.
      return timedOnPhoto(engine, task === 'hand' ? SAMPLE_PHOTOS[1] : PHOTO, async (image) => {
        const result = await detector.detect(image as never);
        if (result.error) throw new Error(result.error);
        return `${result[task].length} found`;
      });
    },
  };
}

const upscaler: Workload = {
  name: 'upscaler',
  async prepare({ decode }) {
    const model = await models().loadUpscaler();
    const patch = (await decode(fs.readFileSync(PHOTO))).slice([300, 800], [256, 256]);
    return timed(async () => {
      const enlarged = await model.upscale(patch, { output: 'tensor' });
      await enlarged.data();
      enlarged.dispose();
      return enlarged.shape.join('×');
    });
  },
};

const stft: Workload = {
  name: 'stft',
  async prepare({ tf }) {
    // Two seconds at 16 kHz, in frames of 25 ms every 10 ms: the usual front end for speech.
    const signal = tf.randomUniform<Rank.R1>([32_000], -1, 1, 'float32', 1);
    return timed(async () => {
      const spectrogram = tf.tidy(() => tf.abs(tf.signal.stft(signal, 400, 160, 512)));
      await spectrogram.data();
      spectrogram.dispose();
      return spectrogram.shape.join('×');
    });
  },
};

function trainingEpoch(
  name: string,
  shape: number[],
  hidden: (tf: Engine['tf']) => layers.Layer[],
): Workload {
  return {
    name,
    async prepare({ tf }) {
      const [examples, ...inputShape] = shape;
      const output = tf.layers.dense({ units: CLASSES, activation: 'softmax' });
      const model = tf.sequential({ layers: [tf.layers.inputLayer({ inputShape }), ...hidden(tf), output] });
      model.compile({ optimizer: 'adam', loss: 'categoricalCrossentropy' });
      const inputs = tf.randomUniform(shape, 0, 1, 'float32', 1);
      const labels = tf.oneHot(tf.randomUniform([examples], 0, CLASSES, 'int32', 2), CLASSES).toFloat();
      return timed(async () => {
        const { history } = await model.fit(inputs, labels, {
          batchSize: 32,
          verbose: 0,
          yieldEvery: 'never',
        });
        return Number.isFinite(history.loss[0]) ? 'a finite loss' : `a loss of ${history.loss[0]}`;
      });
    },
  };
}

const tinyAdds: Workload = {
  name: 'tiny-adds',
  async prepare({ tf }) {
    const step = tf.tensor1d([1, 2, 3, 4]);
    return timed(async () => {
      // A chain, so that no engine can drop an add whose result is never read.
      let sum = tf.zerosLike(step);
      for (let count = 0; count < 10_000; count++) {
        const previous = sum;
        sum = tf.add(previous, step);
        previous.dispose();
      }
      const values = await sum.data();
      sum.dispose();
      return values.join(' ');
    });
  },
};

export const programs: Suite = {
  name: 'programs',
  title: 'other libraries, signal processing, an epoch of training, and the cost of a call',
  figures: [MILLISECONDS],
  compare: 'ms',
  workloads: [
    ...(['face', 'body', 'hand', 'object'] as const).map(human),
    upscaler,
    stft,
    trainingEpoch('train-conv', [512, 28, 28, 1], ({ layers }) => [
      layers.conv2d({ filters: 16, kernelSize: 3, activation: 'relu' }),
      layers.maxPooling2d({ poolSize: 2 }),
      layers.conv2d({ filters: 32, kernelSize: 3, activation: 'relu' }),
      layers.maxPooling2d({ poolSize: 2 }),
      layers.flatten(),
      layers.dense({ units: 64, activation: 'relu' }),
    ]),
    trainingEpoch('train-lstm', [128, 20, 16], ({ layers }) => [
      layers.lstm({ units: 64, recurrentInitializer: 'glorotUniform' }),
    ]),
    tinyAdds,
  ],
};
