// Comparisons between decoded tensors and the pixels that they should hold.

const assert = require('node:assert/strict');

/** Reads an int32 tensor, and disposes it. */
function take(tensor) {
  assert.equal(tensor.dtype, 'int32');
  const image = { shape: tensor.shape, data: tensor.dataSync() };
  tensor.dispose();
  return image;
}

/** What sharp (libjpeg, libpng, libwebp and libtiff) decodes. */
async function reference(pipeline) {
  const { data, info } = await pipeline.raw().toBuffer({ resolveWithObject: true });
  return { shape: [info.height, info.width, info.channels], data };
}

function assertPixels(tensor, { shape, data }, message) {
  const actual = take(tensor);
  assert.deepEqual(actual.shape, shape, message);
  assert.deepEqual([...actual.data], [...data].flat(3), message);
}

function meanDifference(first, second) {
  assert.deepEqual(first.shape, second.shape);
  return (
    first.data.reduce((sum, level, at) => sum + Math.abs(level - second.data[at]), 0) / first.data.length
  );
}

function assertNear(tensor, expected, levels, message = 'the image') {
  const mean = meanDifference(take(tensor), expected);
  assert.ok(mean <= levels, `${message} is off by ${mean} levels on average`);
}

const coded = (kind, message = /./) => ({ code: `ERR_TENON_${kind}`, message });

module.exports = { assertNear, assertPixels, coded, meanDifference, reference, take };
