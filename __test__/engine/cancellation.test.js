// Each piece of work here would take many minutes, so a test ends only if the work is dropped.

const assert = require('node:assert/strict');
const { getEventListeners, once } = require('node:events');
const { test } = require('node:test');
const { setTimeout: sleep } = require('node:timers/promises');
const { Worker } = require('node:worker_threads');
const { tenon } = require('../../onnx');
const { eventually } = require('../support/engine_checks');
const { floats, ints, model, node, open } = require('../support/onnx_models');

const DROPPED = { timeout: 60_000 };
const ABORTED = { name: 'AbortError', code: 'ABORT_ERR' };
const [SIDE, PRODUCTS] = [2048, 8000];

const products = Array.from({ length: PRODUCTS }, (_, at) => node('MatMul', [`v${at}`, 'v0'], `v${at + 1}`));
const LONG_MODEL = model([
  node('Expand', ['x', ints(SIDE, SIDE)], 'v0'),
  ...products,
  node('ReduceMax', [`v${PRODUCTS}`]),
]);
const feeds = { x: floats(1 / SIDE) };

/** Waits for a tenth of a second in which the process does next to nothing. */
async function untilQuiet() {
  for (let tries = 0; tries < 500; tries++) {
    const before = process.cpuUsage();
    await sleep(100);
    if (process.cpuUsage(before).user < 10_000) return;
  }
  assert.fail('the work goes on');
}

const STOPS = {
  terminate() {
    const options = { terminate: false };
    return [options, () => Object.assign(options, { terminate: true })];
  },
  'a signal'() {
    const controller = new AbortController();
    return [{ signal: controller.signal }, () => controller.abort()];
  },
};

for (const [name, prepare] of Object.entries(STOPS)) {
  test(`${name} stops the runs that have started and those that wait, and frees all`, DROPPED, async (t) => {
    const [session, [options, stop]] = [await open(t, LONG_MODEL), prepare()];
    const before = tenon.stats().liveBytes;
    const runs = Array.from({ length: 10 }, () => assert.rejects(session.run(feeds, options), ABORTED));
    await eventually(() => tenon.stats().liveBytes > before + 4 * SIDE ** 2);
    stop();
    await Promise.all(runs);
    await assert.rejects(session.run(feeds, options), ABORTED);
    assert.equal(tenon.stats().liveBytes, before);
    await untilQuiet();
  });
}

test('terminate spares other runs, and its options work again once it is cleared', DROPPED, async (t) => {
  const [long, short] = [await open(t, LONG_MODEL), await open(t, model([node('Neg', ['x'])]))];
  const options = {};
  const stopped = assert.rejects(long.run(feeds, ['y'], options), ABORTED);
  const spared = short.run({ x: floats(1) }, {});
  options.terminate = true;
  await stopped;
  options.terminate = false;
  const outputs = await Promise.all([spared, short.run({ x: floats(2) }, options)]);
  assert.deepEqual(
    outputs.map(({ y }) => y.data[0]),
    [-1, -2],
  );
});

test('a run that has ended leaves no listener on its signal', async (t) => {
  const [session, { signal }] = [await open(t, model([node('Neg', ['x'])])), new AbortController()];
  await session.run({ x: floats(1) }, { signal });
  assert.deepEqual(getEventListeners(signal, 'abort'), []);
});

/** Runs in a worker. Each way of working is a function of the last tensor of a long queue. */
async function workUntilEnded({ root, way, side, count, modelBytes }) {
  const started = () => require('node:worker_threads').parentPort.postMessage('started');
  if (way === 'an ONNX run') {
    const { InferenceSession, Tensor } = require(`${root}/onnx.js`);
    const session = await InferenceSession.create(modelBytes);
    for (let run = 0; run < 5; run++) session.run({ x: new Tensor('float32', [1 / side]) });
    return started();
  }
  const tf = require(root);
  tf.tenon.configure({ defer: true, asyncReads: way === 'an asynchronous read', memoryLimit: Infinity });
  const matrix = tf.fill([side, side], 1 / side);
  const last = tf.tidy(() => Array.from({ length: count }).reduce((x) => x.matMul(matrix), matrix));
  started();
  if (way === 'flush()') tf.tenon.flush();
  else if (way === 'an encoder') await tf.node.encodePng(last.expandDims(2));
  else if (way === 'work in the background') setInterval(() => {}, 1000);
  else await last.data();
}

const WAYS = [
  'an asynchronous read',
  'a blocking read',
  'flush()',
  'an encoder',
  'work in the background',
  'an ONNX run',
];

for (const way of WAYS) {
  test(`the end of a worker drops the rest of ${way}`, DROPPED, async () => {
    // Fewer ops than would start by themselves while the scope still holds them all.
    const workerData = { root: `${__dirname}/../..`, way, side: SIDE, count: 2000, modelBytes: LONG_MODEL };
    const source = `(${workUntilEnded})(require('node:worker_threads').workerData)`;
    const worker = new Worker(source, { eval: true, workerData });
    await once(worker, 'message');
    await sleep(100);
    assert.equal(await worker.terminate(), 1);
    await untilQuiet();
  });
}
