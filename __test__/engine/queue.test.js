// The rules of the queue. Nothing starts by itself until the event loop turns, so its length is exact until then.

const assert = require('node:assert/strict');
const { spawnSync } = require('node:child_process');
const { test } = require('node:test');
const tf = require('../..');
const {
  assertAll,
  BYTES,
  engineTest,
  eventually,
  SIZE,
  settlesWithoutTheEventLoop,
  stored,
  watchFusion,
} = require('../support/engine_checks');
const { ROOT, runProgram } = require('../support/run_node');

const { configure, stats } = tf.tenon;
const queued = () => stats().queuedOps;

engineTest('what shapes and dtypes can tell is thrown at the call, with nothing run', () => {
  const pending = stored(1, [1, 32, 32, 8]).neg();
  assert.throws(() => pending.add(stored(1, [7])), { code: /^ERR_TENON_/, message: /1, ?32, ?32, ?8.*7/ });
  const kernel = (name, inputs, attrs) => () => tf.engine().runKernel(name, inputs, attrs);
  assert.throws(kernel('Transpose', { x: pending }, { perm: [0, 1, 1, 3] }), { code: /^ERR_TENON_/ });
  assert.throws(kernel('Floor', { x: tf.complex([1], [2]) }), { code: 'ERR_TENON_DTYPE' });
  assert.equal(queued(), 1);
  assertAll(pending.dataSync(), -1);
});

engineTest('an op that can fail on its data throws at the call, and waits only for its own inputs', () => {
  const [x, other] = [stored(1), stored(2).neg()];
  assert.throws(() => tf.gather(x, stored(SIZE).toInt()), { code: 'ERR_TENON_OUT_OF_RANGE' });
  assert.equal(queued(), 1);
  assertAll(other.dataSync(), -2);
});

engineTest('an op whose shape depends on its data waits only for its own inputs', () => {
  stored(2).neg();
  assert.deepEqual(
    tf.tidy(() => tf.unique(stored(3).neg()).values.arraySync()),
    [-3],
  );
  assert.equal(queued(), 1);
});

engineTest('a tiny op runs at the call, unless its input is pending', () => {
  assert.deepEqual([stored(1, [4096]).neg().size, queued()], [4096, 0]);
  const tiny = stored(1).max();
  const waiting = queued();
  const result = tiny.neg();
  assert(waiting > 0);
  assert.equal(queued(), waiting + 1);
  assertAll(result.dataSync(), -1);
});

engineTest('a read runs what it depends on, and a read of a ready tensor runs nothing', async () => {
  const x = stored(3);
  const [first, second] = [x.neg(), x.square()];
  assertAll(x.dataSync(), 3);
  assert(await settlesWithoutTheEventLoop(x.data()));
  assert.equal(queued(), 2);
  assertAll(second.dataSync(), 9);
  assert.equal(queued(), 1);
  assertAll(first.dataSync(), -3);
});

engineTest('queued work starts when the event loop turns, and lets go of disposed inputs', async () => {
  const result = tf.tidy(() => stored(1, [4, SIZE]).sum(0));
  assert.equal(stats().liveBytes, 4 * BYTES);
  await eventually(() => queued() === 0);
  assert.equal(stats().liveBytes, BYTES);
  assertAll(result.dataSync(), 4);
});

/** Sleeps in place, so that the event loop does not turn. */
function assertStartsByItself(queuedSoFar) {
  const cell = new Int32Array(new SharedArrayBuffer(4));
  for (let tries = 0; queued() >= queuedSoFar; tries++) {
    assert(tries < 3000, 'the work never started');
    Atomics.wait(cell, 0, 0, 10);
  }
}

engineTest('many ops start in the background', () => {
  const x = stored(1);
  const results = Array.from({ length: 2100 }, () => x.neg());
  assertStartsByItself(results.length);
  assertAll(results[0].dataSync(), -1);
});

engineTest('disposed inputs count against a budget, which starts work and then bounds it', () => {
  const input = new Float32Array(1 << 20).fill(1);
  const submit = () => tf.tidy(() => tf.tensor(input).max());
  const results = Array.from({ length: 24 }, submit);
  assertStartsByItself(results.length);
  for (let count = 0; count < 200; count++) {
    results.push(submit());
    assert(stats().liveBytes < 400 << 20, `${stats().liveBytes} bytes are live`);
  }
  assertAll(tf.stack(results).dataSync(), 1);
});

engineTest(
  'data() of a pending tensor lets the event loop turn, and dataSync() takes its work over',
  async () => {
    const x = stored(2).square();
    const read = x.data();
    assertAll(x.dataSync(), 4);
    assertAll(await read, 4);
    const later = x.square().data();
    assert(!(await settlesWithoutTheEventLoop(later)));
    assertAll(await later, 16);
  },
);

engineTest('data() inside a scope resolves in a microtask', async () => {
  tf.engine().startScope();
  const read = stored(2).square().data();
  const settled = await settlesWithoutTheEventLoop(read);
  tf.engine().endScope();
  assert(settled);
  assertAll(await read, 4);
});

test("waiting reads leave libuv's threads to the file system", () => {
  const { stdout, stderr } = runProgram(async (tf) => {
    tf.tenon.configure({ threads: 1, asyncReads: true });
    const { stat } = require('node:fs/promises');
    const x = tf.ones([1024, 1024]);
    const slow = Array.from({ length: 40 }).reduce((product) => product.matMul(x), x);
    let finished = 0;
    for (let read = 0; read < 8; read++)
      slow
        .add(read)
        .data()
        .then(() => finished++);
    await new Promise(setImmediate);
    await stat('.');
    console.log(finished);
  });
  assert.deepEqual([stdout, stderr], ['0\n', '']);
});

engineTest('an intermediate is fused away only if nothing else can read its storage', () => {
  const x = stored(-3);
  let fused = watchFusion();
  tf.tidy(() => x.neg().square().add(x));
  assert.deepEqual([fused().passes, fused().chainedOps], [1, 2]);

  fused = watchFusion();
  const [view, result] = tf.tidy(() => {
    const middle = x.neg();
    return [middle.reshape([2, -1]), middle.square()];
  });
  assert.deepEqual([fused().passes, fused().reusedBuffers], [2, 0]);
  assertAll(view.dataSync(), 3);
  assertAll(result.dataSync(), 9);
});

engineTest('a pending data() keeps its tensor from being fused away or overwritten', async () => {
  const middle = stored(-3).neg();
  const [read, result] = [middle.data(), middle.square()];
  middle.dispose();
  assertAll(result.dataSync(), 9);
  assertAll(await read, 3);
});

engineTest('padding, a convolution and its elementwise ops are one pass', () => {
  const x = stored(1, [1, 32, 32, 8]);
  const fused = watchFusion();
  const padding = [0, 1, 1, 0].map((amount) => [amount, amount]);
  const result = tf.tidy(() =>
    tf
      .depthwiseConv2d(x.pad(padding), stored(1, [3, 3, 8, 1]), 1, 'valid')
      .sub(5)
      .relu(),
  );
  const { foldedPads, epilogueOps } = fused();
  assert.deepEqual({ foldedPads, epilogueOps }, { foldedPads: 1, epilogueOps: 2 });
  assert.deepEqual([...new Set(result.dataSync())], [0, 1, 4]);
});

engineTest('a convolution streams into a depthwise one, with the same bits, unless it is kept', () => {
  const random = (shape, seed) => tf.tensor(tf.randomNormal(shape, 0, 1, 'float32', seed).dataSync(), shape);
  const [x, widen, filter] = [
    [2, 61, 45, 8],
    [1, 1, 8, 48],
    [3, 3, 48, 1],
  ].map(random);
  const [streamed, kept] = [false, true].map((keeps) => {
    const fused = watchFusion();
    const [result] = tf.tidy(() => {
      const wide = tf.conv2d(x, widen, 1, 'same').relu6();
      return [tf.depthwiseConv2d(wide, filter, 2, 'same').relu6(), keeps && wide];
    });
    assert.equal(fused().streamedLayers, keeps ? 0 : 1);
    return result.dataSync();
  });
  assert.deepEqual(streamed, kept);
});

engineTest('near the memory limit the queue is run, and the error comes at the call', () => {
  configure({ memoryLimit: 3.5 * BYTES });
  const x = stored(2);
  const [first, second] = [x.neg(), x.square()];
  assert.equal(queued(), 2);
  assert.throws(() => x.abs(), { code: 'ERR_TENON_OUT_OF_MEMORY' });
  assert.deepEqual([queued(), stats().pooledBytes], [0, 0]);
  first.dispose();
  assertAll(second.neg().dataSync(), -4);
});

test('a failure in the queue reaches the outputs that depend on it, and no others', {
  skip: process.platform !== 'linux' && 'needs ulimit -v',
}, () => {
  const program = async (tf) => {
    tf.tenon.configure({ asyncReads: true });
    const fine = tf.ones([8192]).add(1);
    const dependent = tf.tidy(() =>
      tf
        .fill([2 ** 31 - 1], 1)
        .max()
        .neg(),
    );
    const codes = [await dependent.data().catch((error) => error.code)];
    try {
      dependent.dataSync();
    } catch (error) {
      codes.push(error.code);
    }
    console.log(...codes, fine.dataSync()[0], fine.square().dataSync()[0]);
  };
  // The system refuses the 8 GiB, which Tenon's own limit allows.
  const shell = [
    '-c',
    'ulimit -v 6000000 && exec "$0" -e "$1"',
    process.execPath,
    `(${program})(require('.'))`,
  ];
  const env = { ...process.env, TENON_MEMORY_LIMIT: '1T', TENON_DEFER: '1' };
  const { stdout, stderr } = spawnSync('sh', shell, { cwd: ROOT, encoding: 'utf8', env });
  assert.deepEqual([stdout, stderr], ['ERR_TENON_OUT_OF_MEMORY ERR_TENON_OUT_OF_MEMORY 2 4\n', '']);
});

engineTest('with deferral off, every op runs at its call', () => {
  const x = stored(2).neg();
  configure({ defer: false });
  assert.equal(queued(), 0);
  assert.deepEqual([x.square().size, queued(), stats().liveBytes], [SIZE, 0, 3 * BYTES]);
});

test('a million ops that are never read stay in bounded memory', () => {
  const { stdout, stderr } = runProgram((tf) => {
    const step = tf.ones([4097]);
    let [sum, mostQueued, rss] = [tf.zeros([4097]), 0, 0];
    for (let count = 1; count <= 1e6; count++) {
      const previous = sum;
      sum = tf.add(previous, step);
      previous.dispose();
      if (count % 101 === 0) mostQueued = Math.max(mostQueued, tf.tenon.stats().queuedOps);
      if (count === 1e5) rss = process.memoryUsage.rss();
    }
    const growth = process.memoryUsage.rss() - rss;
    console.log(JSON.stringify({ mostQueued, growth, sum: sum.dataSync()[4096], ...tf.tenon.stats() }));
  });
  assert.equal(stderr, '');
  const { mostQueued, growth, sum, peakBytes } = JSON.parse(stdout);
  assert.equal(sum, 1e6);
  assert(mostQueued <= 2 * 8192 && peakBytes < 1 << 20 && growth < 100 << 20, stdout);
});
