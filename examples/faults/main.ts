// A fault-injection campaign on Keras's ResNet50, through `model.intercept`.

import fs from 'node:fs';
import { parseArgs } from 'node:util';
import * as tf from '@tensorflow/tfjs-node';
import { runCommand } from '../command';
import { generatedModels, SAMPLE_PHOTOS } from '../files';
import { showStatus } from '../status_line';
import { resolveUserPath } from '../user_path';
import { countChanges, type Model, topClass } from './campaign';

const USAGE = `Usage: npm run faults -- [options] [photos]

Flips bits in chosen layers of a SavedModel, and reports how often the top class changes.

  --model DIR    From keras.applications.ResNet50().export(DIR); by default, the one that .ci/models made
  --layer TEXT   The nodes with TEXT in their name; may be repeated (default: six ReLUs, first to last)
  --trials N     For each layer, shared among the photos (default 100)
  --flips N      The bits flipped in each trial (default 1)
  --bit N        Flip only this bit: 0 to 22 are the fraction, 23 to 30 the exponent, 31 the sign
  --seed N       Chooses the faults (default 0)`;

const DEFAULT_LAYERS = 6;
const IMAGENET_MEAN_BGR = [103.939, 116.779, 123.68];

/** As Keras's `resnet50.preprocess_input` does. */
function loadPhoto(file: string): tf.Tensor {
  return tf.tidy(() => {
    const pixels = tf.node.decodeImage(fs.readFileSync(file), 3, 'int32', false) as tf.Tensor3D;
    return tf.image.resizeBilinear(pixels, [224, 224]).reverse(-1).sub(IMAGENET_MEAN_BGR).expandDims();
  });
}

function chooseLayers({ nodes }: Model, texts?: string[]): string[] {
  const floats = nodes.filter(({ dtypes }) => dtypes[0] === 'float32');
  if (texts) {
    return texts.flatMap((text) => {
      const names = floats.map(({ name }) => name).filter((name) => name.includes(text));
      if (names.length === 0) throw new Error(`No float32 node has '${text}' in its name.`);
      return names;
    });
  }
  const relus = floats.filter(({ op }) => op.startsWith('Relu'));
  if (relus.length === 0) throw new Error('The model has no ReLU. Choose nodes with --layer.');
  const spaced = (_: unknown, index: number) =>
    relus[Math.round((index * (relus.length - 1)) / (DEFAULT_LAYERS - 1))].name;
  return [...new Set(Array.from({ length: DEFAULT_LAYERS }, spaced))];
}

function wholeNumber(option: string, text: string, least: number, most = 1e6): number {
  if (/^\d+$/.test(text) && Number(text) >= least && Number(text) <= most) return Number(text);
  throw new Error(`--${option} takes a whole number from ${least} to ${most}.`);
}

async function main(): Promise<void> {
  const { values, positionals } = parseArgs({
    allowPositionals: true,
    options: {
      model: { type: 'string' },
      layer: { type: 'string', multiple: true },
      trials: { type: 'string', default: '100' },
      flips: { type: 'string', default: '1' },
      bit: { type: 'string' },
      seed: { type: 'string', default: '0' },
      help: { type: 'boolean', short: 'h' },
    },
  });
  if (values.help) return console.log(USAGE);
  const plan = {
    trials: wholeNumber('trials', values.trials, 1),
    flips: wholeNumber('flips', values.flips, 0),
    bit: values.bit === undefined ? undefined : wholeNumber('bit', values.bit, 0, 31),
    seed: wholeNumber('seed', values.seed, 0),
  };

  const folder = values.model ?? generatedModels('saved_models', 'resnet50');
  const model = await tf.node.loadSavedModel(resolveUserPath(folder));
  const images = (positionals.length > 0 ? positionals.map(resolveUserPath) : SAMPLE_PHOTOS).map(loadPhoto);
  const subjects = images.map((image) => ({ image, expected: topClass(model, image) }));
  const layers = chooseLayers(model, values.layer);
  console.log('Changed  Trials    Rate  Layer');
  for (const layer of layers) {
    showStatus(layer);
    const changes = countChanges(model, layer, subjects, plan);
    showStatus();
    const cells = [changes, plan.trials, `${((100 * changes) / plan.trials).toFixed(1)}%`];
    console.log(`${cells.map((cell) => `${cell}`.padStart(7)).join(' ')}  ${layer}`);
  }
  tf.dispose(images);
  model.dispose();
}

runCommand(USAGE, main);
