// Damaged, malicious and unsupported ONNX models, and weights kept in other files.

const assert = require('node:assert/strict');
const fs = require('node:fs');
const path = require('node:path');
const { test } = require('node:test');
const protobuf = require('protobufjs');
const { InferenceSession } = require('../../onnx');
const { FLOAT, floats, ints, model, node, open, randomFloats, scalar } = require('../support/onnx_models');
const { bytesOf, tensorProto } = require('../support/onnx_proto');
const { seededRandom } = require('../support/seeded_random');
const { tempFolder } = require('../support/temp_folder');

const MAX_DEPTH = 30;
const create = (source) => InferenceSession.create(source);
const badModel = (message) => ({ code: 'ERR_TENON_MODEL', message });

const SMALL_CNN = model([
  node('Conv', ['x', randomFloats([2, 1, 2, 2]), floats(1, 2)], 'conv', {
    strides: [1, 2],
    pads: [1, 0, 0, 1],
  }),
  node('MaxPool', ['conv'], 'pool', { kernel_shape: [2, 2] }),
  node('Slice', ['pool', ints(1), ints(9), ints(2)], 'slice'),
  node('Transpose', ['slice'], 'turned', { perm: [0, 2, 3, 1] }),
  node('Reshape', ['turned', ints(-1, 2)], 'rows'),
  node('Gemm', ['rows', randomFloats([3, 2])], 'logits', { transB: 1 }),
  node('Softmax', ['logits']),
]);

test('a missing file, and a folder, are named', async (t) => {
  const folder = tempFolder(t);
  for (const source of [path.join(folder, 'absent.onnx'), folder]) {
    await assert.rejects(
      create(source),
      ({ code, message }) => code === 'ERR_TENON_IO' && message.includes(source),
    );
  }
});

test('a model cut anywhere, or that is no model, is refused', async () => {
  for (let length = 0; length < SMALL_CNN.length; length++) {
    await assert.rejects(create(SMALL_CNN.subarray(0, length)), badModel(/truncated|corrupt/));
  }
  await assert.rejects(create(Buffer.from('<html>Not found</html>')), badModel(/corrupt/));
});

test('random damage gives an answer or a coded error', async () => {
  const [random, outcomes] = [seededRandom(1), new Set()];
  for (let round = 0; round < 1500; round++) {
    const bytes = Uint8Array.from(SMALL_CNN);
    bytes[random.below(bytes.length)] ^= 1 << random.below(8);
    let session;
    try {
      session = await create(bytes);
      await session.run({ x: randomFloats([1, 1, 5, 6]) });
      outcomes.add('answer');
    } catch (error) {
      assert.match(`${error.code}`, /^ERR_TENON_(?!INTERNAL)/, error);
      outcomes.add('error');
    }
    await session?.release();
  }
  assert.equal(outcomes.size, 2);
});

test('cycles and values that do not exist are refused', async () => {
  await assert.rejects(create(model([node('Add', ['x', 'y'])])), badModel(/cycl/));
  await assert.rejects(create(model([node('Add', ['x', 'z']), node('Neg', ['y'], 'z')])), badModel(/cycl/));
  await assert.rejects(create(model([node('Neg', ['nowhere'])])), badModel(/nowhere/));
});

test('a weight whose data does not fill its shape is refused, without allocating it', async () => {
  for (const dims of [[3], [2 ** 20, 2 ** 10], [2 ** 40, 2 ** 40], [-2]]) {
    const initializers = [{ ...tensorProto(floats(1, 2), 'weight'), dims }];
    await assert.rejects(create(model([node('Add', ['x', 'weight'])], { initializers })), badModel(/weight/));
  }
});

function nestedIf(depth) {
  const [name, other] = [`level${depth}`, `other${depth}`];
  if (depth === 0) return node('Neg', ['x'], name);
  const branch = (inner) => ({ nodes: [inner], outputs: { [inner.outputs[0]]: FLOAT } });
  const branches = {
    then_branch: branch(nestedIf(depth - 1)),
    else_branch: branch(node('Abs', ['x'], other)),
  };
  return node('If', ['flag'], name, branches);
}

test(`branches nest up to ${MAX_DEPTH} deep`, async (t) => {
  const { recursionLimit } = protobuf.util;
  t.after(() => Object.assign(protobuf.util, { recursionLimit }));
  protobuf.util.recursionLimit = 1000;
  const feeds = { x: floats(2), flag: scalar('bool', 1) };
  const nested = (depth) => model([nestedIf(depth), node('Identity', [`level${depth}`])], { inputs: feeds });
  const session = await open(t, nested(MAX_DEPTH));
  assert.deepEqual([...(await session.run(feeds)).y.data], [-2]);
  await assert.rejects(create(nested(MAX_DEPTH + 1)), badModel(new RegExp(`deep.*${MAX_DEPTH}`)));
  await assert.rejects(create(nested(200)), badModel(/nested deeper/));
});

test('every unsupported op and attribute is listed at load', async () => {
  const nodes = [
    node('Mortise', ['x'], 'a'),
    { ...node('Relu', ['a'], 'b'), domain: 'com.example' },
    node('Softmax', ['b'], 'c', { temperature: 0.5 }),
    node('Pad', ['c', ints(1, 1)], 'y', { mode: 'spiral' }),
  ];
  const message = /(?=.*Mortise)(?=.*com\.example)(?=.*temperature)(?=.*spiral)/s;
  await assert.rejects(create(model(nodes, { domains: ['com.example'] })), {
    code: 'ERR_TENON_UNSUPPORTED',
    message,
  });
});

test('the list reaches past an unsupported op, into branches and other domains', async () => {
  const branch = (op) => ({
    nodes: [node(op, ['b'], `of_${op}`)],
    outputs: { [`of_${op}`]: { type: 'float32' } },
  });
  const nodes = [
    node('com.microsoft.Dovetail', ['x'], ['a', 'flag']),
    node('com.microsoft.SkipLayerNormalization', ['a', 'a', 'a'], 'b'),
    node('If', ['flag'], 'c', { then_branch: branch('Rabbet'), else_branch: branch('Dado') }),
    node('ai.onnx.ml.DictVectorizer', ['c']),
  ];
  await assert.rejects(create(model(nodes)), {
    code: 'ERR_TENON_UNSUPPORTED',
    message: /: Dado, Rabbet, ai\.onnx\.ml\.DictVectorizer, com\.microsoft\.Dovetail$/,
  });
});

test("an opset from the future, and opset 6's own kind of broadcasting, are refused", async () => {
  const refusal = (message) => ({ code: 'ERR_TENON_UNSUPPORTED', message });
  await assert.rejects(create(model([node('Add', ['x', 'x'])], { opset: 99 })), refusal(/opset 99/));
  const alongRows = node('Add', ['x', floats(1, 2)], 'y', { broadcast: 1, axis: 0 });
  await assert.rejects(create(model([alongRows], { opset: 6 })), refusal(/Add/));
});

/** Writes model/model.onnx, whose weight lies as `place` says, and the floats 1 to 4 in model/data/ and above. */
function withExternalWeight(t, place) {
  const outer = tempFolder(t);
  const file = path.join(outer, 'model', 'model.onnx');
  fs.mkdirSync(path.join(outer, 'model', 'data'), { recursive: true });
  for (const name of ['model/data/weights.bin', 'private.bin']) {
    fs.writeFileSync(path.join(outer, name), bytesOf(floats(1, 2, 3, 4).data));
  }
  const external = Object.entries(place(outer)).map(([key, value]) => ({ key, value: `${value}` }));
  const initializers = [{ name: 'weight', dims: [2], type: 1, location: 1, external }];
  fs.writeFileSync(file, model([node('Add', ['x', 'weight'])], { initializers }));
  return file;
}

const INSIDE = { location: 'data/weights.bin', offset: 4, length: 8 };

test("external data is read from the model's folder, or from the options", async (t) => {
  const file = withExternalWeight(t, () => INSIDE);
  const externalData = [{ path: INSIDE.location, data: bytesOf(floats(1, 2, 3).data) }];
  for (const session of [await open(t, file), await open(t, fs.readFileSync(file), { externalData })]) {
    assert.deepEqual([...(await session.run({ x: floats(10) })).y.data], [12, 13]);
  }
  await assert.rejects(create(fs.readFileSync(file)), { code: 'ERR_TENON_IO', message: /weights\.bin/ });
});

test('external data cannot lie outside the folder, or outside its file', async (t) => {
  const places = [
    [() => ({ location: '../private.bin' }), badModel(/outside/)],
    [() => ({ location: 'data/../../private.bin' }), badModel(/outside/)],
    [(outer) => ({ location: path.join(outer, 'private.bin') }), badModel(/outside/)],
    [() => ({ location: 'absent.bin' }), { code: 'ERR_TENON_IO', message: /absent\.bin/ }],
    [() => ({ offset: 12 }), badModel(/truncated/)],
    [() => ({ offset: 2n ** 64n - 4n }), badModel(/truncated/)],
    [() => ({ offset: -4 }), badModel(/offset/)],
    [() => ({ length: 4 }), badModel(/weight/)],
  ];
  for (const [place, error] of places) {
    await assert.rejects(create(withExternalWeight(t, (outer) => ({ ...INSIDE, ...place(outer) }))), error);
  }
});

test('a range of integers with a step of a half is refused', async (t) => {
  const session = await open(
    t,
    model([node('Range', [scalar('int64', 0), scalar('int64', 3), 'x'])], {
      outputs: { y: { type: 'int64' } },
    }),
  );
  await assert.rejects(session.run({ x: scalar('float32', 0.5) }), { code: 'ERR_TENON_INVALID_ARGUMENT' });
});
