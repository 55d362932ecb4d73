// Valid models and calls that are out of the ordinary, against onnxruntime.

const assert = require('node:assert/strict');
const fs = require('node:fs');
const path = require('node:path');
const { describe, test } = require('node:test');
const { InferenceSession } = require('../../onnx');
const { assertOutputs, difference } = require('../support/onnx_compare');
const {
  assertLikeOnnxruntime,
  FLOAT,
  floats,
  ints,
  model,
  node,
  onnxruntimeAnswer,
  open,
  openInOnnxruntime,
  randomFloats,
  tensor,
} = require('../support/onnx_models');
const { bytesOf } = require('../support/onnx_proto');
const { tempFolder } = require('../support/temp_folder');

const ramp = (length) => [...Array(length).keys()];

test('Concat leaves out empty inputs, whatever their other sides', async (t) => {
  for (const [empty, axis] of [
    [[0, 0], 0],
    [[0, 0], 1],
    [[0, 5], 0],
    [[3, 0], 1],
    [[0, 2], 0],
  ]) {
    const feeds = { past: tensor('float32', [], empty), x: randomFloats([1, 2]) };
    for (const inputs of [
      ['past', 'x'],
      ['x', 'past', 'x'],
    ])
      await assertLikeOnnxruntime(t, [node('Concat', inputs, 'y', { axis })], feeds, {
        inputs: { past: FLOAT, x: FLOAT },
      });
  }
});

test('of two imports of the standard, the later holds', async (t) => {
  for (const opset of [
    [11, 13],
    [13, 11],
  ])
    await assertLikeOnnxruntime(
      t,
      [node('Softmax', ['x'], 'y', { axis: 1 })],
      { x: randomFloats([2, 3, 4]) },
      { opset },
    );
});

test('an initializer matters only if a node reads it', async (t) => {
  const bfloat16 = { name: 'odd', dims: [1], type: 16, raw: Buffer.alloc(2) };
  const complex = { name: 'odd', dims: [1], type: 14, raw: Buffer.alloc(8) };
  for (const odd of [bfloat16, complex]) {
    await assertLikeOnnxruntime(t, [node('Neg', ['x'])], { x: floats(2) }, { initializers: [odd] });
    const reading = model([node('Cast', ['odd'], 'y', { to: 1 })], { initializers: [odd] });
    await assert.rejects(InferenceSession.create(reading), {
      code: 'ERR_TENON_UNSUPPORTED',
      message: /bfloat16|complex/,
    });
  }
});

test('files that are no ONNX model are named for what they are', async () => {
  const ort = Buffer.from('\x14\0\0\0ORTM\0\0\0\0', 'latin1');
  await assert.rejects(InferenceSession.create(ort), {
    code: 'ERR_TENON_UNSUPPORTED',
    message: /\.ort format/,
  });
  const pointer = Buffer.from('version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n');
  await assert.rejects(InferenceSession.create(pointer), {
    code: 'ERR_TENON_MODEL',
    message: /Git LFS pointer/,
  });
});

describe('run', () => {
  const step = model([node('Add', ['x', floats(1)], 'y')]);

  test('ignores outputs among complete feeds', async (t) => {
    const feeds = { x: floats(1), y: floats(100), unknown: floats(7) };
    assertOutputs(await (await open(t, step)).run(feeds), await onnxruntimeAnswer(step, feeds));
  });

  test('takes an object without an output for options', async (t) => {
    for (const session of [await open(t, step), await openInOnnxruntime(step)])
      assertOutputs(await session.run({ x: floats(1) }, { extra: null }), { y: floats(2) });
  });
});

describe('Resize', () => {
  const resize = (attributes) => [node('Resize', ['x', '', '', 'sizes'], 'y', attributes)];

  for (const coordinates of ['half_pixel', 'pytorch_half_pixel', 'asymmetric', 'align_corners']) {
    test(`picks the same nearest pixels in ${coordinates} coordinates`, async (t) => {
      for (const rounding of ['round_prefer_floor', 'round_prefer_ceil', 'floor', 'ceil']) {
        const attributes = { coordinate_transformation_mode: coordinates, nearest_mode: rounding };
        const bytes = model(resize(attributes), { inputs: { x: FLOAT, sizes: { type: 'int64' } } });
        const [ours, theirs] = [await open(t, bytes), await openInOnnxruntime(bytes)];
        for (const from of [2, 3, 6, 7, 14, 20, 26, 38, 100, 224]) {
          for (const to of [...ramp(40).slice(1), 75, 299, 416]) {
            const feeds = { x: tensor('float32', ramp(from), [1, from]), sizes: ints(1, to) };
            const found = difference((await ours.run(feeds)).y, (await theirs.run(feeds)).y, {
              absolute: 0,
              relative: 0,
            });
            assert(!found, `${rounding}, from ${from} to ${to}: ${found}`);
          }
        }
      }
    });
  }

  test('clips the overshoot of integers', async (t) => {
    const enlarged = (type, low) => {
      const levels = ramp(36).map((at) => (at % 6 < 3 === at < 18 ? low : low + 255));
      const feeds = { x: tensor(type, levels, [1, 1, 6, 6]), sizes: ints(1, 1, 13, 11) };
      const options = { opset: 18, inputs: feeds, outputs: { y: { type } } };
      return [model(resize({ mode: 'cubic', antialias: 1 }), options), feeds];
    };
    // onnxruntime clips int8 as if it were uint8, so its uint8 answer stands for both.
    const { y: expected } = await onnxruntimeAnswer(...enlarged('uint8', 0));
    for (const [type, low] of [
      ['uint8', 0],
      ['int8', -128],
    ]) {
      const [bytes, feeds] = enlarged(type, low);
      const { y } = await (await open(t, bytes)).run(feeds);
      // onnxruntime's weights are in fixed point.
      const largest = Math.max(...ramp(13 * 11).map((at) => Math.abs(y.data[at] - low - expected.data[at])));
      assert(largest <= 1, `${type} is off by ${largest}`);
    }
  });
});

describe('recurrent layers', () => {
  const [UNITS, WIDTH, BATCH] = [3, 2, 3];
  const LAYERS = { RNN: [1, 1], GRU: [3, 2], LSTM: [4, 3] };

  function compare(t, op, attributes, lengths) {
    const ways = attributes.direction === 'bidirectional' ? 2 : 1;
    const rows = LAYERS[op][0] * UNITS;
    const weights = [
      [ways, rows, WIDTH],
      [ways, rows, UNITS],
      [ways, 2 * rows],
    ].map((dims) => randomFloats(dims));
    const states = (op === 'LSTM' ? [1, 2] : [1]).map((seed) => randomFloats([ways, BATCH, UNITS], { seed }));
    const outputs = ['y', 'hidden', 'memory'].slice(0, 1 + states.length);
    const inputs = ['x', ...weights, lengths ? tensor('int32', lengths) : '', ...states];
    const nodes = [node(op, inputs, outputs, { hidden_size: UNITS, ...attributes })];
    const declared = Object.fromEntries(outputs.map((name) => [name, FLOAT]));
    return assertLikeOnnxruntime(t, nodes, { x: randomFloats([4, BATCH, WIDTH]) }, { outputs: declared });
  }

  for (const [op, [, count]] of Object.entries(LAYERS)) {
    for (const name of 'Relu Softsign Softplus HardSigmoid Affine ScaledTanh LeakyRelu Elu ThresholdedRelu'.split(
      ' ',
    )) {
      test(`${op} with ${name}`, async (t) => {
        const each = (value) => Array(count).fill(value);
        await compare(t, op, {
          activations: each(name),
          activation_alpha: each(0.3),
          activation_beta: each(0.4),
        });
      });
    }

    test(`${op} with sequences of no steps`, async (t) => {
      for (const direction of ['forward', 'reverse', 'bidirectional'])
        for (const lengths of [
          [2, 0, 4],
          [0, 0, 0],
        ])
          await compare(t, op, { direction }, lengths);
    });
  }

  test('activations without their parameters', async (t) => {
    for (const name of ['Affine', 'ScaledTanh', 'ThresholdedRelu', 'LeakyRelu', 'Elu', 'HardSigmoid'])
      await compare(t, 'GRU', { activations: [name, 'Tanh'] });
  });

  test('only an activation that takes a parameter uses one up', async (t) => {
    const activations = ['Sigmoid', 'LeakyRelu', 'HardSigmoid', 'HardSigmoid', 'Tanh', 'Elu'];
    const parameters = { activation_alpha: [0.1, 0.2, 0.3, 0.7], activation_beta: [0.4, 0.6] };
    await compare(t, 'LSTM', { direction: 'bidirectional', activations, ...parameters });
  });
});

describe('external data', () => {
  const feeds = { x: floats(1, 2) };

  /** Writes the weights under `folder`, and gives a model that finds them by `entries`. */
  function withWeights(folder, entries) {
    fs.mkdirSync(path.join(folder, 'sub'), { recursive: true });
    fs.writeFileSync(path.join(folder, 'w.bin'), bytesOf(floats(10, 20, 30).data));
    const external = Object.entries({ location: 'w.bin', ...entries }).map(([key, value]) => ({
      key,
      value,
    }));
    return model([node('Add', ['x', 'w'])], {
      initializers: [{ name: 'w', dims: [2], type: 1, location: 1, external }],
    });
  }

  test('may have a length of 0, or a path that leaves a subfolder again', async (t) => {
    for (const entries of [
      { length: '0' },
      { length: '0', offset: '4' },
      { location: 'sub/../w.bin' },
      { location: './w.bin' },
    ]) {
      const file = path.join(tempFolder(t), 'model.onnx');
      fs.writeFileSync(file, withWeights(path.dirname(file), entries));
      assertOutputs(await (await open(t, file)).run(feeds), await onnxruntimeAnswer(file, feeds));
    }
  });

  test('may not leave its folder by a detour', async (t) => {
    const folder = tempFolder(t);
    const file = path.join(folder, 'sub', 'model.onnx');
    fs.writeFileSync(file, withWeights(folder, { location: 'a/../../w.bin' }));
    await assert.rejects(InferenceSession.create(file), {
      code: 'ERR_TENON_MODEL',
      message: /outside its folder/,
    });
  });

  test('comes from the folder that the options name', async (t) => {
    const folder = tempFolder(t);
    const bytes = withWeights(folder, {});
    const options = { extra: { session: { model_external_initializers_file_folder_path: folder } } };
    assertOutputs(
      await (await open(t, bytes, options)).run(feeds),
      await onnxruntimeAnswer(bytes, feeds, options),
    );
  });
});

describe('output metadata is inferred', () => {
  const image = ['batch', 3, 8, 8];
  for (const [kind, dims, nodes, declared] of [
    ['through a convolution', image, [node('Conv', ['x', randomFloats([4, 3, 3, 3])])]],
    ['with open sides', ['batch', 3, 'h', 'w'], [node('Conv', ['x', randomFloats([4, 3, 3, 3])])]],
    ['through a transpose', ['batch', 'steps', 5], [node('Transpose', ['x'], 'y', { perm: [1, 2, 0] })]],
    ['through a product', ['batch', 'steps', 5], [node('MatMul', ['x', randomFloats([5, 2])])]],
    ['through a reshape', [2, 6], [node('Reshape', ['x', ints(-1, 4)])]],
    ['through a reduction', image, [node('GlobalAveragePool', ['x'], 'p'), node('Flatten', ['p'])]],
    ['where the file has names for fixed sizes', [2, 6], [node('Relu', ['x'])], ['rows', 'columns']],
    ['but keeps the names in the file', ['batch', 6], [node('Relu', ['x'])], ['rows', 'columns']],
    [
      'but not from a long stride',
      ['n', 3],
      [node('Slice', ['x', ints(0), ints(1e6), ints(0), ints(4)])],
      ['n', 3],
    ],
    [
      'nor from a limit',
      ['n', 1, 't'],
      [
        node('Slice', ['x', ints(0), ints(100), ints(2)], 's'),
        node('MaxPool', ['s'], 'y', { kernel_shape: [3] }),
      ],
      ['n', 1, 'u'],
    ],
    ['not from an input without a shape', undefined, [node('Relu', ['x'])]],
  ]) {
    test(kind, async (t) => {
      const bytes = model(nodes, {
        inputs: { x: { ...FLOAT, dims } },
        outputs: { y: { ...FLOAT, dims: declared } },
      });
      assert.deepEqual(
        (await open(t, bytes)).outputMetadata,
        (await openInOnnxruntime(bytes)).outputMetadata,
      );
    });
  }
});
