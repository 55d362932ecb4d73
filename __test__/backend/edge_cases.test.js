// Cases on which TF.js's specs are silent, and where tfjs-node and the CPU backend disagree or one of them fails.

const assert = require('node:assert/strict');
const { test } = require('node:test');
const tf = require('../..');

const ints = (values) => tf.tensor(values, undefined, 'int32');
const NAN = Number.NaN;
const BOXES = [
  [0, 0, 1, 1],
  [0, 0.1, 1, 1.1],
];
const z = () => tf.complex([[1, 2]], [[3, 4]]);

/** Each has the op, its dtype and its values. Complex values alternate between real and imaginary. */
const CASES = [
  [() => tf.mul(ints([2147483647]), ints([2147483647])), 'int32', [1]],
  [() => tf.floorDiv([7.5], [2]), 'float32', [3]],
  [() => tf.round(ints([1])), 'int32', [1]],
  [() => tf.pow([1], [NAN]), 'float32', [1]],
  [() => tf.argMax([NAN, 1, 3]), 'int32', [2]],
  [() => tf.max([]), 'float32', [-1 / 0]],
  [() => tf.mean([]), 'float32', [NAN]],
  [() => tf.acosh([-1e10, -100, -30, -1, 0.5, 1]), 'float32', [NAN, NAN, NAN, NAN, NAN, 0]],
  [() => tf.image.nonMaxSuppression(BOXES, [0.3, 0.2], 2, 0.5, 0.3), 'int32', []],
  [
    () => tf.image.nonMaxSuppressionWithScore(BOXES, [0.9, 0.8], 2, 0.5, 0, 0.5).selectedIndices,
    'int32',
    [0, 1],
  ],
  [
    () => tf.matMul(tf.tensor([1, 2], [2, 1, 1, 1]), tf.tensor([1, 2, 3], [1, 3, 1, 1])),
    'float32',
    [1, 2, 3, 2, 4, 6],
  ],
  [() => tf.isNaN(ints([1])), 'bool', [0]],
  [() => tf.sparseToDense(ints([2, 0]), [1, 2], [3]), 'float32', [2, 0, 1]],
  [() => tf.maxPool(ints([[[2 ** 24], [2 ** 24 + 1]]]), [1, 2], 1, 'valid'), 'int32', [2 ** 24 + 1]],
  [() => tf.prod(z()), 'complex64', [-10, 10]],
  [() => tf.cumprod(z(), 1), 'complex64', [1, 3, -10, 10]],
  [() => tf.reciprocal(tf.complex([0], [2])).add(tf.complex([0], [0])), 'complex64', [0, -0.5]],
  [() => tf.sign(tf.complex([0, 0], [0, -3])), 'complex64', [0, 0, 0, -1]],
  [() => tf.pow(tf.complex([1], [0]), z()), 'complex64', [1, 0, 1, 0]],
  [() => tf.squaredDifference(z(), tf.complex([0], [0])), 'complex64', [10, 0, 20, 0]],
  [() => tf.sum(z()), 'complex64', [3, 7]],
  [() => tf.mean(z()), 'complex64', [1.5, 3.5]],
  [() => tf.cumsum(z(), 1), 'complex64', [1, 3, 3, 7]],
  [() => tf.matMul(z(), z(), false, true), 'complex64', [-20, 22]],
  [() => tf.equal(z(), tf.complex([1, 2], [3, 5])), 'bool', [1, 0]],
  [() => tf.notEqual(z(), tf.complex([1, 2], [3, 5])), 'bool', [0, 1]],
];

for (const [run, dtype, values] of CASES) {
  test(`${run}`.slice('() => '.length).replace(/\s+/g, ' '), () => {
    const result = tf.tidy(run);
    const actual = [result.dtype, Array.from(result.dataSync())];
    result.dispose();
    assert.deepEqual(actual, [dtype, values]);
    assert.equal(tf.tenon.stats().handles, 0);
  });
}
