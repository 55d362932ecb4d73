// The store of weights: one copy for the whole process, in the form that its kernel reads.

const assert = require('node:assert/strict');
const fs = require('node:fs');
const path = require('node:path');
const { test } = require('node:test');
const { tenon } = require('@tensorflow/tfjs-node');
const { InferenceSession, Tensor } = require('../../onnx');
const { assertOutputs, assertSameBits } = require('../support/onnx_compare');
const {
  FLOAT,
  model,
  node,
  onnxruntimeAnswer,
  open,
  randomFloats,
  scalar,
} = require('../support/onnx_models');
const { resultOf } = require('../support/run_node');
const { tempFolder } = require('../support/temp_folder');

const named = (op, weights, attributes) => [
  node('Constant', [], 'w', { value: weights }),
  node(op, ['x', 'w'], 'y', attributes),
];

/** An op, the shapes of its input and its weights, and its attributes. Each packs its weights in another way. */
const LAYERS = [
  ['MatMul', [3, 130], [130, 77]],
  ['MatMul', [2, 3, 70], [2, 70, 45]],
  ['Gemm', [3, 130], [77, 130], { transB: 1 }],
  ['Conv', [1, 21, 4, 4], [37, 21, 3, 2]],
  ['Conv', [1, 64, 7, 7], [64, 64, 3, 3]],
  ['Conv', [1, 36, 5, 5], [39, 12, 3, 3], { group: 3 }],
  ['ConvTranspose', [1, 21, 4, 4], [21, 37, 3, 2]],
];

for (const [op, input, dims, attributes] of LAYERS) {
  test(`${op} keeps only the packed form of weights of [${dims}], and can give them back`, async (t) => {
    const [weights, x] = [randomFloats(dims), randomFloats(input)];
    const bytes = model(named(op, weights, attributes));
    const before = tenon.stats().liveBytes;
    const session = await open(t, bytes);
    const first = await session.run({ x });
    assertOutputs(first, await onnxruntimeAnswer(bytes, { x }));
    const held = tenon.stats().liveBytes - before;
    assert.ok(held >= weights.data.byteLength && held < 2 * weights.data.byteLength, `${held} bytes`);

    assertSameBits((await session.run({ x }, ['w'])).w, weights);
    assertSameBits((await session.run({ x })).y, first.y);
  });
}

test('weights are packed anew for another SIMD level', () => {
  const program = async ({ tenon }, bytes) => {
    const { InferenceSession, Tensor } = require('./onnx');
    const session = await InferenceSession.create(Uint8Array.from(bytes));
    const x = new Tensor('float32', new Float32Array(64).fill(1), [1, 64]);
    const answers = [];
    for (const simd of require('./dist/native').addon.availableSimd().reverse()) {
      tenon.configure({ simd });
      answers.push([...(await session.run({ x })).y.data]);
    }
    return answers;
  };
  const weights = randomFloats([64, 40]);
  weights.data.set(weights.data.map((_, at) => at % 40));
  const sums = Array.from({ length: 40 }, (_, column) => 64 * column);
  const answers = resultOf(program, { args: [[...model(named('MatMul', weights))]] });
  assert.deepEqual(new Set(answers.map(String)), new Set([String(sums)]));
});

test('workers share the weights, which go with their last user', (t) => {
  const MIB = 64;
  const file = path.join(tempFolder(t), 'model.onnx');
  const data = Float32Array.from({ length: MIB << 18 }, (_, at) => at % 7);
  fs.writeFileSync(file, model(named('MatMul', new Tensor('float32', data, [4096, 4096]))));

  const program = async (_, file) => {
    const { once } = require('node:events');
    const { Worker } = require('node:worker_threads');
    const serve = async (file) => {
      const { parentPort } = require('node:worker_threads');
      const { InferenceSession, Tensor } = require('./onnx');
      const session = await InferenceSession.create(file);
      const x = new Tensor('float32', new Float32Array(4096).fill(1), [1, 4096]);
      parentPort.on('message', async () => parentPort.postMessage((await session.run({ x })).y.data[1]));
    };
    const mib = () => process.memoryUsage.rss() / 2 ** 20;
    const ask = async (worker) => {
      worker.postMessage('run');
      return (await once(worker, 'message'))[0];
    };
    const [workers, sums, sizes] = [[], [], [mib()]];
    for (let count = 0; count < 2; count++) {
      workers.push(new Worker(`(${serve})(${JSON.stringify(file)})`, { eval: true }));
      sums.push(await ask(workers[count]));
      sizes.push(mib());
    }
    await workers[0].terminate();
    sums.push(await ask(workers[1]));
    await workers[1].terminate();
    return { sums, added: [...sizes, mib()].map((size) => size - sizes[0]) };
  };
  const { sums, added } = resultOf(program, { module: './onnx', args: [file] });
  const sum = data.reduce((total, value, at) => total + (at % 4096 === 1 ? value : 0), 0);
  assert.deepEqual(sums, [sum, sum, sum]);
  const [, one, two, none] = added;
  assert.ok(one > MIB && one < 1.6 * MIB && two - one < MIB / 2 && none < MIB / 2, `${added} MiB`);
});

test('each session counts shared weights as its own, until it is released', async () => {
  const bytes = model([node('Add', ['x', randomFloats([50_000])])]);
  const before = tenon.stats().liveBytes;
  const sessions = [await InferenceSession.create(bytes), await InferenceSession.create(bytes)];
  for (const [at, session] of sessions.entries()) {
    assert.equal(tenon.stats().liveBytes - before, (2 - at) * 200_000);
    assert.equal((await session.run({ x: scalar('float32', 1) })).y.size, 50_000);
    await session.release();
  }
  assert.equal(tenon.stats().liveBytes, before);
});

test('large tensors are found in initializers, constants and subgraphs, from a file as from bytes', async (t) => {
  const side = (seed) => ({
    nodes: [node('Mul', ['sum', randomFloats([9000], { seed })], `side${seed}`)],
    outputs: { [`side${seed}`]: FLOAT },
  });
  const bytes = model(
    [
      node('Constant', [], 'w', { value: randomFloats([9000], { seed: 1 }) }),
      node('Sum', ['x', 'w', randomFloats([9000], { seed: 2 })], 'sum'),
      node('If', ['flag'], 'y', { then_branch: side(3), else_branch: side(4) }),
    ],
    { inputs: { x: FLOAT, flag: { type: 'bool' } } },
  );
  const file = path.join(tempFolder(t), 'model.onnx');
  fs.writeFileSync(file, bytes);
  for (const session of [await open(t, bytes), await open(t, file)]) {
    for (const flag of [0, 1]) {
      const feeds = { x: scalar('float32', 1), flag: scalar('bool', flag) };
      assertOutputs(await session.run(feeds), await onnxruntimeAnswer(bytes, feeds));
    }
  }
  for (const kept of [20_000, 100_000, bytes.length - 1]) {
    const error = { code: 'ERR_TENON_MODEL', message: /truncated or corrupt/ };
    await assert.rejects(InferenceSession.create(bytes.subarray(0, kept)), error);
  }
});
