// Classifies photos with timm's ResNet-50. With 'onnxruntime-node' as the import, it runs unchanged.

import fs from 'node:fs/promises';
import path from 'node:path';
import { parseArgs } from 'node:util';
import sharp from 'sharp';
import { InferenceSession, Tensor } from 'tfjs-tenon/onnx';
import { runCommand } from '../command';
import { generatedModels } from '../files';
import { resolveUserPath } from '../user_path';

const USAGE = `Usage: npm run classify -- [--models DIR] photos...

Prints the three most probable ImageNet classes of each photo, by timm/resnet50.a1_in1k.
DIR is a folder that scripts/models/onnx_models.py wrote; by default, the one that .ci/models made.`;

// How the model was evaluated: the middle 95% of the photo, at 224 pixels.
const [SCALED, SIDE] = [235, 224];
const MEAN = [0.485, 0.456, 0.406];
const DEVIATION = [0.229, 0.224, 0.225];

async function loadPhoto(file: string): Promise<Tensor> {
  const margin = Math.round((SCALED - SIDE) / 2);
  const pixels = await sharp(file, { autoOrient: true })
    .resize(SCALED, SCALED, { kernel: 'cubic' })
    .extract({ left: margin, top: margin, width: SIDE, height: SIDE })
    .removeAlpha()
    .raw()
    .toBuffer();
  const planes = new Float32Array(3 * SIDE * SIDE);
  for (const [index, value] of pixels.entries()) {
    const channel = index % 3;
    planes[channel * SIDE * SIDE + (index - channel) / 3] =
      (value / 255 - MEAN[channel]) / DEVIATION[channel];
  }
  return new Tensor('float32', planes, [1, 3, SIDE, SIDE]);
}

function softmax(logits: Float32Array): Float32Array {
  const largest = Math.max(...logits);
  const weights = logits.map((logit) => Math.exp(logit - largest));
  const total = weights.reduce((sum, weight) => sum + weight);
  return weights.map((weight) => weight / total);
}

async function main(): Promise<void> {
  const { values, positionals } = parseArgs({
    allowPositionals: true,
    options: { models: { type: 'string' }, help: { type: 'boolean', short: 'h' } },
  });
  if (values.help) return console.log(USAGE);
  if (positionals.length === 0) throw new Error(USAGE);
  const folder = resolveUserPath(values.models ?? generatedModels('onnx'));
  const session = await InferenceSession.create(path.join(folder, 'timm_resnet50.onnx'));
  const labels: string[] = JSON.parse(await fs.readFile(path.join(folder, 'imagenet_labels.json'), 'utf8'));

  for (const file of positionals.map(resolveUserPath)) {
    const { logits } = await session.run({ image: await loadPhoto(file) });
    const probabilities = softmax(logits.data as Float32Array);
    const best = [...labels.keys()].sort((a, b) => probabilities[b] - probabilities[a]).slice(0, 3);
    const described = best.map((index) => `${labels[index]} ${(100 * probabilities[index]).toFixed(1)}%`);
    console.log(`${path.basename(file)}: ${described.join(', ')}`);
  }
  await session.release();
}

runCommand(USAGE, main);
