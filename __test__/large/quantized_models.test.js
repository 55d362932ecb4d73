// Whole quantised models, against onnxruntime-node.

const assert = require('node:assert/strict');
const fs = require('node:fs');
const { test } = require('node:test');
const { tenon } = require('../../onnx');
const { onnxruntimeAnswer, open, randomFloats, tensor } = require('../support/onnx_models');
const { EXACT_SUMS } = require('../support/onnx_quantized');
const { onnxFile } = require('./folders');

const waves = (dims) => {
  const { data } = randomFloats(dims);
  return tensor(
    'float32',
    data.map((noise, at) => Math.sin(at / 37) + noise / 4),
    dims,
  );
};
const image = () => ({ image: waves([1, 3, 224, 224]) });
const tokens = (value) =>
  tensor(
    'int64',
    Array.from({ length: 16 }, (_, at) => value(at)),
    [1, 16],
  );

const FEEDS = {
  minilm_q8: () => ({
    input_ids: tokens((at) => 2000 + 77 * at),
    attention_mask: tokens(() => 1),
    token_type_ids: tokens(() => 0),
  }),
  whisper_encoder_q8: () => ({ input_features: waves([1, 80, 3000]) }),
  resnet50_qdq: image,
  mobilenet_v2_qdq: image,
  mobilenet_v2_default: image,
  mobilenet_v2_operators: image,
  mobilenet_v2_dynamic: image,
  products_q4_float: () => ({ x0: randomFloats([1, 576]) }),
};

/** The length of the difference, as a share of the length of `b`. */
function distance(a, b) {
  const squares = (values) => values.reduce((sum, value) => sum + value * value, 0);
  return Math.sqrt(squares(b.map((value, at) => value - a[at])) / squares(b));
}

/** Two results that are each a rounding away from the true one are about this much further apart at worst. */
const SPREADS = 1.5;
const FLOAT_ERROR = 1e-4;

for (const [name, feedsOf] of Object.entries(FEEDS)) {
  test(`${name} is as near to onnxruntime as that is to itself, and its weights stay small`, async (t) => {
    const [file, feeds, before] = [onnxFile(name), feedsOf(), tenon.stats().liveBytes];
    const session = await open(t, file);
    const first = (all) => all[session.outputNames[0]].data;
    const outputs = await session.run(feeds);
    const actual = first(outputs);
    for (const output of Object.values(outputs)) output.dispose();
    const growth = (tenon.stats().liveBytes - before) / fs.statSync(file).size;

    const optimised = first(await onnxruntimeAnswer(file, feeds, EXACT_SUMS));
    const plain = first(await onnxruntimeAnswer(file, feeds, { graphOptimizationLevel: 'disabled' }));
    const [own, spread] = [
      Math.min(distance(actual, optimised), distance(actual, plain)),
      distance(plain, optimised),
    ];
    t.diagnostic(`${own} from onnxruntime, whose spread is ${spread}; weights take ${growth} of the file`);
    assert.ok(own <= SPREADS * spread + FLOAT_ERROR);
    assert.ok(growth <= 1.3);
  });
}
