// Ranks sentences by meaning with all-MiniLM-L6-v2. With 'onnxruntime-node' as the import, it runs unchanged.

import fs from 'node:fs/promises';
import path from 'node:path';
import { parseArgs } from 'node:util';
import { InferenceSession, Tensor } from 'tfjs-tenon/onnx';
import { runCommand } from '../command';
import { generatedModels } from '../files';
import { resolveUserPath } from '../user_path';

const USAGE = `Usage: npm run similarity -- [--models DIR] [query sentence...]

Prints the sentences by their cosine similarity to the query, by Xenova/all-MiniLM-L6-v2.
DIR is a folder that scripts/models/onnx_models.py wrote; by default, the one that .ci/models made.`;

const SAMPLES = [
  'How do I join two pieces of wood?',
  'The train to the coast leaves at noon.',
  'Glue the tenon into the mortise and clamp the boards.',
  'Join the two tables on the customer id.',
];

/** The model was trained on no more. */
const MAX_TOKENS = 256;

/** The mean of the tokens' states, scaled to length 1. */
async function embed(session: InferenceSession, tokens: number[]): Promise<number[]> {
  // The last token marks the end, so it stays.
  const ids = tokens.toSpliced(MAX_TOKENS - 1, tokens.length - MAX_TOKENS);
  const row = (values: number[]) => new Tensor('int64', BigInt64Array.from(values, BigInt), [1, ids.length]);
  const { last_hidden_state: states } = await session.run({
    input_ids: row(ids),
    attention_mask: row(ids.map(() => 1)),
    token_type_ids: row(ids.map(() => 0)),
  });
  const sums = new Array<number>(states.dims[2]).fill(0);
  for (const [index, value] of (states.data as Float32Array).entries()) sums[index % sums.length] += value;
  const length = Math.hypot(...sums);
  return sums.map((sum) => sum / length);
}

async function main(): Promise<void> {
  const { values, positionals } = parseArgs({
    allowPositionals: true,
    options: { models: { type: 'string' }, help: { type: 'boolean', short: 'h' } },
  });
  if (values.help) return console.log(USAGE);
  const [query, ...sentences] = positionals.length > 0 ? positionals : SAMPLES;
  if (sentences.length === 0) throw new Error('Give a query, and at least one sentence to compare it with.');
  const folder = resolveUserPath(values.models ?? generatedModels('onnx'));
  const session = await InferenceSession.create(path.join(folder, 'minilm.onnx'));
  const readJson = async (name: string) => JSON.parse(await fs.readFile(path.join(folder, name), 'utf8'));
  const { Tokenizer } = await import('@huggingface/tokenizers');
  const tokenizer = new Tokenizer(
    await readJson('minilm_tokenizer.json'),
    await readJson('minilm_tokenizer_config.json'),
  );

  const [target, ...embeddings] = await Promise.all(
    [query, ...sentences].map((text) => embed(session, tokenizer.encode(text).ids)),
  );
  const scores = embeddings.map((one) => one.reduce((sum, value, index) => sum + value * target[index], 0));
  console.log(query);
  for (const index of [...scores.keys()].sort((a, b) => scores[b] - scores[a])) {
    console.log(`${scores[index].toFixed(3).padStart(7)}  ${sentences[index]}`);
  }
  await session.release();
}

runCommand(USAGE, main);
