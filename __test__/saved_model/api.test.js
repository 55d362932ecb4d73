// The SavedModel API, as tfjs-node has it and where Tenon adds to it.

const assert = require('node:assert/strict');
const path = require('node:path');
const { test } = require('node:test');
const tf = require('../..');
const { watchFusion } = require('../support/engine_checks');
const { fixture, loadFixture, loadFolder, readCases, toTensors } = require('../support/saved_models');
const { tempFolder } = require('../support/temp_folder');

const { getMetaGraphsFromSavedModel, getNumOfSavedModels, loadSavedModel } = tf.node;
const SIGNATURES = fixture('signatures');

const arrays = (tensors) => tensors.map((tensor) => tensor.arraySync());
const withSizes = (info) => ({ ...info, shape: info.shape.map((dimension) => dimension.getSize()) });

test('a tensor, an array or a map goes in, and the same form comes out', async (t) => {
  const dense = await loadFixture(t, 'signatures');
  const x = tf.tensor([[255, 510]]);
  assert.deepEqual(dense.predict(x).arraySync(), [[7, 10]]);
  assert.deepEqual(arrays(dense.predict([x])), [[[7, 10]]]);
  assert.deepEqual(dense.predict({ x }).y.arraySync(), [[7, 10]]);
});

test('arrays are in the alphabetical order of the keys', async (t) => {
  const [pair, split] = [
    await loadFixture(t, 'signatures', 'pair'),
    await loadFixture(t, 'signatures', 'split'),
  ];
  const [a, b] = [tf.tensor([5]), tf.tensor([1])];
  assert.deepEqual(arrays(pair.predict([a, b])), [[4], [6]]);
  assert.deepEqual(arrays(await pair.predictAsync([a, b])), [[4], [6]]);
  assert.deepEqual(arrays(split.predict(a)), [[6], [4]]);
});

test('declared shapes are not enforced', async (t) => {
  const split = await loadFixture(t, 'signatures', 'split');
  assert.deepEqual(split.predict({ x: tf.zeros([2, 2]) }).high.shape, [2, 2]);
});

test('inputs, outputs and outputNodeNames describe the signature', async (t) => {
  const model = await loadFixture(t, 'signatures');
  const matrix = { dtype: 'float32', tfDtype: 'DT_FLOAT', shape: [-1, 2] };
  assert.deepEqual(model.inputs.map(withSizes), [{ ...matrix, name: 'serving_default_x' }]);
  const [{ name }] = model.outputs;
  assert.match(name, /^StatefulPartitionedCall(_\d)?$/);
  assert.deepEqual(model.outputs.map(withSizes), [{ ...matrix, name }]);
  assert.deepEqual(model.outputNodeNames, { y: `${name}:0` });
});

test('getMetaGraphsFromSavedModel lists tags and signatures, without the init op', async () => {
  const [{ tags, signatureDefs }, ...others] = await getMetaGraphsFromSavedModel(SIGNATURES);
  assert.deepEqual([tags, others], [['serve'], []]);
  assert.deepEqual(Object.keys(signatureDefs), ['gather', 'pair', 'serving_default', 'split', 'unknown_ops']);
  const indices = { dtype: 'int32', tfDtype: 'DT_INT32', name: 'gather_i:0', shape: [-1] };
  assert.deepEqual(withSizes(signatureDefs.gather.inputs.i), indices);

  const [{ signatureDefs: byType }] = await getMetaGraphsFromSavedModel(fixture('dtypes'));
  const typesOf = (name) => [byType[name].inputs.x.dtype, byType[name].inputs.x.tfDtype];
  assert.deepEqual(['int64', 'uint8', 'float64', 'string'].map(typesOf), [
    ['int32', 'DT_INT64'],
    ['int32', 'DT_UINT8'],
    ['float32', 'DT_DOUBLE'],
    ['string', 'DT_STRING'],
  ]);
});

test('tags choose a meta graph, in any order', async () => {
  const metaGraphs = await getMetaGraphsFromSavedModel(fixture('tf1_dense'));
  assert.deepEqual(
    metaGraphs.map(({ tags }) => tags.toSorted()),
    [['serve'], ['other', 'serve']],
  );
  const models = [];
  for (const tags of [['serve'], ['other', 'serve'], ['serve', 'other']]) {
    models.push(await loadSavedModel(fixture('tf1_dense'), tags));
  }
  const [first, ...others] = arrays(models.map((model) => model.predict(tf.ones([1, 3]))));
  assert.deepEqual(others, [first, first]);
  assert.equal(getNumOfSavedModels(), 2);
  for (const model of models) model.dispose();
});

test("a failed load has tfjs-node's message, and counts for nothing", async (t) => {
  const empty = tempFolder(t);
  const noFile = {
    code: 'ERR_TENON_IO',
    message: `There is no saved_model.pb file in the directory: ${empty}`,
  };
  await assert.rejects(loadSavedModel(empty), noFile);
  await assert.rejects(getMetaGraphsFromSavedModel(empty), noFile);
  await assert.rejects(loadSavedModel(SIGNATURES, ['x']), {
    message: 'The SavedModel does not have tags: x',
  });
  for (const name of ['x', 'constructor', '__saved_model_init_op']) {
    const message = `The SavedModel does not have signature: ${name}`;
    await assert.rejects(loadSavedModel(SIGNATURES, ['serve'], name), { message });
  }
  assert.equal(getNumOfSavedModels(), 0);
});

test('every unknown op that a signature reaches is listed at load', async () => {
  const refusal = { code: 'ERR_TENON_UNSUPPORTED', message: /Cholesky.*MatrixSquareRoot/s };
  await assert.rejects(loadSavedModel(SIGNATURES, ['serve'], 'unknown_ops'), refusal);
});

test('loads of one path count once, until the last is disposed', async () => {
  const [first, second] = [
    await loadSavedModel(SIGNATURES),
    await loadSavedModel(SIGNATURES, ['serve'], 'pair'),
  ];
  const other = await loadSavedModel(fixture('cond'));
  const counts = [getNumOfSavedModels()];
  for (const model of [first, other]) {
    model.dispose();
    counts.push(getNumOfSavedModels());
  }
  assert.deepEqual(arrays(second.predict([tf.tensor([3]), tf.tensor([1])])), [[2], [4]]);
  second.dispose();
  assert.deepEqual([...counts, getNumOfSavedModels()], [2, 2, 1, 0]);
});

test('a disposed model refuses all use', async () => {
  const model = await loadSavedModel(SIGNATURES);
  const [x, { name }] = [tf.ones([1, 2]), model.outputs[0]];
  model.dispose();
  const deleted = { code: 'ERR_TENON_INVALID_HANDLE', message: 'The TFSavedModel has already been deleted!' };
  assert.throws(() => model.predict(x), deleted);
  assert.throws(() => model.execute({ x }, name), deleted);
  assert.throws(() => model.intercept(name, () => {}), deleted);
  assert.throws(() => model.rewire(name, 0, name), deleted);
  await assert.rejects(model.predictAsync(x), deleted);
  assert.throws(() => model.dispose(), { message: 'This SavedModel has already been deleted.' });
});

test('bad inputs are errors that name the cause, and the model still works', async (t) => {
  const [dense, gather] = [await loadFixture(t, 'signatures'), await loadFixture(t, 'signatures', 'gather')];
  const [x, disposed] = [tf.tensor([[255, 510]]), tf.ones([1, 2])];
  disposed.dispose();
  const keys = 'The model signatureDef input names are x, however the provided input names are z.';
  const count = 'Length of input op names (1) does not match the length of input tensors (2).';
  const mistakes = [
    [dense, { z: x }, { message: keys }],
    [dense, [x, x], { message: count }],
    [dense, x.toInt(), { code: 'ERR_TENON_DTYPE', message: /float32.*int32|int32.*float32/ }],
    [dense, tf.ones([1, 3]), { code: 'ERR_TENON_SHAPE', message: /product/ }],
    [dense, disposed, { code: 'ERR_TENON_INVALID_HANDLE' }],
    [dense, { x: [[1, 2]] }, { code: 'ERR_TENON_INVALID_ARGUMENT' }],
    [gather, tf.tensor([77], [1], 'int32'), { code: /^ERR_TENON_/, message: /77/ }],
  ];
  for (const [model, inputs, error] of mistakes) {
    assert.throws(() => model.predict(inputs), error);
    await assert.rejects(model.predictAsync(inputs), error);
  }
  assert.deepEqual(dense.predict(x).arraySync(), [[7, 10]]);
});

test('outputs obey tidy, and a model loaded earlier survives it', async (t) => {
  const split = await loadFixture(t, 'signatures', 'split');
  const before = tf.memory().numTensors;
  for (const value of [1, 2]) {
    const high = tf.tidy(() => split.predict(tf.tensor([value]))[0]);
    assert.deepEqual([high.arraySync(), tf.memory().numTensors], [[value + 1], before + 1]);
    high.dispose();
  }
});

test('an int64 output is labelled int32, reads as BigInts, and works in ops', async (t) => {
  const model = await loadFixture(t, 'dtypes', 'int64');
  const { same, next } = model.predict({ x: tf.tensor([-1, 0, 1], [3], 'int32') });
  assert.deepEqual([same.dtype, same.dataSync()], ['int32', BigInt64Array.of(-1n, 0n, 1n)]);
  assert.deepEqual(same.reshape([1, 3]).arraySync(), [[-1n, 0n, 1n]]);
  assert.deepEqual(same.toInt().dataSync(), Int32Array.of(-1, 0, 1));
  assert.deepEqual(same.toFloat().dataSync(), Float32Array.of(-1, 0, 1));
  assert.deepEqual(tf.gather([7, 8, 9], next).arraySync(), [7, 8, 9]);
  assert.deepEqual(Array.from(same.add(next).dataSync(), Number), [-1, 1, 3]);
  assert.match(same.toString(), /-1n?, *0n? *, *1/);
  assert.deepEqual(model.predict({ x: next }).next.arraySync(), [1n, 2n, 3n]);
});

test('a uint8 input takes any numbers, wrapped', async (t) => {
  const reverse = await loadFixture(t, 'dtypes', 'uint8');
  assert.deepEqual(reverse.predict(tf.tensor([-1, 300, 1.7])).dataSync(), Int32Array.of(1, 44, 255));
});

test('overlapping calls get their own answers, though their inputs and model are disposed', async () => {
  const model = await loadSavedModel(fixture('loops'), ['serve'], 'collatz');
  const inputs = [27, 1, 6, 7, 97, 2, 9, 3].map((n) => tf.scalar(n, 'int32'));
  const pending = inputs.map((n) => model.predictAsync(n));
  tf.dispose(inputs);
  model.dispose();
  assert.deepEqual(arrays(await Promise.all(pending)), [111, 0, 8, 16, 118, 1, 19, 7]);
});

for (const name of ['keras2_cnn', 'keras3_cnn']) {
  test(`the batch norms of ${name} fuse into its convolutions`, async (t) => {
    const settings = tf.tenon.configure();
    t.after(() => tf.tenon.configure(settings));
    tf.tenon.configure({ defer: true });
    const [model, image] = [await loadFixture(t, name), tf.ones([1, 128, 128, 3])];
    const fused = watchFusion();
    await model.predict(image).data();
    const counts = fused();
    // Two batch norms, a ReLU6 and the residual sum.
    assert(counts.epilogueOps >= 4 && counts.foldedPads === 1, JSON.stringify(counts));
  });
}

test('100 rounds of load, run and dispose leave memory where it began', async () => {
  const held = () => {
    tf.tenon.flush();
    const { handles, liveBytes } = tf.tenon.stats();
    return { handles, liveBytes, tensors: tf.memory().numTensors, models: getNumOfSavedModels() };
  };
  const before = held();
  const names = ['keras3_cnn', 'lstm', 'lookup', 'tf1_loops', 'images'];
  for (let round = 0; round < 100; round++) {
    const folder = fixture(names[round % names.length]);
    const [{ signature, inputs }] = readCases(folder);
    const [model, feeds] = [await loadSavedModel(folder, ['serve'], signature), toTensors(inputs)];
    if (round % 3 === 0) model.intercept('Placeholder', (tensor) => tensor.clone());
    tf.dispose([model.predict(feeds), await model.predictAsync(feeds), feeds]);
    if (round === 0) assert(held().liveBytes > before.liveBytes, 'weights are not counted');
    model.dispose();
  }
  assert.deepEqual(held(), before);
});

test('two spellings of a folder share its variables', async (t) => {
  const folder = fixture('counter');
  const other = `./${path.relative('.', folder)}/`;
  const [adder, scaler] = [await loadFolder(t, folder, 'add'), await loadFolder(t, other, 'scale')];
  const { after } = adder.predict({ x: tf.tensor([5, 7]) });
  assert.deepEqual(scaler.predict(tf.ones([2])).arraySync(), after.arraySync());
});
