// Whole tasks, as the users of transformers.js and Kokoro run them: from text or sound to the answer.

import fs from 'node:fs';
import path from 'node:path';
import { CACHE_FOLDER } from '../../examples/files';
import { resolveUserPath } from '../../examples/user_path';
import { installClients, loadClients, type Precision } from '../clients';
import { PEAK_MEMORY, peakMibSoFar } from '../peak_memory';
import { largestAt } from '../statistics';
import { type OnnxWorkload, type Suite, timed } from '../suite';
import { AGAINST_ONNXRUNTIME } from './onnx';

const SENTENCES = [
  'A tenon is cut on the end of a rail, and fits a mortise in the leg.',
  'The joint is older than writing.',
  'Glue helps, but a peg through both parts will hold a barn together for three hundred years.',
  'Measure twice.',
];
const SPEECH = path.join(CACHE_FOLDER, 'speech.f32');
const WHISPER_RATE = 16_000;
const NEW_TOKENS = 128;

const createFiles = async () => installClients();

/** Whisper's time depends on what is said, so it gets real words, and the same samples on both engines. */
async function recordSpeech(): Promise<void> {
  installClients();
  if (fs.existsSync(SPEECH)) return;
  const voice = await loadClients('onnxruntime').voice('fp32');
  const { audio, sampling_rate: rate } = await voice.generate(SENTENCES.join(' '));
  const step = rate / WHISPER_RATE;
  const sampleAt = (_: unknown, at: number) =>
    (audio[Math.floor(step * at)] + audio[Math.ceil(step * at)]) / 2;
  fs.writeFileSync(SPEECH, Float32Array.from({ length: (audio.length - 1) / step }, sampleAt));
}

const embedding = (dtype: Precision): OnnxWorkload => ({
  name: `embed-${dtype}`,
  createFiles,
  async prepareOnnx({ name }) {
    const embed = await loadClients(name).pipeline('feature-extraction', 'Xenova/all-MiniLM-L6-v2', dtype);
    const passages = Array.from({ length: 8 }, (_, at) => SENTENCES.slice(at % SENTENCES.length).join(' '));
    const options = { pooling: 'mean', normalize: true };
    return timed(async () => {
      for (const query of SENTENCES) await embed(query, options);
      const { data } = await embed<{ data: Float32Array }>(passages, options);
      return `largest at ${largestAt(data.subarray(0, data.length / passages.length))}`;
    });
  },
});

const transcription = (dtype: Precision): OnnxWorkload => ({
  name: `transcribe-${dtype}`,
  createFiles: recordSpeech,
  async prepareOnnx({ name }) {
    const transcribe = await loadClients(name).pipeline(
      'automatic-speech-recognition',
      'Xenova/whisper-tiny',
      dtype,
    );
    const samples = new Float32Array(new Uint8Array(fs.readFileSync(SPEECH)).buffer);
    return timed(async () => (await transcribe<{ text: string }>(samples, { language: 'english' })).text);
  },
});

const speech = (dtype: Precision): OnnxWorkload => ({
  name: `speak-${dtype}`,
  createFiles,
  async prepareOnnx({ name }) {
    const voice = await loadClients(name).voice(dtype);
    return timed(async () => {
      const { audio, sampling_rate: rate } = await voice.generate(SENTENCES[0]);
      return `${(audio.length / rate).toFixed(1)} s`;
    });
  },
});

const chat = (folder: string, dtype: Precision): OnnxWorkload => ({
  name: `chat-${dtype}`,
  createFiles,
  async prepareOnnx({ name }) {
    const generate = await loadClients(name).pipeline('text-generation', folder, dtype);
    const messages = [{ role: 'user', content: 'How is a mortise and tenon joint made?' }];
    const options = { min_new_tokens: NEW_TOKENS, max_new_tokens: NEW_TOKENS, do_sample: false };
    return async () => {
      const start = performance.now();
      const [reply] = await generate<{ generated_text: { content: string }[] }[]>(messages, options);
      const ms = (performance.now() - start) / NEW_TOKENS;
      const outcome = reply.generated_text.at(-1)?.content.slice(0, 60);
      return { sample: { ms, perSecond: 1000 / ms, peakMib: peakMibSoFar() }, outcome };
    };
  },
});

export const clients: Suite = {
  ...AGAINST_ONNXRUNTIME,
  name: 'clients',
  title:
    'transformers.js: MiniLM on four queries and eight passages, Whisper tiny on them spoken, Kokoro on one',
  workloads: [embedding, transcription, speech].flatMap((workload) => [workload('fp32'), workload('q8')]),
};

/** There is this suite only if TENON_CHAT_MODEL names a folder, such as scripts/models/client_models.py writes. */
export const chats: Suite[] = [process.env.TENON_CHAT_MODEL ?? []].flat().map((folder) => ({
  ...AGAINST_ONNXRUNTIME,
  name: 'clients-chat',
  title: `transformers.js: a greedy reply of ${NEW_TOKENS} tokens`,
  figures: [{ key: 'ms', unit: 'ms a token' }, { key: 'perSecond', unit: 'tokens/s' }, PEAK_MEMORY],
  workloads: [chat(resolveUserPath(folder), 'q4'), chat(resolveUserPath(folder), 'fp32')],
}));
