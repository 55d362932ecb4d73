// tfjs-node drops the fraction of a size, offset or axis. So each call gives what it gives for the whole numbers.

const assert = require('node:assert/strict');
const { test } = require('node:test');
const tf = require('../..');

const waves = (...shape) => tf.range(0, tf.util.sizeFromShape(shape)).reshape(shape).sin();
const ints = (values) => tf.tensor(values, undefined, 'int32');
const [row, grid, image, clip] = [waves(9), waves(4, 5), waves(1, 7, 8, 2), waves(1, 5, 5, 5, 1)];
const boxes = tf.range(0, 12).reshape([3, 4]);
const scores = [0.9, 0.8, 0.7];

/** `n` marks the numbers that get a fraction. */
const CALLS = [
  (n) => tf.image.resizeBilinear(image, [n(3), n(4)], true),
  (n) => tf.image.resizeNearestNeighbor(image, [n(3), n(9)]),
  (n) => tf.image.cropAndResize(image, [[0, 0, 1, 1]], [0], [n(3), n(2)]),
  (n) => tf.image.nonMaxSuppression(boxes, scores, n(2)),
  (n) => tf.image.nonMaxSuppressionWithScore(boxes, scores, n(1)).selectedIndices,
  (n) => tf.image.nonMaxSuppressionPadded(boxes, scores, n(4), 0.5, 0, true).selectedIndices,
  (n) => tf.slice(grid, [n(1), n(1)], [n(3), n(2)]),
  (n) => tf.stridedSlice(grid, [n(0), n(1)], [n(3), n(4)], [1, 1]),
  (n) => tf.stridedSlice(row, [n(7)], [n(1)], [n(-2)]),
  (n) => tf.stridedSlice(row, [n(-3)], [9], [1]),
  (n) =>
    tf.pad(grid, [
      [n(0), n(1)],
      [n(2), 0],
    ]),
  (n) =>
    tf.mirrorPad(
      grid,
      [
        [n(0), n(1)],
        [n(2), 0],
      ],
      'reflect',
    ),
  (n) => tf.tile(grid, [n(1), n(2)]),
  (n) => tf.reshape(grid, [n(2), -1]),
  (n) => tf.topk(grid, n(2)).values,
  (n) => tf.maxPool(image, [n(2), n(3)], [n(1), n(2)], 'same'),
  (n) => tf.avgPool(image, n(2), n(2), 'valid'),
  (n) => tf.avgPool3d(clip, n(2), n(2), 'same'),
  (n) => tf.conv2d(image, waves(2, 2, 2, 1), n(2), 'same'),
  (n) => tf.conv2d(image, waves(3, 3, 2, 1), 1, 'same', 'NHWC', n(2)),
  (n) => tf.depthwiseConv2d(image, waves(2, 2, 2, 1), n(2), 'same'),
  (n) => tf.oneHot(ints([0, 2]), n(3)),
  (n) => tf.bincount(ints([0, 2, 3]), [], n(3)),
  (n) => tf.argMax(grid, n(0)),
  (n) => tf.cumsum(grid, n(1)),
  (n) => tf.concat([grid, grid], n(0)),
  (n) => tf.linspace(0, 1, n(3)),
  (n) => tf.range(n(0), n(4), n(1), 'int32'),
  (n) =>
    tf.grad((x) =>
      tf
        .pad(x, [
          [n(1), 0],
          [0, 0],
        ])
        .square()
        .sum(),
    )(grid),
];

const answer = (call, n) => tf.tidy(() => [call(n).shape, call(n).dataSync()]);

for (const call of CALLS) {
  test(String(call).replace(/\s+/g, ' '), () => {
    for (const fraction of [0.25, 0.75]) {
      const withFraction = (number) => number + (number < 0 ? -fraction : fraction);
      assert.deepEqual(answer(call, withFraction), answer(call, Number));
    }
  });
}

test('an offset of NaN is 0', () => {
  assert.deepEqual(tf.slice([1, 2, 3], [Number.NaN], [2]).arraySync(), [1, 2]);
});

test('a value to fill or pad with is stored as a scalar of the dtype would be', () => {
  const values = [Number.NEGATIVE_INFINITY, Number.NaN, 2 ** 31, 2 ** 32 + 5, -1.7, 0.4];
  const stored = { int32: [0, 0, -(2 ** 31), 5, -1, 0], bool: [1, 1, 1, 1, 1, 0] };
  for (const [dtype, expected] of Object.entries(stored)) {
    const filled = values.map((value) => tf.fill([1], value, dtype).dataSync()[0]);
    const padded = values.map((value) => tf.pad(tf.ones([1], dtype), [[1, 0]], value).dataSync()[0]);
    assert.deepEqual({ filled, padded }, { filled: expected, padded: expected });
  }
});
