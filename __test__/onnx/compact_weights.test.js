// Weights of 4, 8 and 16 bits that meet float values. They give onnxruntime's answers, and stay small.

const assert = require('node:assert/strict');
const { test } = require('node:test');
const { tenon } = require('../../onnx');
const { assertOutputs } = require('../support/onnx_compare');
const {
  ints,
  model,
  node,
  onnxruntimeAnswer,
  open,
  randomFloats,
  scalar,
  tensor,
} = require('../support/onnx_models');
const { tensorProto } = require('../support/onnx_proto');
const { dequantized, nibbles, randomIntegers, scaling } = require('../support/onnx_quantized');

const AS_WRITTEN = { graphOptimizationLevel: 'disabled' };
const scales = (dims, high = 0.02) => randomFloats(dims, { low: -high, high });
/** Float16 between 1/64 and 1/16, as its bits. */
const halves = (dims) => randomIntegers('uint16', dims, { range: [0x2400, 0x2c00] }).data;

/** Runs on each of `inputs`. With `most`, the loaded weights take at most that many times the file's size. */
async function assertLikePeer(t, nodes, inputs, { most, absolute = 2e-4, ...options } = {}) {
  const bytes = model(nodes, { opset: 21, inputs: { x: { type: inputs[0].type } }, ...options });
  const before = tenon.stats().liveBytes;
  const session = await open(t, bytes);
  const sizes = [tenon.stats().liveBytes - before];
  for (const x of inputs) {
    const expected = await onnxruntimeAnswer(bytes, { x }, AS_WRITTEN);
    assertOutputs(await session.run({ x }), expected, { absolute, relative: 1e-4 });
    sizes.push(tenon.stats().liveBytes - before);
  }
  if (most) assert.ok(Math.max(...sizes) <= most * bytes.length, `${sizes} bytes, of ${bytes.length}`);
}

const rows = (depth) =>
  [
    [1, depth],
    [3, depth],
    [2, 9, depth],
  ].map((dims) => randomFloats(dims));

function matMulNBits({ K, N, bits, block_size, zeros, ...attributes }) {
  const blocks = Math.ceil(K / block_size);
  const zero = {
    packed: randomIntegers('uint8', [N, Math.ceil((blocks * bits) / 8)]),
    floats: randomFloats([N, blocks], { low: 0, high: 15 }),
  }[zeros];
  const weights = randomIntegers('uint8', [N, blocks, (block_size * bits) / 8]);
  const inputs = ['x', weights, scales([N * blocks], 0.3 / 2 ** bits), zero ?? '', '', randomFloats([N])];
  return node('com.microsoft.MatMulNBits', inputs, 'y', { K, N, bits, block_size, ...attributes });
}

for (const bits of [4, 8]) {
  for (const [K, block_size, zeros] of [
    [256, 32, 'none'],
    [80, 16, 'packed'],
    [300, 128, 'packed'],
    [37, 256, 'none'],
    ...(bits === 4 ? [[96, 32, 'floats']] : []),
  ]) {
    for (const accuracy_level of [0, 4]) {
      const attributes = { K, N: 45, bits, block_size, zeros, accuracy_level };
      // With float zero points, onnxruntime leaves the values unrounded.
      const absolute = accuracy_level === 4 && zeros === 'floats' ? 2e-2 : 2e-4;
      test(`MatMulNBits with ${JSON.stringify(attributes)}`, (t) =>
        assertLikePeer(t, [matMulNBits(attributes)], rows(K), { absolute }));
    }
  }
}

test('an embedding that is also the last layer is kept once', (t) => {
  const [N, K] = [512, 256];
  const table = randomIntegers('uint8', [N, K / 32, 16]);
  const nodes = [
    node('Constant', [], 'w', { value: table }),
    node('Constant', [], 's', { value: scales([N, K / 32]) }),
    node('Reshape', ['w', ints(N, K / 2)], 'table'),
    node('com.microsoft.GatherBlockQuantized', ['table', 'x', 's'], 'e', { block_size: 32, bits: 4 }),
    node('com.microsoft.MatMulNBits', ['e', 'w', 's'], 'y', { K, N, bits: 4, block_size: 32 }),
  ];
  return assertLikePeer(t, nodes, [ints(3), ints(511, 0, -1, 77, 5)], { most: 1.1 });
});

for (const [bits, dims] of [
  [4, [20, 24]],
  [8, [20, 3, 40]],
]) {
  test(`GatherBlockQuantized of ${bits}-bit codes in uint8 of [${dims}]`, (t) => {
    const [outer, blocks] = [dims.slice(0, -1), Math.ceil((dims.at(-1) * 8) / bits / 16)];
    const zeros = randomIntegers('uint8', [...outer, Math.ceil((blocks * bits) / 8)]);
    const inputs = [randomIntegers('uint8', dims), 'x', scales([...outer, blocks]), zeros];
    const attributes = { bits, block_size: 16, quantize_axis: dims.length - 1 };
    const nodes = [node('com.microsoft.GatherBlockQuantized', inputs, 'y', attributes)];
    return assertLikePeer(t, nodes, [tensor('int64', [19, 0, -3, 7], [2, 2])]);
  });
}

for (const type of ['int4', 'uint4']) {
  for (const [gather_axis, quantize_axis, blocks] of [
    [0, 1, [300, 3]],
    [1, 0, [10, 75]],
    [1, 1, [300, 3]],
  ]) {
    test(`GatherBlockQuantized of ${type} on axis ${gather_axis}, in blocks on axis ${quantize_axis}`, (t) => {
      const attributes = { gather_axis, quantize_axis, block_size: 32 };
      const nodes = [
        node('com.microsoft.GatherBlockQuantized', ['w', 'x', scales(blocks), 'z'], 'y', attributes),
      ];
      const initializers = [nibbles('w', type, [300, 75]), nibbles('z', type, blocks)];
      return assertLikePeer(t, nodes, [ints(74, 0, -3)], { initializers });
    });
  }

  test(`blocked ${type} weights before a product`, async (t) => {
    const initializers = [nibbles('q', type, [500, 256]), nibbles('z', type, [16, 256])];
    for (const zeros of [[], ['z']]) {
      const weights = dequantized('w', 'q', [scales([16, 256]), ...zeros], { axis: 0, block_size: 32 });
      await assertLikePeer(t, [weights, node('MatMul', ['x', 'w'])], rows(500), { initializers, most: 1.1 });
    }
  });

  test(`${type} weights in blocks that the kernel does not take, and quantising to ${type}`, (t) => {
    const nodes = [
      dequantized('w', 'q', [scales([7, 5], 0.3)], { axis: 0, block_size: 3 }),
      node('MatMul', ['x', 'w'], 'r'),
      node('QuantizeLinear', ['r', scalar('float32', 0.7), 'z'], 'steps'),
      dequantized('y', 'steps', [scalar('float32', 1)]),
    ];
    return assertLikePeer(t, nodes, rows(21), {
      initializers: [nibbles('q', type, [21, 5]), nibbles('z', type, [])],
    });
  });
}

for (const type of ['int8', 'uint8']) {
  test(`${type} weights with one scale, or one for each column, before Gemm`, async (t) => {
    const weights = randomIntegers(type, [256, 203]);
    const gemm = node('Gemm', ['x', 'w', randomFloats([256])], 'y', { transB: 1, alpha: 0.5 });
    for (const inputs of [scaling(type, 0.002, 100), [scales([256], 0.002), randomIntegers(type, [256])]]) {
      const nodes = [dequantized('w', weights, inputs, { axis: 0 }), gemm];
      await assertLikePeer(t, nodes, rows(203).slice(0, 2), { most: 1.1 });
    }
  });
}

for (const [op, input, dims] of [
  ['MatMul', [1, 200], [200, 256]],
  ['MatMul', [70, 200], [200, 256]],
  ['Conv', [1, 160, 5, 5], [128, 160, 3, 3]],
]) {
  test(`float16 weights of [${dims}] stay 16-bit in ${op} of [${input}]`, (t) => {
    const nodes = [
      node('Cast', [tensor('float16', halves(dims), dims)], 'w', { to: 1 }),
      node(op, ['x', 'w']),
    ];
    return assertLikePeer(t, nodes, [randomFloats(input)], { most: 1.1 });
  });
}

test('float16 weights stay 16-bit behind a transposition', (t) => {
  const cast = node('Cast', [tensor('float16', halves([256, 200]), [256, 200])], 'w', { to: 1 });
  return assertLikePeer(t, [cast, node('Transpose', ['w'], 't'), node('MatMul', ['x', 't'])], rows(200), {
    most: 1.1,
  });
});

for (const [type, scaleDims, attributes] of [
  ['int8', [], {}],
  ['uint8', [320], { axis: 0 }],
  ['int8', [256], { axis: 1 }],
  ['int8', [320, 8], { axis: 1, block_size: 32 }],
  ['uint8', [20, 256], { axis: 0, block_size: 16 }],
  ['int4', [320, 8], { axis: 1, block_size: 32 }],
]) {
  test(`a table of ${type} with scales of [${scaleDims}] is dequantised after it is picked from`, async (t) => {
    const integers = (name, dims) =>
      type === 'int4' ? nibbles(name, type, dims) : tensorProto(randomIntegers(type, dims), name);
    const initializers = [integers('q', [320, 256]), integers('z', scaleDims)];
    for (const axis of type === 'int4' ? [0] : [0, -1]) {
      const nodes = [
        dequantized('w', 'q', [scales(scaleDims), 'z'], attributes),
        node('Gather', ['w', 'x'], 'y', { axis }),
      ];
      const picks = [tensor('int64', [255, 0, -2, 40], [2, 2]), scalar('int64', 7)];
      await assertLikePeer(t, nodes, picks, { initializers, most: 1.1 });
    }
  });
}
