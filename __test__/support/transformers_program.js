// A user's program on transformers.js, which knows nothing of Tenon. It is copied into an application.
// Its argument is JSON: the library, the folders, and a task's name with its own arguments. It prints the answer.

const fs = require('node:fs');

const { library, cacheDir, localModelPath, task, args } = JSON.parse(process.argv[2]);
const TEXTS = ['The joint holds without glue.', 'I waited for an hour, and then the soup was cold.'];
const HAVE_LOCAL_MODELS = ['classify', 'chat'];
/** Version 2 has the first of these options, and the later ones the second. */
const precision = (dtype) => ({ quantized: dtype === 'q8', dtype });

async function using(pipeline, work) {
  const result = await work(pipeline);
  await pipeline.dispose();
  return result;
}

const TASKS = {
  async embed({ pipeline }, dtype) {
    const embed = await pipeline('feature-extraction', 'Xenova/all-MiniLM-L6-v2', precision(dtype));
    const { input_ids, attention_mask } = embed.tokenizer(TEXTS, { padding: true });
    const states = await using(embed, () => embed(TEXTS));
    const [ids, mask] = [input_ids, attention_mask].map(({ data }) => Array.from(data, Number));
    return { ids, mask, dims: states.dims, states: Array.from(states.data) };
  },

  async classify({ pipeline }, kind, model, input = TEXTS) {
    return using(await pipeline(kind, model, precision('fp32')), (classify) => classify(input));
  },

  async transcribe({ pipeline }, file, dtype) {
    const transcribe = await pipeline(
      'automatic-speech-recognition',
      'Xenova/whisper-tiny',
      precision(dtype),
    );
    const samples = new Float32Array(new Uint8Array(fs.readFileSync(file)).buffer);
    return (await using(transcribe, () => transcribe(samples, { language: 'english', task: 'transcribe' })))
      .text;
  },

  async chat({ pipeline }, dtype, replies) {
    const generate = await pipeline('text-generation', 'chat', { dtype });
    const messages = [{ role: 'user', content: 'How is a mortise and tenon joint made?' }];
    const answers = [];
    for (let reply = 0; reply < replies; reply++) {
      const [{ generated_text }] = await generate(messages, { max_new_tokens: 48, do_sample: false });
      answers.push({ text: generated_text.at(-1).content, megabytes: process.memoryUsage.rss() / 1e6 });
    }
    return answers;
  },

  /** Writes the speech at 16 kHz, as Whisper takes it. */
  async speak(_, text, file, dtype) {
    const { KokoroTTS } = await import('kokoro-js');
    const voice = await KokoroTTS.from_pretrained('onnx-community/Kokoro-82M-v1.0-ONNX', { dtype });
    const { audio } = await voice.generate(text, { voice: 'af_heart' });
    const sampleAt = (_, at) => (audio[Math.floor(1.5 * at)] + audio[Math.ceil(1.5 * at)]) / 2;
    fs.writeFileSync(file, Float32Array.from({ length: (audio.length - 1) / 1.5 }, sampleAt));
    return audio.length;
  },
};

import(library).then(async (transformers) => {
  Object.assign(transformers.env, {
    cacheDir,
    localModelPath,
    allowRemoteModels: !HAVE_LOCAL_MODELS.includes(task),
  });
  const answer = await TASKS[task](transformers, ...args);
  const addons = Object.keys(require.cache).filter((file) => file.endsWith('.node'));
  fs.writeFileSync('answer.json', JSON.stringify({ answer, addons }));
});
