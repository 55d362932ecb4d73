// Whole ONNX models, against onnxruntime-node.

const assert = require('node:assert/strict');
const { test } = require('node:test');
const { tenon } = require('../../onnx');
const { watchFusion } = require('../support/engine_checks');
const { assertMatches } = require('../support/largest_error');
const { onnxruntimeAnswer, open, tensor } = require('../support/onnx_models');
const { seededRandom } = require('../support/seeded_random');
const { onnxFile } = require('./folders');

/** Waves under noise, in the range of a normalised photo. */
function pictures(count, side) {
  const { next } = seededRandom(count);
  const pixel = (_, index) => Math.sin(index / (20 + Math.floor(index / side ** 2))) + next() / 2;
  return tensor('float32', Array.from({ length: count * 3 * side * side }, pixel), [count, 3, side, side]);
}

async function assertMatchesOnnxruntime(t, session, name, feeds) {
  const plain = (outputs) => Object.entries(outputs).map(([key, { dims, data }]) => ({ key, dims, data }));
  const expected = plain(await onnxruntimeAnswer(onnxFile(name), feeds));
  assert(
    expected[0].data.some((value) => Math.abs(value) > 1),
    'the outputs have faded',
  );
  assertMatches(t, plain(await session.run(feeds)), expected);
}

/** `fusable` counts the activations and residual sums that follow a convolution. */
const CNNS = [
  { name: 'alexnet', batches: [1, 10], fusable: 5 },
  { name: 'resnet50', fusable: 49 + 16 },
  { name: 'mobilenet_v2', fusable: 35 + 10 },
  { name: 'inception_v3', side: 299, fusable: 94 },
  { name: 'timm_resnet50', fusable: 49 + 16 },
  { name: 'ssdlite', side: 320, fusable: 55 + 10 },
  { name: 'efficientnet_b0', fusable: 65 + 9 },
  { name: 'regnet_y_400mf', fusable: 81 + 16 },
];

for (const { name, side = 224, batches = [1, 2], fusable } of CNNS) {
  test(`${name} matches onnxruntime-node within 1e-3, and fusion fires`, async (t) => {
    const session = await open(t, onnxFile(name));
    for (const batch of batches)
      await assertMatchesOnnxruntime(t, session, name, { image: pictures(batch, side) });

    const fused = watchFusion();
    await session.run({ image: pictures(1, side) });
    const counts = fused();
    t.diagnostic(JSON.stringify(counts));
    const biases = session.nodes.filter(({ op }) => op === 'Conv').length;
    assert(counts.epilogueOps >= biases + fusable, `${counts.epilogueOps} ops were fused`);
  });
}

test('MiniLM matches onnxruntime-node within 1e-3, on padded batches too', async (t) => {
  const [session, { below }] = [await open(t, onnxFile('minilm')), seededRandom(1)];
  for (const lengths of [[7], [40, 3, 25], [256]]) {
    const dims = [lengths.length, Math.max(...lengths)];
    const mask = lengths.flatMap((length) => Array.from({ length: dims[1] }, (_, at) => Number(at < length)));
    const rows = (value) => tensor('int64', mask.map(value), dims);
    await assertMatchesOnnxruntime(t, session, 'minilm', {
      input_ids: rows((used) => used * (1000 + below(29000))),
      attention_mask: rows((used) => used),
      token_type_ids: rows(() => 0),
    });
  }
});

test("Whisper's encoder matches onnxruntime-node, and a burst of it fits where four runs would not", async (t) => {
  const session = await open(t, onnxFile('whisper_encoder'));
  const spectrogram = Array.from({ length: 80 * 3000 }, (_, index) => Math.sin(index / 37));
  const feeds = { input_features: tensor('float32', spectrogram, [1, 80, 3000]) };
  await assertMatchesOnnxruntime(t, session, 'whisper_encoder', feeds);

  const settings = tenon.configure();
  t.after(() => tenon.configure(settings));
  tenon.configure({ memoryLimit: tenon.stats().liveBytes + 2 ** 30 });
  const alone = await session.run(feeds);
  for (const outputs of await Promise.all(Array.from({ length: 20 }, () => session.run(feeds)))) {
    assert.deepEqual(outputs, alone);
  }
});
