// The rules for handles and memory. TF.js never passes a bad handle, so those tests call the addon itself.

const assert = require('node:assert/strict');
const { once } = require('node:events');
const { test } = require('node:test');
const { Worker } = require('node:worker_threads');
const tf = require('../..');
const { dtypeNumber, Frame } = require('../../dist/frame');
const { addon } = require('../../dist/native');
const { assertAll, BYTES, engineTest, SIZE, stored, watchFusion } = require('../support/engine_checks');

const { configure, flush, stats } = tf.tenon;
const INVALID = { name: 'Error', code: 'ERR_TENON_INVALID_HANDLE' };
const write = (session, value) => session.write(dtypeNumber('float32'), 1, Float32Array.of(value));

function read(session, handle) {
  const out = new Float32Array(1);
  session.read(handle, out);
  return out[0];
}

function assertRefused(session, handle) {
  const transpose = addon.opNames().indexOf('Transpose');
  const uses = [
    () => read(session, handle),
    () => session.isReady(handle),
    () => session.beginRead(handle),
    () => session.beginPng(handle, [1, 1, 1], 1),
    () => session.run(transpose, 5, Float64Array.of(handle, 1, 1, 1, 0, 0, 0, 0)),
    () => session.dispose(handle),
  ];
  for (const use of uses) assert.throws(use, INVALID, `${use} took ${handle}`);
  assert.equal(read(session, write(session, 5)), 5);
}

test('a disposed handle is refused, however often its slot is used again', () => {
  const session = new addon.Session();
  const stale = write(session, 1);
  session.dispose(stale);
  for (let round = 0; round < 200_000; round++) {
    const handle = write(session, 2);
    if (handle === stale) assert.fail(`the handle came back after ${round} uses`);
    session.dispose(handle);
  }
  write(session, 3);
  assertRefused(session, stale);
});

test('a forged handle is refused', () => {
  const session = new addon.Session();
  const real = write(session, 1);
  for (const forged of [0, 1, -1, 0.5, real + 1, real - 1, -real, real + 2 ** 53, Number.NaN, 1 / 0]) {
    assertRefused(session, forged);
  }
  assert.equal(read(session, real), 1);
});

test("another worker's handle is refused", async () => {
  const session = new addon.Session();
  write(session, 1);
  const source = `
    const { parentPort, workerData } = require('node:worker_threads');
    const session = new (require(workerData.file).addon.Session)();
    parentPort.postMessage(session.write(workerData.dtype, 1, Float32Array.of(2)));`;
  const workerData = { file: require.resolve('../../dist/native'), dtype: dtypeNumber('float32') };
  const [foreign] = await once(new Worker(source, { eval: true, workerData }), 'message');
  assertRefused(session, foreign);
});

engineTest('a use after dispose is a coded error, and the next op works', async () => {
  const x = stored(1);
  x.dispose();
  x.dispose();
  const uses = [
    () => tf.neg(x),
    () => tf.add(1, x),
    () => tf.reshape(x, [2, -1]),
    () => tf.concat([x, x]),
    () => tf.clone(x),
  ];
  for (const use of uses) assert.throws(use, INVALID, `${use}`);
  // TF.js refuses these itself.
  assert.throws(() => x.dataSync(), /disposed/);
  await assert.rejects(x.data(), /disposed/);
  assertAll(stored(2).neg().dataSync(), -2);
});

engineTest('a shape mismatch names the real shapes, and the next op works', () => {
  const [a, b] = [stored(1, [2, 3]), stored(1, [4, 5])];
  for (const use of [
    () => tf.add(a, b),
    () => tf.matMul(a, b),
    () => tf.concat([a, b]),
    () => tf.less(a, b),
  ]) {
    assert.throws(use, { message: /2, ?3.*4, ?5/ }, `${use}`);
  }
  for (const use of [() => tf.add(a, b), () => tf.matMul(a, b), () => tf.concat([a, b])]) {
    assert.throws(use, { code: 'ERR_TENON_SHAPE' }, `${use}`);
  }
  assertAll(tf.matMul(a, a, true).dataSync(), 2);
});

engineTest('data is copied in and out', async () => {
  const source = new Float32Array(SIZE).fill(1);
  const x = tf.tensor(source);
  source.fill(2);
  x.dataSync().fill(3);
  (await x.data()).fill(4);
  const kept = x.dataSync();
  x.dispose();
  stored(5);
  assertAll(kept, 1);
  // Only memory that V8 owns can be transferred.
  structuredClone(kept, { transfer: [kept.buffer] });
  assert.equal(kept.length, 0);
});

engineTest('dispose releases at once, or when the op or read that needs the buffer ends', async () => {
  const held = () => [stats().handles, stats().liveBytes];
  stored(1).dispose();
  assert.deepEqual(held(), [0, 0]);

  const sum = tf.tidy(() => stored(1).sum());
  assert.deepEqual(held(), [1, BYTES]);
  flush();
  assert.deepEqual(held(), [1, 4]);
  sum.dispose();

  const x = tf.tidy(() => stored(2).neg());
  const reading = x.data();
  x.dispose();
  assert.deepEqual(held(), [0, BYTES]);
  assertAll(await reading, -2);
  assert.deepEqual(held(), [0, 0]);
});

engineTest('dispose cancels the ops that nothing can observe', () => {
  const fused = watchFusion();
  const result = tf.tidy(() =>
    stored(1, [128, 128])
      .neg()
      .matMul(stored(1, [128, 128]))
      .softmax(),
  );
  assert(stats().queuedOps >= 3);
  result.dispose();
  assert.deepEqual([stats().queuedOps, stats().liveBytes, fused().passes], [0, 0, 0]);
});

engineTest('packed weights are made once, and go with their storage', () => {
  const [x, weights] = [stored(1, [1, 32, 32, 16]), stored(1, [3, 3, 16, 32])];
  const plain = stats().liveBytes;
  const liveAfterUse = () => {
    tf.tidy(() => assertAll(tf.conv2d(x, weights, 2, 'valid').dataSync(), 144));
    return stats().liveBytes;
  };
  const packed = liveAfterUse();
  assert(packed >= plain + 4 * weights.size);
  assert.equal(liveAfterUse(), packed);
  weights.dispose();
  assert.equal(stats().liveBytes, 4 * x.size);
});

engineTest('packed weights are not mixed up between shapes, transpositions and SIMD levels', () => {
  const values = Float32Array.from({ length: 96 * 96 }, (_, index) => index % 251);
  const weights = tf.tensor(values, [96, 96]);
  const transposed = values.map((_, index) => values[(index % 96) * 96 + Math.floor(index / 96)]);
  for (const simd of tf.tenon.info().availableSimd) {
    configure({ simd });
    assert.deepEqual(tf.matMul(tf.eye(96), weights).dataSync(), values);
    assert.deepEqual(tf.matMul(tf.eye(96), weights, false, true).dataSync(), transposed);
    assert.deepEqual(tf.matMul(tf.eye(48), weights.reshape([48, 192])).dataSync(), values);
  }
});

engineTest('a buffer that is reused in place loses its packed weights', () => {
  const [x, weights] = [stored(1, [96, 96]), stored(1, [96, 96])];
  assertAll(x.matMul(weights).dataSync(), 96);
  const fused = watchFusion();
  const negated = weights.neg();
  weights.dispose();
  assert.equal(fused().reusedBuffers, 1);
  assertAll(x.matMul(negated).dataSync(), -96);
});

engineTest('released buffers are reused, from a bounded pool', () => {
  stored(1, [100_000]).dispose();
  const pooled = stats().pooledBytes;
  stored(1, [100_000]);
  assert(stats().pooledBytes <= pooled - 400_000);
  const large = Array.from({ length: 5 }, () => tf.fill([16 << 20], 1));
  flush();
  tf.dispose(large);
  assert(stats().pooledBytes >= 64 << 20 && stats().pooledBytes <= 256 << 20);
});

engineTest('storage is typed, and shared by reshape, clone and a cast that changes nothing', () => {
  const x = stored(1);
  const views = [x.reshape([2, -1]), x.clone(), x.toFloat(), x.expandDims()];
  x.dispose();
  flush();
  assert.deepEqual([stats().handles, stats().liveBytes], [1, BYTES]);
  for (const view of views) assertAll(view.dataSync(), 1);
  tf.tensor(new Uint8Array(SIZE), [SIZE], 'bool');
  assert.equal(stats().liveBytes, BYTES + SIZE);
});

engineTest('a size that overflows is an error', () => {
  for (const shape of [[2 ** 31], [2 ** 30, 2 ** 30, 2 ** 30]]) {
    assert.throws(() => tf.fill(shape, 1), { code: /^ERR_TENON_(OUT_OF_MEMORY|INVALID_ARGUMENT)$/ });
  }
});

test('a frame holds lists of any length, wherever they start', () => {
  for (let before = 240; before < 260; before++) {
    for (const length of [0, 5, 3000]) {
      const [first, second] = [before, length].map((length) => Array.from({ length }, (_, at) => at / 2));
      const frame = new Frame();
      frame.write([first, [1, true, Float32Array.from(second), 2], 3]);
      const expected = [before, ...first, 4, 1, 1, length, ...second, 2, 3];
      assert.deepEqual([...frame.numbers.subarray(0, frame.length)], expected);
    }
  }
});
