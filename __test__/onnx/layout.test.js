// Tenon convolves channels-last. Whatever follows a convolution must still act on NCHW, as in onnxruntime.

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

const [CHANNELS, HEIGHT, WIDTH] = [12, 10, 14];
const INT64 = { outputs: { y: { type: 'int64' } } };
const perChannel = (seed) => randomFloats([CHANNELS], { seed, low: 0.5, high: 1.5 });
const weights = (...dims) => randomFloats(dims, { low: -0.3, high: 0.3 });
const after = (op, inputs = [], attributes = {}) => node(op, ['conv', ...inputs], 'y', attributes);
const each = (list, make) => Object.fromEntries(list.map(make));

const AXES = [0, 1, 2, 3, -3];
const POOLS = [
  { kernel_shape: [2, 3], strides: [2, 1] },
  { kernel_shape: [3, 3], strides: [2, 2], ceil_mode: 1 },
  { kernel_shape: [3, 2], pads: [1, 0, 2, 1] },
  { kernel_shape: [2, 2], strides: [3, 3], auto_pad: 'SAME_LOWER' },
];
const CONVOLUTIONS = [
  [[8, 12, 1, 1], { strides: [2, 2] }],
  [[16, 12, 3, 3], { pads: [1, 1, 1, 1] }],
  [[8, 12, 1, 7], { pads: [0, 3, 0, 3] }],
  [[8, 12, 3, 2], { pads: [2, 0, 1, 3], strides: [2, 3], dilations: [2, 1] }],
  [[8, 12, 2, 4], { auto_pad: 'SAME_LOWER', strides: [2, 1] }],
  [[12, 1, 3, 3], { group: 12, pads: [1, 1, 1, 1], strides: [2, 2] }],
  [[24, 1, 5, 5], { group: 12, auto_pad: 'SAME_UPPER' }],
  [[18, 4, 3, 3], { group: 3, pads: [1, 1, 1, 1] }],
  [[4, 3, 1, 1], { group: 4 }],
];
const RESIZES = ['nearest', 'linear', 'cubic'].flatMap((mode) =>
  ['half_pixel', 'asymmetric', 'align_corners', 'pytorch_half_pixel'].map(
    (coordinate_transformation_mode) => ({
      mode,
      coordinate_transformation_mode,
    }),
  ),
);

/** The nodes between `conv`, of shape [batch, 12, 10, 14], and `y`; then any options for the model. */
const FOLLOWERS = {
  nothing: [[after('Identity')]],
  'two outputs': [[after('Relu')], { outputs: { y: FLOAT, conv: FLOAT } }],
  ...each(AXES, (axis) => [
    `Concat on ${axis}`,
    [[node('Neg', ['conv'], 'other'), after('Concat', ['other'], { axis })]],
  ]),
  'Concat with the input': [[after('Concat', ['x', 'conv'], { axis: 1 })]],
  ...each(AXES, (axis) => [`Softmax on ${axis}`, [[after('Softmax', [], { axis })]]]),
  ...each(AXES, (axis) => [
    `ArgMax on ${axis}`,
    [[after('ArgMax', [], { axis, keepdims: axis & 1 })], INT64],
  ]),
  ...each(AXES, (axis) => [
    `Gather on ${axis}`,
    [[after('Gather', [tensor('int64', [0, -1], [2, 1])], { axis })]],
  ]),
  ...each(AXES, (axis) => [`CumSum on ${axis}`, [[after('CumSum', [scalar('int64', axis)])]]]),
  ...each(AXES, (axis) => [`Flatten at ${axis}`, [[after('Flatten', [], { axis })]]]),
  ...each(AXES, (axis) => [`Unsqueeze at ${axis}`, [[after('Unsqueeze', [ints(axis)])]]]),
  ...each([1, 2, 3], (axis) => [
    `Split on ${axis}`,
    [[node('Split', ['conv'], ['a', 'b'], { axis }), node('Sub', ['a', 'b'])]],
  ]),
  ...each([1, 2, 3], (axis) => [
    `TopK on ${axis}`,
    [[node('TopK', ['conv', ints(3)], ['y', 'places'], { axis })]],
  ]),
  ...each(
    [[1], [2], [2, 3], [1, 3], [0, 2, 3]].flatMap((axes) => [0, 1].map((keepdims) => ({ axes, keepdims }))),
    (attributes) => [`ReduceMean ${JSON.stringify(attributes)}`, [[after('ReduceMean', [], attributes)]]],
  ),
  ...each(['ReduceMax', 'ReduceL2', 'ReduceLogSumExp'], (op) => [
    op,
    [[after(op, [], { axes: [2], keepdims: 0 })]],
  ]),
  ...each([[], [14], [10, 1], [12, 1, 1], [1, 12, 1, 14], [12, 10, 14], [3, 1, 1, 10, 1]], (dims) => [
    `broadcasting against [${dims}]`,
    [
      [
        node('Mul', ['conv', randomFloats(dims)], 'product'),
        node('Sub', [randomFloats(dims, { seed: 1 }), 'product']),
      ],
    ],
  ]),
  ...each(
    ['MaxPool', 'AveragePool'].flatMap((op) => POOLS.map((attributes) => [op, attributes])),
    ([op, attributes]) => [`${op} ${JSON.stringify(attributes)}`, [[after(op, [], attributes)]]],
  ),
  'AveragePool that counts padding': [[after('AveragePool', [], { ...POOLS[2], count_include_pad: 1 })]],
  ...each(['GlobalAveragePool', 'GlobalMaxPool', 'Sigmoid', 'HardSwish', 'Erf'], (op) => [op, [[after(op)]]]),
  ...each(CONVOLUTIONS, ([dims, attributes]) => [
    `Conv [${dims}] ${JSON.stringify(attributes)}`,
    [[after('Conv', [weights(...dims), weights(dims[0])], attributes)]],
  ]),
  ConvTranspose: [
    [after('ConvTranspose', [weights(12, 5, 3, 2), weights(5)], { strides: [2, 3], pads: [1, 0, 0, 1] })],
  ],
  'grouped ConvTranspose': [[after('ConvTranspose', [weights(12, 2, 2, 2)], { strides: [2, 2], group: 3 })]],
  ...each(['constant', 'reflect', 'edge'], (mode) => [
    `${mode} Pad`,
    [[after('Pad', [ints(0, 1, 2, 0, 0, 2, 1, 3)], { mode })]],
  ]),
  ...each([0, 0.5], (fill) => [
    `Pad with ${fill}, then Conv and MaxPool`,
    [
      [
        node('Pad', ['conv', ints(0, 0, 1, 0, 0, 0, 1, 2), scalar('float32', fill)], 'padded'),
        node('Conv', ['padded', weights(4, 12, 3, 3)]),
        node('MaxPool', ['padded'], 'pooled', { kernel_shape: [2, 2] }),
      ],
      { outputs: { y: FLOAT, pooled: FLOAT } },
    ],
  ]),
  ...each(RESIZES, (attributes) => [
    `Resize ${Object.values(attributes).join(' ')}`,
    [[after('Resize', ['', floats(1, 1, 2, 0.5)], attributes)]],
  ]),
  'Resize of the channels': [[after('Resize', ['', floats(1, 2, 1, 1)])]],
  Slice: [[after('Slice', [ints(1, -2, 3), ints(9, 0, 99), ints(1, 3, 2), ints(2, -3, 1)])]],
  Reshape: [[after('Reshape', [ints(0, 6, -1)])]],
  Shape: [[after('Shape')], INT64],
  Tile: [[after('Tile', [ints(1, 2, 1, 3)])]],
  Expand: [
    [node('ReduceMax', ['conv'], 'rows', { axes: [3] }), node('Expand', ['rows', ints(2, 1, 1, 1, 3)])],
  ],
  Squeeze: [[node('ReduceMax', ['conv'], 'columns', { axes: [2] }), node('Squeeze', ['columns', ints(2)])]],
  ...each(
    [
      [0, 2, 3, 1],
      [0, 3, 1, 2],
      [3, 2, 1, 0],
    ],
    (perm) => [`Transpose ${perm}`, [[after('Transpose', [], { perm })]]],
  ),
  MatMul: [[after('MatMul', [weights(WIDTH, 3)])]],
  Where: [
    [
      node('Greater', ['conv', randomFloats([WIDTH])], 'above'),
      node('Where', ['above', 'conv', weights(HEIGHT, 1)]),
    ],
  ],
  PRelu: [[after('PRelu', [weights(CHANNELS, 1, 1)])]],
  Clip: [[after('Clip', [scalar('float32', 0), scalar('float32', 0.5)])]],
  BatchNormalization: [[after('BatchNormalization', [1, 2, 3, 4].map(perChannel), { epsilon: 0.01 })]],
  InstanceNormalization: [[after('InstanceNormalization', [1, 2].map(perChannel))]],
  LayerNormalization: [
    [after('LayerNormalization', [weights(HEIGHT, WIDTH), weights(HEIGHT, WIDTH)], { axis: 2 })],
  ],
  LRN: [[after('LRN', [], { size: 5, alpha: 0.5 })]],
  ...each(['DCR', 'CRD'], (mode) => [
    `DepthToSpace ${mode}`,
    [[after('DepthToSpace', [], { blocksize: 2, mode })]],
  ]),
  SpaceToDepth: [[after('SpaceToDepth', [], { blocksize: 2 })]],
  'a channel shuffle': [
    [
      node('Reshape', ['conv', ints(0, 3, 4, HEIGHT, WIDTH)], 'groups'),
      node('Transpose', ['groups'], 'turned', { perm: [0, 2, 1, 3, 4] }),
      node('Reshape', ['turned', ints(0, CHANNELS, HEIGHT, WIDTH)], 'shuffled'),
      node('Conv', ['shuffled', weights(4, 12, 1, 1)]),
    ],
  ],
  'squeeze and excitation': [
    [
      node('GlobalAveragePool', ['conv'], 'means'),
      node('Conv', ['means', weights(12, 12, 1, 1)], 'mixed'),
      node('HardSigmoid', ['mixed'], 'gates'),
      node('Mul', ['gates', 'conv']),
    ],
  ],
  'a residual block': [
    [
      node('Conv', ['conv', weights(12, 12, 3, 3)], 'inner', { pads: [1, 1, 1, 1] }),
      node('Add', ['inner', 'conv'], 'sum'),
      node('Relu', ['sum']),
    ],
  ],
  'float16 weights': [
    [
      node(
        'Cast',
        [
          tensor(
            'float16',
            Array.from({ length: 24 }, (_, index) => 0x3000 + 97 * index),
            [2, 12, 1, 1],
          ),
        ],
        'wide',
        { to: 1 },
      ),
      after('Conv', ['wide']),
    ],
  ],
};

const CONVOLUTION = node('Conv', ['x', weights(CHANNELS, 3, 3, 3), weights(CHANNELS)], 'conv', {
  pads: [1, 1, 1, 1],
});

for (const [name, [nodes, options]] of Object.entries(FOLLOWERS)) {
  test(`a convolution, then ${name}`, async (t) => {
    // The larger batch is big enough for the queue, and so for fusion.
    for (const batch of [1, 6]) {
      await assertLikeOnnxruntime(
        t,
        [CONVOLUTION, ...nodes],
        { x: randomFloats([batch, 3, HEIGHT, WIDTH]) },
        options,
      );
    }
  });
}

for (const sizes of [[9], [4, 5, 6]]) {
  test(`convolution and pooling in ${sizes.length} dimensions`, async (t) => {
    const kernel_shape = sizes.map(() => 2);
    const nodes = [
      node('Conv', ['x', weights(6, 2, ...kernel_shape)], 'conv', { group: 2 }),
      after('MaxPool', [], { kernel_shape }),
    ];
    await assertLikeOnnxruntime(t, nodes, { x: randomFloats([2, 4, ...sizes]) });
  });
}
