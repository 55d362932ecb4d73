// Classifies photos with timm's ResNet-50. With 'onnxruntime-node' as the import, it runs unchanged.

import fs from 'node:fs/promises';
import path from 'node:path';
import { parseArgs } from 'node:util';
import { InferenceSession, Tensor } from 'tfjs-tenon/onnx';
import { runCommand } from '../command';
import { generatedModels } from '../files';
import { resolveUserPath } from '../user_path';
import { loadPlanes, SHAPE } from './photo';

const USAGE = `Usage: npm run classify -- [--models DIR] photos...

Prints the three most probable ImageNet classes of each photo, by timm/resnet50.a1_in1k.
DIR is a folder that scripts/models/onnx_models.py wrote; by default, the one that .ci/models made.`;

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
    const image = new Tensor('float32', await loadPlanes(file), SHAPE);
    const { logits } = await session.run({ image });
    const probabilities = softmax(logits.data as Float32Array);
    const best = [...labels.keys()].sort((a, b) => probabilities[b] - probabilities[a]).slice(0, 3);
    const described = best.map((index) => `${labels[index]} ${(100 * probabilities[index]).toFixed(1)}%`);
    console.log(`${path.basename(file)}: ${described.join(', ')}`);
  }
  await session.release();
}

runCommand(USAGE, main);
