// Ops whose form or meaning changed between opsets, and control flow, against onnxruntime.

const { test } = require('node:test');
const {
  assertLikeOnnxruntime,
  FLOAT,
  floats,
  ints,
  node,
  randomFloats,
  scalar,
  tensor,
} = require('../support/onnx_models');

const NEWEST = 23;
const on = (op, inputs = [], attributes = {}) => node(op, ['x', ...inputs], 'y', attributes);
const perChannel = [1, 2, 3, 4].map((seed) => randomFloats([4], { seed, low: 0.5, high: 1.5 }));
const halves = (inputs, attributes) => [
  node('Split', ['x', ...inputs], ['y', 'rest'], { axis: 1, ...attributes }),
];
const topK = (inputs, attributes) => [node('TopK', ['x', ...inputs], ['y', 'places'], attributes)];
const PADS = [0, 0, 1, 2, 0, 0, 2, 1];
const SCALES = [1, 1, 2, 1.5];

/** The first and last opset that a form is tried in, and its nodes. */
const FORMS = [
  [7, NEWEST, on('Softmax')],
  [7, NEWEST, on('Softmax', [], { axis: 2 })],
  [7, NEWEST, on('LogSoftmax', [], { axis: 1 })],
  [7, NEWEST, on('Hardmax', [], { axis: 1 })],
  [7, 10, on('Clip', [], { min: -0.25, max: 0.5 })],
  [7, 10, on('Clip', [], { max: 0.5 })],
  [11, NEWEST, on('Clip', ['', scalar('float32', 0.5)])],
  [7, 10, on('Pad', [], { pads: PADS, value: 0.5 })],
  [7, 10, on('Pad', [], { pads: PADS, mode: 'reflect' })],
  [11, NEWEST, on('Pad', [ints(...PADS)])],
  [18, NEWEST, on('Pad', [ints(1, 2), '', ints(-1)])],
  [7, 9, on('Slice', [], { starts: [1, -3], ends: [1000, -1], axes: [1, 3] })],
  [7, 9, on('Slice', [], { starts: [1, 1], ends: [2, 3] })],
  [10, NEWEST, on('Slice', [ints(1), ints(3)])],
  [7, 12, halves([], { split: [1, 3] })],
  [7, 17, halves([], {})],
  [13, NEWEST, halves([ints(3, 1)], {})],
  [18, NEWEST, halves([], { num_outputs: 2 })],
  [
    7,
    12,
    [node('Unsqueeze', ['x'], 'wide', { axes: [0, 3] }), node('Squeeze', ['wide'], 'y', { axes: [0] })],
  ],
  [7, 12, on('ReduceSum', [], { axes: [1, 2], keepdims: 0 })],
  [13, NEWEST, on('ReduceSum', [ints(1, -1)])],
  [7, 17, on('ReduceMean', [], { axes: [2] })],
  [18, NEWEST, on('ReduceMean', [ints(2)])],
  [7, 9, topK([], { k: 2, axis: 2 })],
  [10, NEWEST, topK([ints(2)], {})],
  ...['nearest', 'linear'].flatMap((mode) => [
    [7, 8, on('Upsample', [], { mode, scales: SCALES })],
    [9, 9, on('Upsample', [floats(...SCALES)], { mode })],
    [10, 10, on('Resize', [floats(...SCALES)], { mode })],
    [10, 10, on('Resize', [floats(1, 1, 0.6, 0.75)], { mode })],
    [11, 12, on('Resize', [floats(), floats(...SCALES)], { mode })],
    [11, 12, on('Resize', [floats(), floats(), ints(2, 4, 7, 4)], { mode })],
  ]),
  [7, 11, on('Dropout', [], { ratio: 0.5 })],
  [12, NEWEST, on('Dropout', [scalar('float32', 0.5)])],
  [7, 8, on('BatchNormalization', perChannel, { spatial: 1, momentum: 0.9 })],
  [7, NEWEST, on('BatchNormalization', perChannel)],
  [7, NEWEST, on('MaxPool', [], { kernel_shape: [2, 2], pads: [0, 1, 1, 0] })],
  [7, NEWEST, on('AveragePool', [], { kernel_shape: [3, 3], pads: [1, 1, 1, 1] })],
  [7, NEWEST, on('Conv', [randomFloats([2, 4, 3, 3])], { kernel_shape: [3, 3], auto_pad: 'SAME_UPPER' })],
  [7, NEWEST, on('PRelu', [randomFloats([4, 1, 1])])],
  [8, NEWEST, on('Sum', ['x', randomFloats([6])])],
  [9, 10, on('Scatter', [tensor('int64', [1, 0], [1, 1, 1, 2]), randomFloats([1, 1, 1, 2])], { axis: 2 })],
  [
    7,
    NEWEST,
    [
      node('Flatten', ['x'], 'rows'),
      node('Gemm', ['rows', randomFloats([120, 3]), floats(1, 2, 3)], 'y', { alpha: 0.5, beta: 1.5 }),
    ],
  ],
  [7, NEWEST, [node('Constant', [], 'offset', { value: floats(3) }), on('Add', ['offset'])]],
];

for (const [index, [first, last, form]] of FORMS.entries()) {
  const nodes = [form].flat();
  test(`form ${index}: ${nodes.map(({ op }) => op).join(' and ')} in opsets ${first} to ${last}`, async (t) => {
    for (let opset = first; opset <= last; opset++) {
      await assertLikeOnnxruntime(t, nodes, { x: randomFloats([2, 4, 5, 6]) }, { opset }).catch((cause) => {
        throw new Error(`opset ${opset}: ${cause.message}`, { cause });
      });
    }
  });
}

const [BOOL, INT64] = [{ type: 'bool' }, { type: 'int64' }];

test('If takes values from outside, and its branches may differ in shape and layout', async (t) => {
  const branch = (inner) => ({ nodes: [inner], outputs: { [inner.outputs[0]]: FLOAT } });
  const nodes = [
    node('Conv', ['x', randomFloats([3, 2, 2, 2])], 'conv'),
    node('If', ['flag'], 'y', {
      then_branch: branch(node('MaxPool', ['conv'], 'pooled', { kernel_shape: [2, 2] })),
      else_branch: branch(node('Neg', ['x'], 'negated')),
    }),
  ];
  for (const flag of [0, 1]) {
    await assertLikeOnnxruntime(t, nodes, { x: randomFloats([1, 2, 5, 4]), flag: scalar('bool', flag) });
  }
});

test('Loop ends on its count or its condition, carries values and stacks them', async (t) => {
  const body = {
    inputs: { turn: scalar('int64', 0), more: scalar('bool', 1), before: FLOAT },
    outputs: { again: BOOL, after: FLOAT, each: FLOAT, number: INT64 },
    nodes: [
      node('Conv', ['before', randomFloats([2, 2, 1, 1])], 'mixed'),
      node('Add', ['mixed', 'x'], 'after'),
      node('Neg', ['after'], 'each'),
      node('Identity', ['turn'], 'number'),
      node('Less', ['turn', 'last'], 'again'),
    ],
  };
  const nodes = [node('Loop', ['turns', scalar('bool', 1), 'x'], ['y', 'history', 'numbers'], { body })];
  for (const [turns, last] of [
    [1, 9],
    [4, 9],
    [9, 2],
  ]) {
    const feeds = {
      x: randomFloats([1, 2, 3, 4]),
      turns: scalar('int64', turns),
      last: scalar('int64', last),
    };
    await assertLikeOnnxruntime(t, nodes, feeds, { outputs: { y: FLOAT, history: FLOAT, numbers: INT64 } });
  }
});

test("a detector's tail: scores, NMS, and gathering what it kept, which may be nothing", async (t) => {
  const nodes = [
    node('Sigmoid', ['logits'], 'scores'),
    node('NonMaxSuppression', ['boxes', 'scores', ints(5), floats(0.3), 'least'], 'kept', {
      center_point_box: 1,
    }),
    node('Gather', ['kept', ints(0, 2)], 'places', { axis: 1 }),
    node('GatherND', ['boxes', 'places']),
  ];
  for (const least of [0.5, 0.99]) {
    const boxes = randomFloats([2, 40, 4], { low: 0.2 });
    const feeds = { boxes, logits: randomFloats([2, 3, 40]), least: floats(least) };
    await assertLikeOnnxruntime(t, nodes, feeds, { outputs: { y: FLOAT, kept: INT64 } });
  }
});

test('Scan stacks hundreds of turns along any axis, in either direction', async (t) => {
  const body = {
    inputs: { row: FLOAT },
    outputs: { negated: FLOAT },
    nodes: [node('Neg', ['row'], 'negated')],
  };
  for (const [turns, axis, direction] of [
    [256, 0, 1],
    [257, 1, 0],
    [600, 1, 1],
  ]) {
    const attributes = {
      body,
      num_scan_inputs: 1,
      scan_output_axes: [axis],
      scan_output_directions: [direction],
    };
    await assertLikeOnnxruntime(t, [node('Scan', ['x'], 'y', attributes)], { x: randomFloats([turns, 3]) });
  }
});
