// transformers.js and Kokoro on either engine. They are large, so they are installed only when they are measured.

import { execSync } from 'node:child_process';
import fs from 'node:fs';
import { createRequire } from 'node:module';
import path from 'node:path';
import { redirect } from 'tfjs-tenon/dist/cli/engine';
import { CACHE_FOLDER } from '../examples/files';
import { type EngineName, isTenon } from './engine';
import { THREADS } from './onnx_engine';

const FOLDER = path.join(CACHE_FOLDER, 'clients');
/** Kokoro needs version 3. */
const MANIFEST = JSON.stringify({
  dependencies: { '@huggingface/transformers': '3.8.1', 'kokoro-js': '1.2.1' },
});

export type Precision = 'fp32' | 'q8' | 'q4';

type Pipeline = <Result>(input: unknown, options?: object) => Promise<Result>;

interface Voice {
  generate(text: string): Promise<{ audio: Float32Array; sampling_rate: number }>;
}

export function installClients(): void {
  const manifest = path.join(FOLDER, 'package.json');
  const isInstalled = fs.existsSync(path.join(FOLDER, 'node_modules', '.package-lock.json'));
  if (isInstalled && fs.readFileSync(manifest, 'utf8') === MANIFEST) return;
  fs.mkdirSync(FOLDER, { recursive: true });
  fs.writeFileSync(manifest, MANIFEST);
  execSync('npm install --prefix . --ignore-scripts --no-audit --no-fund', {
    cwd: FOLDER,
    stdio: ['ignore', 2, 2],
  });
}

/** Their onnxruntime-node becomes Tenon, or the newer one that the other suites measure. */
export function loadClients(engine: EngineName) {
  redirect({
    'onnxruntime-node': require.resolve(
      isTenon(engine) ? 'tfjs-tenon/dist/onnx/drop_in' : 'onnxruntime-node',
    ),
    'onnxruntime-common': require.resolve('onnxruntime-common'),
  });
  const load = createRequire(path.join(FOLDER, 'package.json'));
  const transformers = load('@huggingface/transformers');
  transformers.env.cacheDir = path.join(CACHE_FOLDER, 'hub');
  const options = (dtype: Precision) => ({ dtype, session_options: { intraOpNumThreads: THREADS } });
  return {
    pipeline: (task: string, model: string, dtype: Precision): Promise<Pipeline> =>
      transformers.pipeline(task, model, options(dtype)),

    async voice(dtype: Precision): Promise<Voice> {
      const name = 'onnx-community/Kokoro-82M-v1.0-ONNX';
      const model = await transformers.StyleTextToSpeech2Model.from_pretrained(name, options(dtype));
      return new (load('kokoro-js').KokoroTTS)(model, await transformers.AutoTokenizer.from_pretrained(name));
    },
  };
}
