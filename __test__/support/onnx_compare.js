const assert = require('node:assert/strict');
const { bytesOf } = require('./onnx_proto');

function fromHalf(bits) {
  const [exponent, fraction] = [(bits >> 10) & 31, (bits & 1023) / 1024];
  const finite = exponent === 0 ? fraction * 2 ** -14 : (1 + fraction) * 2 ** (exponent - 15);
  return (bits >> 15 ? -1 : 1) * (exponent < 31 ? finite : fraction ? Number.NaN : Number.POSITIVE_INFINITY);
}

function valuesOf({ type, data }) {
  if (type !== 'float16') return data;
  return Array.from(new Uint16Array(data.buffer, data.byteOffset, data.length), fromHalf);
}

/** Says how two ONNX tensors differ, if they do. Only floats get the tolerance. */
function difference(actual, expected, { absolute, relative }) {
  const describe = ({ type, dims, data }) => `${type}[${dims}] of ${data.length}`;
  if (describe(actual) !== describe(expected)) return `${describe(actual)}, against ${describe(expected)}`;
  const [found, wanted] = [valuesOf(actual), valuesOf(expected)];
  const isClose = (a, b) =>
    Number.isFinite(b) ? Math.abs(a - b) <= absolute + relative * Math.abs(b) : Object.is(a, b);
  const agrees = expected.type.startsWith('float') ? isClose : (a, b) => a === b;
  const index = wanted.findIndex((value, at) => !agrees(found[at], value));
  return index < 0 ? undefined : `element ${index} is ${found[index]}, against ${wanted[index]}`;
}

/** Asserts that two results of `run` agree; by default, as closely as small float32 models should. */
function assertOutputs(actual, expected, tolerance = { absolute: 1e-4, relative: 1e-4 }) {
  assert.deepEqual(Object.keys(actual).sort(), Object.keys(expected).sort());
  for (const name of Object.keys(expected)) {
    const found = difference(actual[name], expected[name], tolerance);
    assert(!found, `${name}: ${found}`);
  }
}

function assertSameBits(actual, expected) {
  const bits = ({ type, dims, data }) => ({
    type,
    dims: [...dims],
    data: type === 'string' ? data : bytesOf(data).toString('hex'),
  });
  assert.deepEqual(bits(actual), bits(expected));
}

module.exports = { assertOutputs, assertSameBits, difference };
