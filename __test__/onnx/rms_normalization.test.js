// The RMSNormalization op, against the standard's formula.

const { test } = require('node:test');
const { at, sum, tabulate } = require('../support/naive_tensors');
const { assertNodeGives, randomFloats, sizeOf } = require('../support/onnx_models');

function reference({ x, scale }, { axis = -1, epsilon = 1e-5 }) {
  const length = sizeOf(x.dims.slice(axis));
  return tabulate(x.dims, (...place) => {
    const offset = place.reduce((total, index, each) => total * x.dims[each] + index, 0);
    const start = offset - (offset % length);
    const meanSquare = sum(length, (index) => x.data[start + index] ** 2) / length;
    return (at(x, ...place) / Math.sqrt(meanSquare + epsilon)) * at(scale, ...place);
  });
}

const CASES = {
  'the last axis': {},
  'the last two axes': { attributes: { axis: -2 }, scaleDims: [3, 5] },
  'an axis counted from the front': { attributes: { axis: 1 }, scaleDims: [3, 5] },
  'all axes': { attributes: { axis: 0 }, scaleDims: [2, 3, 5] },
  'a scale that broadcasts': { attributes: { axis: 1 }, scaleDims: [3, 1] },
  'a large epsilon': { attributes: { epsilon: 0.5 } },
  'values so small that the default epsilon counts': { largest: 0.003 },
  zeros: { largest: 0 },
  'rows longer than any vector': { dims: [3, 389], scaleDims: [389] },
  'rows of one element': { dims: [4, 1], scaleDims: [1] },
};

for (const [name, { dims = [2, 3, 5], scaleDims = [5], largest = 3, attributes = {} }] of Object.entries(
  CASES,
)) {
  test(`RMSNormalization with ${name}`, async (t) => {
    // The mean is far from 0, so that subtracting it would show.
    const x = randomFloats(dims, { low: -largest / 3, high: largest });
    const inputs = { x, scale: randomFloats(scaleDims, { seed: 1, low: -2, high: 2 }) };
    const y = reference(inputs, attributes);
    await assertNodeGives(t, { op: 'RMSNormalization', opset: 23, inputs, attributes }, { y });
  });
}
