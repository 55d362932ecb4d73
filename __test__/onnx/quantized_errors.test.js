// Scales, zero points and blocks that do not fit.

const assert = require('node:assert/strict');
const { test } = require('node:test');
const { floats, ints, model, node, open, randomFloats, scalar, tensor } = require('../support/onnx_models');
const { dequantized, randomIntegers, scaling } = require('../support/onnx_quantized');

const [SHAPE, DTYPE, MODEL] = ['SHAPE', 'DTYPE', 'MODEL'].map((code) => `ERR_TENON_${code}`);
const bytes = (...dims) => randomIntegers('uint8', dims);
const ONE = scaling('uint8', 0.1, 0);
const [FLOATS, BYTES, IMAGE] = [randomFloats([2, 32]), bytes(2, 32), bytes(1, 2, 4, 4)];

const conv = (...rest) => node('QLinearConv', ['x', ...ONE, bytes(3, 2, 1, 1), ...rest], 'bad');
const nBits = (inputs, attributes) =>
  node('com.microsoft.MatMulNBits', ['x', ...inputs], 'bad', { K: 32, N: 3, block_size: 16, ...attributes });
const GOOD_BLOCKS = [bytes(3, 2, 8), randomFloats([6])];

/** The code, what the message says, the input, and the nodes. */
const CASES = [
  [SHAPE, /scales of shape \[3\]/, BYTES, dequantized('bad', 'x', [floats(1, 2, 3)])],
  [SHAPE, /scales of shape \[3\]/, bytes(2, 1), dequantized('bad', 'x', [floats(1, 2, 3)])],
  [SHAPE, /1 scales, and 2 zero/, BYTES, dequantized('bad', 'x', [floats(1), bytes(2)], { axis: 0 })],
  [DTYPE, /int8 zero points/, BYTES, dequantized('bad', 'x', scaling('int8', 1, 0))],
  [DTYPE, /scales cannot be int64/, BYTES, dequantized('bad', 'x', [ints(1)])],
  [SHAPE, /blocks of 8/, BYTES, dequantized('bad', 'x', [randomFloats([2, 3])], { block_size: 8 })],
  [
    SHAPE,
    /blocks of 8/,
    FLOATS,
    node('QuantizeLinear', ['x', randomFloats([1, 4])], 'bad', { block_size: 8 }),
  ],
  [SHAPE, /zero points/, BYTES, node('MatMulInteger', ['x', bytes(32, 3), '', bytes(2)], 'bad')],
  [SHAPE, /zero points/, IMAGE, node('ConvInteger', ['x', bytes(3, 2, 1, 1), bytes(2)], 'bad')],
  [SHAPE, /scales of shape \[2\]/, IMAGE, conv(floats(1, 2), bytes(), ...ONE)],
  [SHAPE, /one scale/, IMAGE, conv(...ONE, floats(1, 2, 3), bytes())],
  [SHAPE, /bias/, IMAGE, conv(...ONE, ...ONE, tensor('int32', [1]))],
  [
    SHAPE,
    /one scale/,
    BYTES,
    node('com.microsoft.QLinearAdd', ['x', ...ONE, 'x', floats(1, 2), '', ...ONE], 'bad'),
  ],
  [SHAPE, /weights have shape/, FLOATS, nBits([bytes(3, 2, 7), randomFloats([6])])],
  [SHAPE, /scales have shape/, FLOATS, nBits([bytes(3, 2, 8), randomFloats([5])])],
  [SHAPE, /zero points have shape/, FLOATS, nBits([...GOOD_BLOCKS, bytes(3, 2)])],
  [SHAPE, /depth 32/, randomFloats([2, 31]), nBits(GOOD_BLOCKS)],
  [MODEL, /block_size/, FLOATS, nBits(GOOD_BLOCKS, { block_size: 24 })],
  [MODEL, /block_size/, FLOATS, nBits(GOOD_BLOCKS, { block_size: 0 })],
  [MODEL, /bits/, FLOATS, nBits(GOOD_BLOCKS, { bits: 0 })],
  [
    SHAPE,
    /scales have shape/,
    ints(0),
    node('com.microsoft.GatherBlockQuantized', [bytes(3, 16), 'x', floats(1)], 'bad', { block_size: 16 }),
  ],
  [
    SHAPE,
    /scales of shape \[2\]/,
    BYTES,
    dequantized('a', 'x', [scalar('float32', 1)]),
    dequantized('bad', bytes(32, 3), [floats(1, 2)]),
    node('MatMul', ['a', 'bad'], 'product'),
  ],
];

for (const [number, [code, message, x, ...nodes]] of CASES.entries()) {
  test(`case ${number}: ${nodes.at(-1).op} fails with ${message}, and names the node`, async (t) => {
    const last = node('Cast', nodes.at(-1).outputs, 'y', { to: 1 });
    const session = await open(t, model([...nodes, last], { inputs: { x }, opset: 21 }));
    await assert.rejects(session.run({ x }), { code, message });
    await assert.rejects(session.run({ x }), { message: /node 'bad_node'/ });
  });
}
