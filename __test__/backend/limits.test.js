const assert = require('node:assert/strict');
const os = require('node:os');
const { test } = require('node:test');
const tf = require('@tensorflow/tfjs-node');
const { resultOf } = require('../support/run_node');

const OUT_OF_MEMORY = 'ERR_TENON_OUT_OF_MEMORY';

/** Asks many ops for about `side`² elements. Gives each one's error, then whether the engine is as before. */
function askForTooMuch(tf, side) {
  const [pixel, one] = [tf.ones([1, 1, 1, 1]), tf.ones([1, 1])];
  const [row, column, indices] = [tf.ones([1, side]), tf.ones([side, 1]), tf.zeros([side], 'int32')];
  const square = [side, side];
  const padding = [0, side];
  const requests = {
    fill: () => tf.fill(square, 1),
    tile: () => tf.tile(one, square),
    pad: () => tf.pad(one, [padding, padding]),
    resizeBilinear: () => tf.image.resizeBilinear(pixel, square),
    resizeNearestNeighbor: () => tf.image.resizeNearestNeighbor(pixel, square),
    cropAndResize: () => tf.image.cropAndResize(pixel, [[0, 0, 1, 1]], [0], square),
    broadcastTo: () => tf.broadcastTo(one, square),
    add: () => tf.add(row, column),
    matMul: () => tf.matMul(column, row),
    gather: () => tf.gather(row, indices),
    oneHot: () => tf.oneHot(indices, side),
    scatterND: () => tf.scatterND([[0, 0]], [1], square),
    range: () => tf.range(0, side * side),
    linspace: () => tf.linspace(0, 1, side * side),
  };
  const before = tf.tenon.stats().handles;
  const errors = Object.entries(requests).map(([name, request]) => {
    try {
      tf.tidy(() => request().max().arraySync());
      return { name };
    } catch ({ code, message }) {
      return { name, code, message };
    }
  });
  return { errors, leaked: tf.tenon.stats().handles - before, sum: row.sum().arraySync() };
}

function assertAllRefused(side, reason, options) {
  const { errors, leaked, sum } = resultOf(askForTooMuch, { args: [side], ...options });
  const isRefusal = ({ code, message }) => code === OUT_OF_MEMORY && reason.test(message);
  assert.deepEqual(
    errors.filter((error) => !isRefusal(error)),
    [],
  );
  assert.deepEqual([leaked, sum], [0, side]);
}

test('more elements than a tensor can have are refused', () => {
  assertAllRefused(2_000_000, /above the limit of 2147483647/);
});

test('TENON_MEMORY_LIMIT refuses what the machine could give', () => {
  assertAllRefused(8000, /memory limit of 67108864; \d+ tensors are live/, {
    env: { TENON_MEMORY_LIMIT: '64MB' },
  });
});

const skip = process.platform !== 'linux' && 'only Linux holds a process to ulimit -d';
test('memory that the system refuses, under a cap of 1 GB, is an error too', { skip }, () => {
  const launcher = ['sh', '-c', 'ulimit -d 1000000 && exec "$@"', 'sh'];
  const env = { TENON_MEMORY_LIMIT: '1TB', TENON_THREADS: '2' };
  assertAllRefused(20_000, /the system refused \d+ bytes; \d+ tensors are live/, { launcher, env });
});

test("the default limit is four fifths of the container's memory, or else of the machine's", () => {
  const limitIn = (containerBytes) =>
    resultOf(
      (process, bytes) => {
        process.constrainedMemory = () => bytes;
        return require('@tensorflow/tfjs-node').tenon.configure().memoryLimit;
      },
      { module: 'node:process', args: [containerBytes], env: { TENON_MEMORY_LIMIT: '' } },
    );
  assert.equal(limitIn(500e6), 400e6);
  for (const unlimited of [0, 2 ** 64]) assert.equal(limitIn(unlimited), Math.floor(0.8 * os.totalmem()));
});

test('a missing dispose ends in an error at the call, which counts the tensors', (t) => {
  const { memoryLimit } = tf.tenon.configure();
  t.after(() => tf.tenon.configure({ memoryLimit }));
  tf.tenon.configure({ memoryLimit: 10_500_000 });
  const kept = [];
  const leak = () => {
    while (kept.length < 20) kept.push(tf.fill([250_000], 1));
  };
  assert.throws(leak, { code: OUT_OF_MEMORY, message: /10 tensors are live and hold 10000000 bytes/ });
  tf.dispose(kept);
  assert.equal(
    tf.tidy(() => tf.fill([2_000_000], 1).sum().arraySync()),
    2_000_000,
  );
});

test('rank is limited to 32, and an element count cannot overflow', () => {
  assert.equal(
    tf.tidy(() => tf.fill(Array(32).fill(1), 3).sum().arraySync()),
    3,
  );
  assert.throws(() => tf.fill(Array(33).fill(1), 3), { code: 'ERR_TENON_SHAPE', message: /rank 33/ });
  assert.throws(() => tf.fill(Array(4).fill(2 ** 16), 3), { code: OUT_OF_MEMORY });
});

test('an idle process gives the memory of disposed tensors back to the system', () => {
  const { before, during, after } = resultOf(async (tf) => {
    const filled = (length) => {
      const tensor = tf.fill([length], 1);
      tf.tenon.flush();
      return tensor;
    };
    const idle = async () => {
      while (tf.tenon.stats().pooledBytes > 0) await require('node:timers/promises').setTimeout(50);
      return process.memoryUsage.rss();
    };
    // Once it has freed a large block, glibc serves smaller ones from its heap, where the kept ones pin them.
    filled(4 << 20).dispose();
    const before = await idle();
    const pairs = Array.from({ length: 50 }, () => [filled(1 << 20), filled(1 << 14)]);
    const during = process.memoryUsage.rss();
    for (const [large] of pairs) large.dispose();
    return { before, during, after: await idle() };
  });
  assert.ok(after - before < (during - before) / 4, JSON.stringify({ before, during, after }));
});
