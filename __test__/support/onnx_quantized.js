// Builds quantised ONNX models, and compares them with onnxruntime.

const assert = require('node:assert/strict');
const { Tensor } = require('onnxruntime-common');
const { assertOutputs } = require('./onnx_compare');
const { model, node, onnxruntimeAnswer, open, scalar, sizeOf, tensor } = require('./onnx_models');
const { seededRandom } = require('./seeded_random');

/** Without this, onnxruntime's sums saturate on a CPU that has AVX2 and no VNNI. */
const EXACT_SUMS = { extra: { session: { x64quantprecision: '1' } } };

const RANGES = { uint8: [0, 255], int8: [-128, 127], uint4: [0, 15], int4: [-8, 7], int32: [-9000, 9000] };

function randomValues(type, dims, { seed = sizeOf(dims), range = RANGES[type] } = {}) {
  const { below } = seededRandom(seed);
  return Array.from({ length: sizeOf(dims) }, () => range[0] + below(range[1] - range[0] + 1));
}

const randomIntegers = (type, dims, options) => tensor(type, randomValues(type, dims, options), dims);

/** Weights of 7 bits, with which no op of onnxruntime's saturates. */
const smallWeights = (type, dims) =>
  randomIntegers(type, dims, { range: type === 'int8' ? [-63, 63] : [65, 191] });

/** An initializer of random 4-bit numbers. */
function nibbles(name, type, dims) {
  const values = randomValues(type, dims);
  const pair = (_, at) => (values[2 * at] & 15) | (values[2 * at + 1] << 4);
  const raw = Uint8Array.from({ length: Math.ceil(values.length / 2) }, pair);
  return { name, dims, type: type === 'uint4' ? 21 : 22, raw };
}

/** A scale and a zero point, as inputs of a node. */
const scaling = (type, scale, zero) => [scalar('float32', scale), scalar(type, zero)];

const dequantized = (name, values, inputs, attributes) =>
  node('DequantizeLinear', [values, ...inputs], name, attributes);

/** Quantises `from`, and dequantises that as `to`. */
const roundTrip = (from, to, inputs) => [
  node('QuantizeLinear', [from, ...inputs], `${to}_bytes`),
  dequantized(to, `${to}_bytes`, inputs),
];

/** A value that is half-way between two steps may round either way. Few are. */
function assertWithinOneStep(actual, expected, step = 1) {
  const asFloats = ({ data, dims }) => ({ y: new Tensor('float32', Float32Array.from(data), dims) });
  assert.equal(actual.type, expected.type);
  assertOutputs(asFloats(actual), asFloats(expected), { absolute: 1.001 * step, relative: 0 });
  const differing = expected.data.filter((value, at) => Math.abs(value - actual.data[at]) > step / 2);
  assert.ok(differing.length <= 1 + expected.data.length / 50, `${differing.length} values differ`);
  assert.ok(new Set(expected.data).size > 3, 'the expected values have faded or saturated');
}

/** The output `y` of Tenon's second run, and of onnxruntime. */
async function bothAnswers(t, nodes, feeds, { type = 'float32', peer = EXACT_SUMS, ...options } = {}) {
  const bytes = model(nodes, { inputs: feeds, outputs: { y: { type } }, opset: 21, ...options });
  const session = await open(t, bytes);
  const first = await session.run(feeds);
  const second = await session.run(feeds);
  assert.deepEqual(second.y.data, first.y.data);
  return [second.y, (await onnxruntimeAnswer(bytes, feeds, peer)).y];
}

module.exports = {
  assertWithinOneStep,
  bothAnswers,
  dequantized,
  EXACT_SUMS,
  nibbles,
  randomIntegers,
  roundTrip,
  scaling,
  smallWeights,
};
