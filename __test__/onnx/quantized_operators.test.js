// The ops that take and give integers, against onnxruntime.

const assert = require('node:assert/strict');
const { test } = require('node:test');
const { assertOutputs } = require('../support/onnx_compare');
const { floats, model, node, open, randomFloats, scalar, tensor } = require('../support/onnx_models');
const {
  assertWithinOneStep,
  bothAnswers,
  randomIntegers,
  scaling,
  smallWeights,
} = require('../support/onnx_quantized');

const scales = (dims, high = 0.02) => randomFloats(dims, { low: high / 2, high });
const assertClose = ([actual, expected], absolute = 1e-4) =>
  assertOutputs({ y: actual }, { y: expected }, { absolute, relative: 1e-5 });

/** The shapes of an input and a filter, and the attributes. */
const CONVOLUTIONS = [
  [[1, 3, 19, 21], [17, 3, 3, 3], { strides: [2, 2], pads: [1, 1, 1, 1] }],
  [[2, 20, 9, 9], [33, 20, 1, 1], {}],
  [[1, 40, 14, 30], [40, 1, 3, 3], { group: 40, pads: [1, 1, 1, 1] }],
  [[1, 9, 15, 15], [9, 1, 5, 5], { group: 9, strides: [2, 2], auto_pad: 'SAME_UPPER' }],
  [[1, 12, 8, 8], [18, 4, 3, 2], { group: 3, dilations: [2, 1] }],
  [[2, 7, 50], [10, 7, 5], { pads: [2, 2], dilations: [3] }],
  [[1, 24, 60], [24, 1, 7], { group: 24, pads: [6, 0] }],
];

for (const [input, filter, attributes] of CONVOLUTIONS) {
  test(`ConvInteger and QLinearConv of [${input}] with [${filter}]`, async (t) => {
    const x = randomIntegers('uint8', input);
    const zeros = [scalar('uint8', 90), scalar('uint8', 140)];
    const exact = [node('ConvInteger', ['x', randomIntegers('uint8', filter), ...zeros], 'y', attributes)];
    assertClose(await bothAnswers(t, exact, { x }, { type: 'int32' }));

    const channels = [filter[0]];
    const weights = [randomIntegers('int8', filter), scales(channels), scalar('int8', 0)];
    const inputs = ['x', ...scaling('uint8', 0.05, 120), ...weights, ...scaling('uint8', 0.4, 100)];
    const nodes = [node('QLinearConv', [...inputs, randomIntegers('int32', channels)], 'y', attributes)];
    assertWithinOneStep(...(await bothAnswers(t, nodes, { x }, { type: 'uint8' })));
  });
}

test('integer sums are exact above 2^24, at a depth that is prime', async (t) => {
  const depth = 4603;
  for (const [op, dims, weightDims] of [
    ['ConvInteger', [1, depth, 1, 1], [1, depth, 1, 1]],
    ['MatMulInteger', [1, depth], [depth, 1]],
  ]) {
    const x = tensor('uint8', Array(depth).fill(251), dims);
    const nodes = [node(op, ['x', tensor('uint8', Array(depth).fill(253), weightDims)])];
    const session = await open(t, model(nodes, { inputs: { x }, outputs: { y: { type: 'int32' } } }));
    assert.deepEqual([...(await session.run({ x })).y.data], [depth * 251 * 253]);
  }
});

for (const [left, right, zeroDims] of [
  [[5, 37], [37, 21], [21]],
  [[2, 3, 5, 8], [3, 8, 7], []],
  [[700, 1, 1, 3], [2, 3, 2], []],
  [[37], [37, 21], []],
  [[4, 37], [37], []],
  [
    [2, 5, 8],
    [2, 8, 7],
    [2, 1, 7],
  ],
]) {
  test(`MatMulInteger of [${left}] and [${right}], with zero points of [${zeroDims}]`, async (t) => {
    const feeds = { a: randomIntegers('uint8', left), b: randomIntegers('uint8', right) };
    const nodes = [node('MatMulInteger', ['a', 'b', scalar('uint8', 9), randomIntegers('uint8', zeroDims)])];
    assertClose(await bothAnswers(t, nodes, feeds, { type: 'int32' }));
  });
}

test('MatMulInteger takes a zero point for each row, as the standard says', async (t) => {
  const x = tensor('uint8', [1, 2, 30, 40], [2, 2]);
  const nodes = [node('MatMulInteger', ['x', tensor('int8', [3, -1], [2, 1]), tensor('uint8', [1, 20])])];
  const session = await open(t, model(nodes, { inputs: { x }, outputs: { y: { type: 'int32' } } }));
  assert.deepEqual([...(await session.run({ x })).y.data], [-1, 10]);
});

for (const type of ['uint8', 'int8']) {
  const middle = type === 'uint8' ? 128 : 0;
  const [own, other, result] = [
    scaling(type, 0.03, middle - 9),
    scaling(type, 0.02, middle + 20),
    scaling(type, 0.041, middle + 3),
  ];
  const fine = scaling(type, 1 / 256, middle - 128);
  const same = randomIntegers(type, [2, 6, 9, 9], { seed: 1 });
  const window = { kernel_shape: [3, 3], strides: [2, 2], pads: [1, 1, 1, 1] };

  for (const [op, inputs, attributes = {}] of [
    ['QLinearAdd', ['x', ...own, same, ...other, ...result]],
    ['QLinearAdd', ['x', ...own, randomIntegers(type, [6, 1, 1]), ...other, ...result]],
    ['QLinearMul', ['x', ...own, same, ...other, ...result]],
    ['QLinearLeakyRelu', ['x', ...own, ...result], { alpha: 0.2 }],
    ['QLinearSigmoid', ['x', ...own, ...fine]],
    ['QLinearSoftmax', ['x', ...own, ...fine], { axis: 1, opset: 13 }],
    ['QLinearSoftmax', ['x', ...own, ...fine], { axis: 2, opset: 11 }],
    ['QLinearSoftmax', ['x', ...own, ...fine], { opset: 11 }],
    ['QLinearAveragePool', ['x', ...own, ...result], window],
    ['QLinearAveragePool', ['x', ...own, ...result], { ...window, channels_last: 1, count_include_pad: 1 }],
    ['QLinearGlobalAveragePool', ['x', ...own, ...other], { channels_last: 0 }],
    ['QLinearConcat', [...result, 'x', ...own, same, ...result], { axis: 1 }],
    ['QLinearWhere', [tensor('bool', [1, 0, 0, 1, 1, 0, 1, 0, 1]), 'x', ...own, same, ...other, ...result]],
  ]) {
    test(`${op} of ${type} with ${JSON.stringify(attributes)}`, async (t) => {
      const nodes = [node(`com.microsoft.${op}`, inputs, 'y', attributes)];
      const x = randomIntegers(type, same.dims);
      assertWithinOneStep(...(await bothAnswers(t, nodes, { x }, { type })));
    });
  }

  test(`QLinearMatMul and QGemm with ${type} weights`, async (t) => {
    const x = randomIntegers('uint8', [30, 30]);
    const left = ['x', ...scaling('uint8', 0.03, 100)];
    const right = [smallWeights(type, [30, 30]), scales([30]), tensor(type, Array(30).fill(middle))];
    const [target, bias] = [scaling('uint8', 0.2, 128), randomIntegers('int32', [30])];
    const product = [node('QLinearMatMul', [...left, ...right, ...target])];
    assertWithinOneStep(...(await bothAnswers(t, product, { x }, { type: 'uint8' })));
    for (const attributes of [{}, { transB: 1, alpha: 0.5 }, { transA: 1 }]) {
      const gemm = (...rest) => [node('com.microsoft.QGemm', [...left, ...right, ...rest], 'y', attributes)];
      assertWithinOneStep(...(await bothAnswers(t, gemm(bias, ...target), { x }, { type: 'uint8' })));
      assertClose(await bothAnswers(t, gemm(randomIntegers('int32', [30, 1])), { x }));
    }
  });

  test(`the products that give floats, with ${type} weights`, async (t) => {
    const [weights, bias] = [smallWeights(type, [37, 21]), randomFloats([21])];
    const [scale, zero] = [scales([21]), randomIntegers(type, [21], { range: [middle - 9, middle + 9] })];
    const dynamic = [node('com.microsoft.DynamicQuantizeMatMul', ['x', weights, scale, zero, bias])];
    assertClose(await bothAnswers(t, dynamic, { x: randomFloats([2, 5, 37]) }));
    const inputs = ['x', weights, floats(0.02), scale, scalar('uint8', 77), zero, bias];
    const nodes = [node('com.microsoft.MatMulIntegerToFloat', inputs)];
    assertClose(await bothAnswers(t, nodes, { x: randomIntegers('uint8', [2, 5, 37]) }));
  });

  for (const [direction, ways, scaleDims] of [
    ['forward', 1, [1]],
    ['bidirectional', 2, [2, 20]],
  ]) {
    test(`DynamicQuantizeLSTM, ${direction}, with ${type} weights`, async (t) => {
      const zeros = tensor(type, Array(ways * (scaleDims[1] ?? 1)).fill(middle), scaleDims);
      const weights = [smallWeights(type, [ways, 9, 20]), smallWeights(type, [ways, 5, 20])];
      const inputs = ['x', ...weights, randomFloats([ways, 40]), '', randomFloats([ways, 1, 5]), '', ''];
      inputs.push(scales(scaleDims), zeros, scales(scaleDims, 0.01), zeros);
      const nodes = [node('com.microsoft.DynamicQuantizeLSTM', inputs, 'y', { direction, hidden_size: 5 })];
      // The two engines' sigmoids differ in their last bits, which can move a hidden value by one step.
      assertClose(await bothAnswers(t, nodes, { x: randomFloats([7, 1, 9]) }), 2e-3);
    });
  }
}

test('QAttention', async (t) => {
  const inputs = ['x', smallWeights('int8', [16, 48]), randomFloats([48]), floats(0.01), scales([48])];
  inputs.push(tensor('int32', [5, 3]), scalar('uint8', 120), tensor('int8', Array(48).fill(0)));
  const nodes = [node('com.microsoft.QAttention', inputs, 'y', { num_heads: 2 })];
  assertClose(await bothAnswers(t, nodes, { x: randomIntegers('uint8', [2, 5, 16]) }));
});

test('QEmbedLayerNormalization', async (t) => {
  const tables = [[9, 8], [5, 8], [2, 8], [8], [8]].map((dims, seed) =>
    randomIntegers('uint8', dims, { seed }),
  );
  const parameters = [0.01, 0.02, 0.03, 0.004, 0.005].map((scale, at) => scaling('uint8', scale, 100 + at));
  const inputs = [
    'x',
    tensor('int32', [0, 0, 1, 1], [1, 4]),
    ...tables,
    tensor('int32', [1, 1, 1, 0], [1, 4]),
  ];
  inputs.push(...parameters.map(([scale]) => scale), ...parameters.map(([, zero]) => zero));
  const nodes = [node('com.microsoft.QEmbedLayerNormalization', inputs, ['y', 'lengths'])];
  assertClose(await bothAnswers(t, nodes, { x: tensor('int32', [8, 0, 3, 3], [1, 4]) }));
});
