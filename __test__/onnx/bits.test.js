// Ops that only move data keep every bit of every element type, and shape arithmetic is true int64.

const assert = require('node:assert/strict');
const { test } = require('node:test');
const { Tensor } = require('../../onnx');
const { assertSameBits } = require('../support/onnx_compare');
const {
  assertLikeOnnxruntime,
  ints,
  model,
  node,
  onnxruntimeAnswer,
  open,
  randomFloats,
  scalar,
  sizeOf,
  tensor,
} = require('../support/onnx_models');
const { ELEMENT_TYPES, tensorProto } = require('../support/onnx_proto');
const { seededRandom } = require('../support/seeded_random');

const DIMS = [2, 4, 2, 6];
const SIZE = sizeOf(DIMS);
const indices = (dims, limit) =>
  tensor(
    'int64',
    Array.from({ length: sizeOf(dims) }, (_, index) => ((index * 5 + 1) % (2 * limit)) - limit),
    dims,
  );
const flags = (length) =>
  tensor(
    'bool',
    Array.from({ length }, (_, index) => Number(index % 3 !== 1)),
  );
const firstRow = node('Slice', ['x', ints(1), ints(2), ints(0)], 'row');
const oneElement = [
  node('Reshape', ['x', ints(-1)], 'flat'),
  node('Gather', ['flat', scalar('int64', 7)], 'one'),
];

const MOVES = {
  Identity: [node('Identity', ['x'])],
  Reshape: [node('Reshape', ['x', ints(0, -1, 3)])],
  Flatten: [node('Flatten', ['x'], 'y', { axis: 2 })],
  'Squeeze and Unsqueeze': [
    node('Unsqueeze', ['x', ints(1, -1)], 'wide'),
    node('Squeeze', ['wide', ints(1)]),
  ],
  Transpose: [node('Transpose', ['x'], 'y', { perm: [3, 0, 2, 1] })],
  Concat: [node('Concat', ['x', 'x'], 'y', { axis: 2 })],
  Split: [node('Split', ['x', ints(1, 3)], ['unused', 'y'], { axis: 1 })],
  Slice: [node('Slice', ['x', ints(-1, 1), ints(-(2n ** 63n), 2n ** 63n - 1n), ints(3, 1), ints(-2, 2)])],
  Gather: [node('Gather', ['x', indices([2, 3], 4)], 'y', { axis: 1 })],
  GatherElements: [node('GatherElements', ['x', indices([2, 4, 2, 3], 6)], 'y', { axis: 3 })],
  GatherND: [node('GatherND', ['x', indices([3, 3], 2)])],
  ScatterND: [firstRow, node('ScatterND', ['x', tensor('int64', [0], [1, 1]), 'row'])],
  ScatterElements: [firstRow, node('ScatterElements', ['x', indices([1, 4, 2, 6], 2), 'row'])],
  Expand: [firstRow, node('Expand', ['row', ints(2, 3, 1, 1, 1)])],
  Tile: [node('Tile', ['x', ints(1, 2, 1, 3)])],
  Where: [firstRow, node('Where', [flags(6), 'x', 'row'])],
  Compress: [node('Compress', ['x', flags(4)], 'y', { axis: 1 })],
  'constant Pad': [...oneElement, node('Pad', ['x', ints(0, 1, 0, 2, 1, 0, 0, -1), 'one'])],
  'reflecting Pad': [node('Pad', ['x', ints(0, 2, 0, 1, 0, 1, 0, 3)], 'y', { mode: 'reflect' })],
  'edge Pad': [node('Pad', ['x', ints(0, 2, 0, 1, 0, 1, 0, 3)], 'y', { mode: 'edge' })],
  DepthToSpace: [node('DepthToSpace', ['x'], 'y', { blocksize: 2, mode: 'CRD' })],
  SpaceToDepth: [node('SpaceToDepth', ['x'], 'y', { blocksize: 2 })],
};

/** Random bits, after one element with all of them set and, in floats, a signalling NaN. */
function allBits(type) {
  const { below } = seededRandom(7);
  const { List } = ELEMENT_TYPES[type];
  if (type === 'string')
    return tensor(
      type,
      Array.from({ length: SIZE }, (_, index) => 'é木🪚'.repeat(index % 3) + index),
      DIMS,
    );
  if (type === 'bool')
    return tensor(
      type,
      Array.from({ length: SIZE }, () => below(2)),
      DIMS,
    );
  const width = List.BYTES_PER_ELEMENT;
  const bytes = Uint8Array.from({ length: SIZE * width }, () => below(256)).fill(255, 0, width);
  const signalling = {
    float16: [1, 0x7c],
    float32: [1, 0, 0x80, 0x7f],
    float64: [1, 0, 0, 0, 0, 0, 0xf0, 0x7f],
  };
  bytes.set(signalling[type] ?? [], 7 * width);
  return new Tensor(type, new List(bytes.buffer), DIMS);
}

/** The elements of `x` at the given places, copied as bytes so that a NaN stays as it is. */
function picked(x, { data: places, dims }) {
  if (x.type === 'string')
    return tensor(
      x.type,
      Array.from(places, (place) => x.data[place]),
      dims,
    );
  const [bytes, width] = [new Uint8Array(x.data.buffer), x.data.BYTES_PER_ELEMENT];
  const chosen = [...places].flatMap((place) => [...bytes.subarray(place * width, (place + 1) * width)]);
  return new Tensor(x.type, new x.data.constructor(Uint8Array.from(chosen).buffer), dims);
}

for (const [name, nodes] of Object.entries(MOVES)) {
  test(`${name} keeps every bit of every type`, async (t) => {
    // onnxruntime has these ops for few types, so it only tells where each element goes.
    const { y: places } = await onnxruntimeAnswer(model(nodes), {
      x: tensor('float32', [...Array(SIZE).keys()], DIMS),
    });
    for (const type of Object.keys(ELEMENT_TYPES)) {
      await t.test(type, async (t) => {
        const [x, outputs] = [allBits(type), { y: { type } }];
        const fed = await open(t, model(nodes, { inputs: { x }, outputs }));
        assertSameBits((await fed.run({ x })).y, picked(x, places));
        const folded = await open(
          t,
          model(nodes, { inputs: {}, outputs, initializers: [tensorProto(x, 'x')] }),
        );
        assertSameBits((await folded.run({})).y, picked(x, places));
      });
    }
  });
}

for (const [type, { field }] of Object.entries(ELEMENT_TYPES)) {
  test(`${type} is read from its list field, and crosses into a hook and back`, async (t) => {
    const bits = allBits(type);
    const isNumber = (value) => !Number.isNaN(value);
    const x = tensor(type, [...bits.data].filter(isNumber));
    const listed = Array.from(x.data, (value) => (typeof value === 'bigint' ? `${value}` : value));
    const initializers = [{ ...tensorProto(x, 'x'), raw: undefined, [field]: listed }];
    const session = await open(
      t,
      model([node('Identity', ['x'])], { inputs: {}, outputs: { y: { type } }, initializers }),
    );
    assertSameBits((await session.run({})).y, x);

    const reversed = tensor(type, [...x.data].reverse());
    session.intercept('Identity', (value) => {
      assertSameBits(value, x);
      return reversed;
    });
    assertSameBits((await session.run({})).y, reversed);
  });
}

test("AlexNet's x.view(x.size(0), 9216) works at batch 10", async (t) => {
  const nodes = [
    node('Conv', ['x', randomFloats([256, 3, 3, 3])], 'conv'),
    node('MaxPool', ['conv'], 'features', { kernel_shape: [3, 3], strides: [2, 2] }),
    node('Shape', ['features'], 'shape'),
    node('Gather', ['shape', scalar('int64', 0)], 'batch', { axis: 0 }),
    node('Unsqueeze', ['batch', ints(0)], 'batches'),
    node('Concat', ['batches', ints(9216)], 'view', { axis: 0 }),
    node('Reshape', ['features', 'view'], 'flat'),
    node('Gemm', ['flat', randomFloats([4, 9216], { low: -0.01, high: 0.01 })], 'y', { transB: 1 }),
  ];
  const options = {
    inputs: { x: { type: 'float32', dims: ['batch', 3, 15, 15] } },
    outputs: { y: { type: 'float32' }, view: { type: 'int64' } },
  };
  for (const batch of [10, 1])
    await assertLikeOnnxruntime(t, nodes, { x: randomFloats([batch, 3, 15, 15]) }, options);
});

test('int64 arithmetic is exact beyond 2^53', async (t) => {
  const [a, b] = [
    [2n ** 53n + 1n, -(2n ** 61n) - 1n, 2n ** 32n + 5n, 2n ** 60n],
    [3n, 2n, -(2n ** 30n) - 1n, 1n],
  ];
  const operations = {
    Add: (x, y) => x + y,
    Sub: (x, y) => x - y,
    Mul: (x, y) => x * y,
    Div: (x, y) => x / y,
    Mod: (x, y) => ((x % y) + y) % y,
    Max: (x, y) => (x - y > 0n ? x : y),
    Min: (x, y) => (x - y < 0n ? x : y),
  };
  const feeds = { a: ints(...a), b: ints(...b) };
  const run = async (nodes, type) => {
    const session = await open(t, model(nodes, { inputs: feeds, outputs: { y: { type } } }));
    return [...(await session.run(feeds)).y.data];
  };
  for (const [op, operation] of Object.entries(operations)) {
    assert.deepEqual(
      [op, await run([node(op, ['a', 'b'])], 'int64')],
      [op, a.map((x, index) => operation(x, b[index]))],
    );
  }
  for (const [op, expected] of Object.entries({ Equal: 0, Less: 1, GreaterOrEqual: 0 })) {
    assert.deepEqual(
      await run([node('Add', ['a', ints(1)], 'next'), node(op, ['a', 'next'])], 'bool'),
      a.map(() => expected),
    );
  }
  assert.deepEqual(await run([node('ReduceSum', ['a'])], 'int64'), [a.reduce((sum, x) => sum + x)]);
  const range = node(
    'Range',
    [2n ** 60n, 2n ** 60n + 3n, 1n].map((value) => scalar('int64', value)),
  );
  assert.deepEqual(
    await run([range], 'int64'),
    [0n, 1n, 2n].map((step) => 2n ** 60n + step),
  );
});

test('an index is not cut to 32 bits', async (t) => {
  const feeds = { x: randomFloats([4]), at: ints(2n ** 32n + 1n) };
  const session = await open(t, model([node('Gather', ['x', 'at'])], { inputs: feeds }));
  await assert.rejects(session.run(feeds), { code: /^ERR_TENON_/, message: /4294967297/ });
});
