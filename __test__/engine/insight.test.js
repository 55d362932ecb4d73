// Leaks, profiles, and the counts and the limit of the whole process.

const assert = require('node:assert/strict');
const path = require('node:path');
const { test } = require('node:test');
const tf = require('../..');
const ort = require('../../onnx');
const { floats, heavyModel, ints, model, node, randomFloats } = require('../support/onnx_models');
const { resultOf } = require('../support/run_node');

const { tenon } = tf;
const here = () => /insight\.test\.js:(\d+)/.exec(new Error().stack.split('\n')[2])[1];
const leaksByLine = () =>
  tenon.leaks().map(({ at, count, bytes }) => [at.replace(/:\d+$/, ''), count, bytes]);

function traceLeaks(t) {
  tenon.configure({ traceLeaks: true });
  t.after(() => tenon.configure({ traceLeaks: false }));
}

test('a loop that forgets a tensor is at the top, by its own line', async (t) => {
  const network = tf.sequential({ layers: [tf.layers.dense({ units: 50, inputShape: [3] })] });
  const file = await tf.node.encodePng(tf.zeros([4, 5, 3]));
  traceLeaks(t);
  const [x, kept] = [tf.ones([2, 3]), here()];
  const [forgotten, lines] = [[], {}];
  for (let turn = 0; turn < 10; turn++) {
    tf.tidy(() => network.predict(x).square());
    lines.tidy = here() - 1;
    network.predict(x).dispose();
    forgotten.push(await tf.node.decodeImageAsync(file));
    lines.decode = here() - 1;
    forgotten.push(x.clone());
    lines.clone = here() - 1;
  }
  const at = (line) => `${__filename}:${line}`;
  const others = [at(lines.tidy), 10, 10 * 2 * 50 * 4];
  assert.deepEqual(leaksByLine(), [
    others,
    [at(lines.decode), 10, 10 * 60],
    [at(kept), 1, 24],
    [at(lines.clone), 10, 0],
  ]);
  tf.dispose([x, forgotten]);
  assert.deepEqual(leaksByLine(), [others]);
});

test('with tracing off, no stack is taken', () => {
  const program = (tf) => {
    let stacks = 0;
    Error.prepareStackTrace = () => stacks++;
    tf.ones([3]).add(1).clone();
    return [stacks, tf.tenon.leaks()];
  };
  assert.deepEqual(resultOf(program), [0, []]);
  assert.ok(resultOf(program, { env: { TENON_TRACE_LEAKS: '1' } })[0] > 0);
});

test('a profile lists the fused steps of TF.js ops, and nothing from before it', async () => {
  const [x, filter] = [tf.ones([1, 40, 40, 8]).mul(2), tf.ones([1, 1, 8, 16])];
  const { result, steps } = await tenon.profile(async () =>
    tf.tidy(() => tf.conv2d(x, filter, 1, 'same').add(1).tanh()),
  );
  assert.deepEqual(result.shape, [1, 40, 40, 16]);
  const { ms, shapes, ...last } = steps.at(-1);
  assert.deepEqual(last, { ops: ['Conv', 'Add', 'Tanh'], kernel: 'Conv' });
  assert.deepEqual([shapes.inputs[0], shapes.output], [x.shape, result.shape]);
  assert.ok(ms > 0 && !steps.some(({ ops }) => ops.includes('Mul')));
});

test('a profile sees the runs of ONNX models and SavedModels', async () => {
  const weights = randomFloats([64, 32]);
  const session = await ort.InferenceSession.create(
    model([node('MatMul', ['x', weights], 'p'), node('Softmax', ['p'])]),
  );
  const run = () => session.run({ x: randomFloats([100, 64]) });
  await run();
  const { steps } = await ort.tenon.profile(run);
  assert.deepEqual(
    steps.map(({ kernel, shapes }) => [kernel, shapes.output]),
    [
      ['MatMul', [100, 32]],
      ['Softmax', [100, 32]],
    ],
  );

  const saved = await tf.node.loadSavedModel(path.join(__dirname, '../fixtures/saved_models/tf1_dense'));
  const [{ shape }] = saved.inputs;
  const inputs = { x: tf.ones(shape.map((size) => Math.max(size, 1))) };
  const profile = await tenon.profile(() => saved.predictAsync(inputs));
  assert.ok(
    profile.steps.some(({ kernel }) => kernel === 'MatMul'),
    JSON.stringify(profile.steps),
  );
});

test('a profile passes on what its work throws, and the next starts empty', async () => {
  const fail = () => {
    tf.ones([5]).exp().dataSync();
    throw new RangeError('no');
  };
  await assert.rejects(tenon.profile(fail), RangeError);
  await assert.rejects(tenon.profile(), { code: 'ERR_TENON_INVALID_ARGUMENT' });
  assert.deepEqual(await tenon.profile(() => 7), { result: 7, steps: [] });
});

test('the process counts the runs that wait and run', async () => {
  const session = await ort.InferenceSession.create(heavyModel(1));
  const feeds = { x: floats(1), shape: ints(300, 300) };
  const runs = Array.from({ length: 5 }, () => session.run(feeds));
  const counts = ({ waitingRuns, runningRuns } = tenon.stats().process) => [waitingRuns, runningRuns];
  while (counts()[1] === 0) await null;
  assert.deepEqual(counts(), [4, 1]);
  await Promise.all(runs);
  assert.deepEqual(counts(), [0, 0]);
});

test('the counts and the limit of the process cover its workers', () => {
  async function program(tf) {
    const { Worker } = require('node:worker_threads');
    const { once } = require('node:events');
    const MIB = 2 ** 20;
    const hold = (mebibytes) => tf.tensor(new Float32Array((mebibytes * MIB) / 4));
    const attempt = (mebibytes) => {
      try {
        return hold(mebibytes).dispose() ?? 'fits';
      } catch ({ code, message }) {
        return `${code} ${/process's memory limit/.test(message)}`;
      }
    };
    const counts = ({ handles, liveBytes, peakBytes }) => [handles, liveBytes / MIB, peakBytes / MIB];
    const fromVariable = tf.tenon.configure().processMemoryLimit / MIB;
    tf.tenon.configure({ processMemoryLimit: '10M' });
    hold(1);
    const source = `
      const tf = require('@tensorflow/tfjs-node');
      const { parentPort } = require('node:worker_threads');
      tf.tensor(new Float32Array(6 * 2 ** 18));
      parentPort.on('message', () => {}).postMessage(tf.tenon.configure().processMemoryLimit / 2 ** 20);`;
    const worker = new Worker(source, { eval: true });
    const [inWorker] = await once(worker, 'message');
    const beside = [counts(tf.tenon.stats()), counts(tf.tenon.stats().process), attempt(4), attempt(3)];
    await worker.terminate();
    return [fromVariable, inWorker, ...beside, counts(tf.tenon.stats().process), attempt(9)];
  }
  assert.deepEqual(resultOf(program, { env: { TENON_PROCESS_MEMORY_LIMIT: '1G' } }), [
    1024,
    10,
    [1, 1, 1],
    [2, 7, 7],
    'ERR_TENON_OUT_OF_MEMORY true',
    'fits',
    [1, 1, 10],
    'fits',
  ]);
});

test('a size may be given as a text', (t) => {
  const { memoryLimit } = tenon.configure();
  t.after(() => tenon.configure({ memoryLimit }));
  const sizes = ['512M', '1.5 GiB', '900000000'].map(
    (text) => tenon.configure({ memoryLimit: text }).memoryLimit,
  );
  assert.deepEqual(sizes, [2 ** 29, 1.5 * 2 ** 30, 9e8]);
  for (const text of ['', 'lots', '-1M', '5X']) {
    assert.throws(() => tenon.configure({ memoryLimit: text }), { code: 'ERR_TENON_INVALID_ARGUMENT' });
  }
});
