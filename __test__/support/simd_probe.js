// One small problem for each family of vector kernels, with sizes that leave ragged ends.

const assert = require('node:assert/strict');

/** Stands alone, so that it can run in another process. */
function probe(tf) {
  const values = (...shape) => {
    const length = shape.reduce((size, side) => size * side);
    return tf.tensor(
      Float32Array.from({ length }, (_, index) => ((index * 7919) % 211) / 105 - 1),
      shape,
    );
  };
  return tf.tidy(() => {
    const image = values(1, 17, 19, 35);
    const matrix = values(23, 37);
    const results = {
      matMul: tf.matMul(matrix, values(37, 41)),
      conv: tf
        .conv2d(image, values(3, 3, 35, 33), 1, 'same')
        .add(values(33))
        .relu(),
      stridedConv: tf.conv2d(image, values(2, 2, 35, 7), 2, 'valid'),
      depthwise: tf.depthwiseConv2d(image, values(3, 3, 35, 1), 2, 'same'),
      maxPool: tf.maxPool(image, 3, 2, 'same'),
      avgPool: tf.avgPool(image, 3, 2, 'same'),
      resize: tf.image.resizeBilinear(image, [7, 9]),
      math: matrix.exp().log().tanh().sigmoid().sqrt(),
      softmax: tf.softmax(matrix),
      sum: image.sum([1, 2]),
      transpose: matrix.transpose(),
    };
    return Object.fromEntries(Object.entries(results).map(([name, x]) => [name, Array.from(x.dataSync())]));
  });
}

/** Compares with TF.js's JavaScript backend, relative to each result's largest value. */
async function assertAgreesWithJavaScript(tf, results) {
  await tf.setBackend('cpu');
  const reference = probe(tf);
  await tf.setBackend('tensorflow');
  for (const [name, expected] of Object.entries(reference)) {
    const tolerance = 1e-5 * Math.max(...expected.map(Math.abs));
    const error = Math.max(
      ...expected.map((value, index) => Math.abs(value - (results[name][index] ?? NaN))),
    );
    assert.ok(error <= tolerance, `${name} is off by ${error}, more than ${tolerance}`);
  }
}

module.exports = { assertAgreesWithJavaScript, probe };
