// Fast paths may change rounding, but no more than that.

const assert = require('node:assert/strict');
const { describe, test } = require('node:test');
const tf = require('../..');
const { resultOf } = require('../support/run_node');

describe('long sums do not drift', () => {
  const [SIDE, TERM] = [2048, Math.fround(0.1)];
  const COUNT = SIDE * SIDE;
  const terms = (...shape) => tf.fill(shape, TERM);
  const ids = () => tf.zeros([COUNT], 'int32');
  const gradient = (f, shape) => tf.grad(f)(tf.ones(shape));

  for (const [name, sum] of Object.entries({
    sum: () => terms(COUNT).sum(),
    'sum down columns': () => terms(COUNT, 3).sum(0),
    mean: () => terms(COUNT, 2).mean(0).mul(COUNT),
    dot: () => tf.dot(terms(COUNT), tf.ones([COUNT])),
    'a narrow product': () => tf.matMul(terms(2, COUNT), tf.ones([COUNT, 2])),
    'a wide product': () => tf.matMul(terms(7, COUNT / 4), tf.ones([COUNT / 4, 20])).mul(4),
    'a transposed product': () => tf.matMul(terms(COUNT, 2), tf.ones([3, COUNT]), true, true),
    'a batch of products': () => tf.matMul(terms(2, 1, COUNT), tf.ones([2, COUNT, 1])),
    einsum: () => tf.einsum('i,i->', terms(COUNT), tf.ones([COUNT])),
    convolution: () => tf.conv2d(terms(1, SIDE, SIDE, 1), tf.ones([SIDE, SIDE, 1, 2]), 1, 'valid'),
    'depthwise convolution': () =>
      tf.depthwiseConv2d(terms(1, SIDE, SIDE, 2), tf.ones([SIDE, SIDE, 2, 1]), 1, 'valid'),
    'average pooling': () => tf.avgPool(terms(1, SIDE, SIDE, 2), SIDE, 1, 'valid').mul(COUNT),
    "a filter's gradient": () =>
      gradient((w) => tf.conv2d(terms(1, SIDE, SIDE, 1), w, 1, 'valid').sum(), [1, 1, 1, 2]),
    "a depthwise filter's gradient": () =>
      gradient((w) => tf.depthwiseConv2d(terms(1, SIDE, SIDE, 2), w, 1, 'valid').sum(), [1, 1, 2, 1]),
    cumsum: () =>
      terms(COUNT)
        .cumsum()
        .slice(COUNT - 1),
    'a segment': () => tf.unsortedSegmentSum(terms(COUNT), ids(), 1),
    scatter: () => tf.scatterND(ids().reshape([COUNT, 1]), terms(COUNT), [1]),
    bincount: () => tf.bincount(ids(), terms(COUNT), 1),
  })) {
    test(name, () => {
      for (const value of tf.tidy(() => sum().dataSync()))
        assert(Math.abs(value / (COUNT * TERM) - 1) < 1e-3, `${value}, against ${COUNT * TERM}`);
    });
  }
});

test('a narrow product takes little more memory than its operands', () => {
  for (const [rows, columns] of [
    [1, 1],
    [2, 3],
    [5, 1],
    [1, 5],
  ]) {
    const share = resultOf(
      (tf, rows, columns) => {
        tf.matMul(tf.ones([rows, 1e6]), tf.ones([1e6, columns])).dataSync();
        return tf.tenon.stats().peakBytes / (4e6 * (rows + columns));
      },
      { args: [rows, columns] },
    );
    // The operands, a copy in another order, and a quarter for padding.
    assert(share <= 2.25, `${rows} by ${columns} took ${share} times its operands`);
  }
});

describe('an outlier changes no output outside its window', () => {
  const [SIDE, DEPTH] = [30, 64];
  const values = tf.tidy(() => tf.randomUniform([SIDE * SIDE * DEPTH], 0, 1, 'float32', 2).dataSync());

  for (const [height, width] of [
    [3, 3],
    [5, 5],
    [1, 7],
    [7, 1],
    [1, 3],
    [3, 1],
  ]) {
    test(`of ${height} by ${width}`, () => {
      const filter = tf.randomNormal([height, width, DEPTH, DEPTH], 0, 0.05, 'float32', 1);
      const run = (x) =>
        tf.tidy(() => tf.conv2d(tf.tensor(x, [1, SIDE, SIDE, DEPTH]), filter, 1, 'same').dataSync());
      const clean = run(values);
      for (const outlier of [-1e30, 3e38, 1e7, -9999, Number.NaN, Number.POSITIVE_INFINITY]) {
        for (const [y, x] of [
          [0, 0],
          [13, 14],
          [16, 29],
        ]) {
          const marked = run(values.with((y * SIDE + x) * DEPTH + 5, outlier));
          for (let at = 0; at < clean.length; at++) {
            const pixel = Math.floor(at / DEPTH);
            const [dy, dx] = [
              y - Math.floor(pixel / SIDE) + (height >> 1),
              x - (pixel % SIDE) + (width >> 1),
            ];
            const isInside = dy >= 0 && dy < height && dx >= 0 && dx < width;
            const isRight = isInside
              ? Number.isFinite(marked[at]) === Number.isFinite(outlier)
              : Math.abs(marked[at] - clean[at]) < 1e-3;
            if (!isRight)
              assert.fail(`${outlier} at ${y}, ${x} makes ${marked[at]} of ${clean[at]} in pixel ${pixel}`);
          }
        }
      }
      filter.dispose();
    });
  }

  for (const [size, dilation] of [
    [7, 1],
    [11, 1],
    [7, 3],
    [11, 5],
  ]) {
    test(`of ${size} along a line, dilated by ${dilation}`, async () => {
      const filter = tf.randomNormal([size, DEPTH, DEPTH], 0, 0.05, 'float32', 1);
      const convolve = (x) =>
        tf.conv1d(tf.tensor(x, [1, SIDE * SIDE, DEPTH]), filter, 1, 'same', 'NWC', dilation);
      const run = (x) => tf.tidy(() => convolve(x).dataSync());
      const { result: clean, steps } = await tf.tenon.profile(() => run(values));
      assert.ok(steps.some(({ kernel }) => kernel === 'TransformedConv'));
      for (const outlier of [-1e30, 1e7, -9999, Number.NaN]) {
        for (const place of [0, 452, 899]) {
          const marked = run(values.with(place * DEPTH + 5, outlier));
          const wrong = marked.findIndex((value, at) => {
            const tap = (place - Math.floor(at / DEPTH)) / dilation + (size >> 1);
            const isInside = Number.isInteger(tap) && tap >= 0 && tap < size;
            if (isInside) return Number.isFinite(value) !== Number.isFinite(outlier);
            return !(Math.abs(value - clean[at]) < 1e-3);
          });
          assert.equal(wrong, -1, `${outlier} at ${place}`);
        }
      }
      filter.dispose();
    });
  }
});
