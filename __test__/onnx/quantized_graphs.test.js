// Float graphs with a dequantising node before each layer and a quantising one after it.

const { test } = require('node:test');
const { assertOutputs } = require('../support/onnx_compare');
const {
  floats,
  ints,
  model,
  node,
  onnxruntimeAnswer,
  open,
  randomFloats,
  tensor,
} = require('../support/onnx_models');
const {
  assertWithinOneStep,
  bothAnswers,
  dequantized,
  randomIntegers,
  roundTrip,
  scaling,
} = require('../support/onnx_quantized');

/** Each node by itself, as the standard defines it. */
const AS_WRITTEN = { graphOptimizationLevel: 'disabled' };
const [INPUT_SCALE, STEP] = [0.008, 0.0613];

function weights(dims, axis) {
  const scale = axis === undefined ? floats(0.004) : randomFloats([dims[axis]], { low: 0.002, high: 0.006 });
  const zero = tensor('int8', Array(scale.size).fill(axis === undefined ? 5 : 0), scale.dims);
  const biasScale = tensor(
    'float32',
    [...scale.data].map((each) => each * Math.fround(INPUT_SCALE)),
  );
  return { w: dequantized('w', randomIntegers('int8', dims), [scale, zero], { axis: axis ?? 0 }), biasScale };
}

function withBias(dims, axis, channels, factor = 1) {
  const { w, biasScale } = weights(dims, axis);
  const scale = floats(...biasScale.data.map((each) => factor * each));
  return [w, dequantized('b', randomIntegers('int32', [channels]), [scale], { axis: 0 })];
}

const conv = (inputs, output = 'r') => node('Conv', ['a', 'w', ...inputs], output, { pads: [1, 1, 1, 1] });
const IMAGE = [2, 5, 9, 9];

/** Nodes from `a` to `r`, and the shape of `a`. */
const LAYERS = {
  'a convolution': [[...withBias([12, 5, 3, 3], undefined, 12), conv(['b'])], IMAGE],
  'a scale for each channel': [[...withBias([12, 5, 3, 3], 0, 12), conv(['b'])], IMAGE],
  'a bias in other units': [[...withBias([12, 5, 3, 3], 0, 12, 3), conv(['b'])], IMAGE],
  'a float bias and an activation': [
    [weights([12, 5, 3, 3], 0).w, conv([randomFloats([12])], 'c'), node('Relu', ['c'], 'r')],
    IMAGE,
  ],
  'scales along the depth of a filter': [[weights([12, 5, 3, 3], 1).w, conv([])], IMAGE],
  'a product': [
    [weights([40, 40], 1).w, node('MatMul', ['a', 'w'], 'r')],
    [2, 7, 40],
  ],
  'scales along the depth of a product': [
    [weights([40, 40], 0).w, node('MatMul', ['a', 'w'], 'r')],
    [7, 40],
  ],
  'weights that are transposed': [
    [weights([40, 40], 0).w, node('Transpose', ['w'], 't'), node('MatMul', ['a', 't'], 'r')],
    [7, 40],
  ],
  'a product of two activations': [
    [node('Transpose', ['a'], 't', { perm: [0, 2, 1] }), node('MatMul', ['a', 't'], 'r')],
    [3, 9, 11],
  ],
  Gemm: [
    [...withBias([21, 40], 0, 21), node('Gemm', ['a', 'w', 'b'], 'r', { transB: 1 })],
    [7, 40],
  ],
  'Gemm with factors': [
    [...withBias([40, 21], 1, 21), node('Gemm', ['a', 'w', 'b'], 'r', { transA: 1, alpha: 0.5, beta: 2.5 })],
    [40, 7],
  ],
  'a sum': [[weights(IMAGE).w, node('Add', ['a', 'w'], 'r')], IMAGE],
  'a sum that broadcasts': [[weights([5, 1, 1]).w, node('Add', ['a', 'w'], 'r')], IMAGE],
  'max pooling': [[node('MaxPool', ['a'], 'r', { kernel_shape: [2, 2], pads: [1, 1, 0, 0] })], IMAGE],
  'a split and a concat': [
    [
      node('Split', ['a', ints(2, 3)], ['p', 'q'], { axis: 1 }),
      node('Concat', ['q', 'a', 'p'], 'r', { axis: 1 }),
    ],
    IMAGE,
  ],
};

const around = (layer, type) => [
  ...roundTrip('x', 'a', scaling(type, INPUT_SCALE, type === 'uint8' ? 120 : -7)),
  ...layer,
  ...roundTrip('r', 'y', scaling(type, STEP, type === 'uint8' ? 131 : 4)),
];

for (const [name, [layer, dims]] of Object.entries(LAYERS)) {
  test(`${name} gives what the float graph does`, async (t) => {
    for (const type of ['uint8', 'int8']) {
      const answers = await bothAnswers(
        t,
        around(layer, type),
        { x: randomFloats(dims) },
        { peer: AS_WRITTEN },
      );
      assertWithinOneStep(...answers, STEP);
    }
  });
}

test('values that a shortcut would pass over can still be fetched, fed, hooked and rewired', async (t) => {
  const [layer, dims] = LAYERS['a scale for each channel'];
  const [nodes, x] = [around(layer, 'uint8'), randomFloats(dims)];
  const inner = Object.fromEntries(['a', 'w', 'r', 'y'].map((name) => [name, { type: 'float32' }]));
  const { y, ...expected } = await onnxruntimeAnswer(model(nodes, { outputs: inner }), { x }, AS_WRITTEN);
  const session = await open(t, model(nodes));
  assertWithinOneStep((await session.run({ x })).y, y, STEP);
  assertOutputs(await session.run({ x }, ['a', 'w', 'r']), expected);

  const zeros = ({ size, dims }) => tensor('float32', Array(size).fill(0), dims);
  const { y: onlyBias } = await session.run({ x: zeros(x) });
  assertWithinOneStep((await session.run({ x, w: zeros(expected.w) })).y, onlyBias, STEP);
  const remove = session.intercept('a_node', zeros);
  assertWithinOneStep((await session.run({ x })).y, onlyBias, STEP);
  remove();
  session.rewire('r_node', 0, 'x');
  assertWithinOneStep((await session.run({ x: expected.a })).y, y, STEP);
});

test('a bias with a scale for each channel may have one zero point, and no axis', async (t) => {
  const [[w, , layer], dims] = LAYERS['a scale for each channel'];
  const b = dequantized('b', randomIntegers('int32', [12]), [
    weights([12, 5, 3, 3], 0).biasScale,
    tensor('int32', [0], []),
  ]);
  assertWithinOneStep(
    ...(await bothAnswers(t, around([w, b, layer], 'uint8'), { x: randomFloats(dims) })),
    STEP,
  );
});
