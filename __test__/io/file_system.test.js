const assert = require('node:assert/strict');
const fs = require('node:fs');
const path = require('node:path');
const { test } = require('node:test');
const { pathToFileURL } = require('node:url');
const tf = require('@tensorflow/tfjs-node');
const { linearModel, predictTen } = require('../support/linear_model');
const { runProgram } = require('../support/run_node');
const { tempFolder } = require('../support/temp_folder');

const floats = (...values) => Buffer.from(Float32Array.from(values).buffer);
const vector = (name, length) => ({ name, shape: [length], dtype: 'float32' });
const failsWith = (code, text) => (error) => {
  assert.equal(error.code, code);
  assert.ok(error.message.includes(text), error.message);
  return true;
};

/** Writes a model whose groups are `{ shards: { name: bytes }, weights }`, and gives its `model.json`. */
function writeModel(folder, ...groups) {
  const weightsManifest = groups.map(({ shards, weights }) => ({ paths: Object.keys(shards), weights }));
  for (const [name, bytes] of groups.flatMap(({ shards }) => Object.entries(shards))) {
    fs.writeFileSync(path.join(folder, name), bytes);
  }
  const file = path.join(folder, 'model.json');
  fs.writeFileSync(file, JSON.stringify({ modelTopology: {}, weightsManifest }));
  return file;
}

async function loadValues(file) {
  const { weightData, weightSpecs } = await tf.io.fileSystem(file).load();
  const weights = Object.entries(tf.io.decodeWeights(weightData, weightSpecs));
  return Object.fromEntries(weights.map(([name, tensor]) => [name, tensor.arraySync()]));
}

test('a model is saved into nested folders as two files, and loads again', async (t) => {
  const folder = path.join(tempFolder(t), 'a', 'b');
  const model = linearModel(2, 1);
  model.setUserDefinedMetadata({ labels: ['é'] });
  const { modelArtifactsInfo } = await model.save(`file://${folder}`);
  assert.equal(modelArtifactsInfo.weightDataBytes, 8);
  assert.deepEqual(fs.readdirSync(folder).sort(), ['model.json', 'weights.bin']);
  assert.equal(await predictTen(`file://${folder}/model.json`), 21);
  const loaded = await tf.loadLayersModel(`file://${folder}/model.json`);
  assert.deepEqual(loaded.getUserDefinedMetadata(), { labels: ['é'] });
});

test('a graph model keeps its signature and initializer', async (t) => {
  const folder = tempFolder(t);
  const parts = { modelTopology: { node: [] }, signature: { inputs: {} }, modelInitializer: { node: [] } };
  await tf.io.fileSystem(folder).save(parts);
  const { modelTopology, signature, modelInitializer } = await tf.io
    .fileSystem(`${folder}/model.json`)
    .load();
  assert.deepEqual({ modelTopology, signature, modelInitializer }, parts);
});

test('paths may be relative, raw, percent-encoded or URL objects', async (t) => {
  const folder = path.join(tempFolder(t), 'my modèl #1');
  await linearModel(2, 1).save(pathToFileURL(folder).href);
  const file = path.join(folder, 'model.json');
  for (const source of [
    `file://${file}`,
    `file://${path.relative(process.cwd(), file)}`,
    pathToFileURL(file).href,
    tf.io.fileSystem(file),
    tf.io.fileSystem(pathToFileURL(file)),
  ]) {
    assert.equal(await predictTen(source), 21);
  }
});

test('a literal % in a name wins over its decoded form', async (t) => {
  const root = tempFolder(t);
  await linearModel(1, 0).save(tf.io.fileSystem(`${root}/a b`));
  await linearModel(2, 0).save(tf.io.fileSystem(`${root}/a%20b`));
  assert.equal(await predictTen(`file://${root}/a%20b/model.json`), 20);
  for (const name of ['100%', 'x%2Fy', '%2E%2E'])
    await linearModel(3, 0).save(`file://${root}/a%20b/${name}`);
  const expected = ['%2E%2E', '100%', 'model.json', 'weights.bin', 'x%2Fy'];
  assert.deepEqual(fs.readdirSync(`${root}/a%20b`).sort(), expected);
});

test('model.json may have a byte order mark, CRLF, or be UTF-16', async (t) => {
  const folder = tempFolder(t);
  await linearModel(2, 1).save(`file://${folder}`);
  const file = path.join(folder, 'model.json');
  const text = `\ufeff${JSON.stringify(JSON.parse(fs.readFileSync(file)), null, 2).replaceAll('\n', '\r\n')}`;
  for (const bytes of [
    Buffer.from(text),
    Buffer.from(text, 'utf16le'),
    Buffer.from(text, 'utf16le').swap16(),
  ]) {
    fs.writeFileSync(file, bytes);
    assert.equal(await predictTen(`file://${file}`), 21);
  }
});

test('quantised, float16 and string weights load, across shards', async (t) => {
  const bytes = Buffer.from([0, 4, 1, 1, 0x00, 0x3c, 0x00, 0xc1, 2, 0, 0, 0, 104, 105]);
  const file = writeModel(tempFolder(t), {
    shards: { 'a.bin': bytes.subarray(0, 7), 'b.bin': bytes.subarray(7) },
    weights: [
      { ...vector('uint8', 2), quantization: { dtype: 'uint8', min: -1, scale: 0.5 } },
      { ...vector('uint16', 1), quantization: { dtype: 'uint16', min: 0, scale: 2 } },
      { ...vector('float16', 2), quantization: { dtype: 'float16' } },
      { name: 'text', shape: [1], dtype: 'string' },
    ],
  });
  assert.deepEqual(await loadValues(file), {
    uint8: [-1, 1],
    uint16: [514],
    float16: [1, -2.5],
    text: ['hi'],
  });
  fs.truncateSync(path.join(path.dirname(file), 'b.bin'), 6);
  await assert.rejects(loadValues(file), failsWith('ERR_TENON_MODEL', 'b.bin (6 bytes) is cut short'));
});

test("spare bytes in one group do not shift the next group's weights", async (t) => {
  const file = writeModel(
    tempFolder(t),
    { shards: { 'a.bin': floats(1, 99) }, weights: [vector('a', 1)] },
    { shards: { 'b.bin': floats(2) }, weights: [vector('b', 1)] },
  );
  assert.deepEqual(await loadValues(file), { a: [1], b: [2] });
});

test('a missing or short shard is named', async (t) => {
  const folder = tempFolder(t);
  const shards = { 'a.bin': floats(1, 2), 'b.bin': floats(3, 4), 'c.bin': floats(5, 6) };
  for (const name of Object.keys(shards)) {
    const file = writeModel(folder, { shards, weights: [vector('w', 6)] });
    const shard = path.join(folder, name);
    fs.truncateSync(shard, 5);
    const short = `Weight file ${shard} (5 bytes) is cut short: the model needs 3 more bytes.`;
    await assert.rejects(loadValues(file), { code: 'ERR_TENON_MODEL', message: short });
    fs.rmSync(shard);
    const missing = `Weight file ${shard} does not exist: loading failed`;
    await assert.rejects(loadValues(file), { code: 'ERR_TENON_IO', message: missing });
  }
});

test('a Git LFS pointer is recognised', async (t) => {
  const shards = { 'a.bin': 'version https://git-lfs.github.com/spec/v1\n' };
  const file = writeModel(tempFolder(t), { shards, weights: [vector('w', 1000)] });
  await assert.rejects(loadValues(file), failsWith('ERR_TENON_MODEL', 'a.bin is a Git LFS pointer'));
});

test('what is not a model gets an error that says so', async (t) => {
  const folder = tempFolder(t);
  const file = path.join(folder, 'model.json');
  await assert.rejects(
    loadValues(file),
    failsWith('ERR_TENON_IO', `Path ${file} does not exist: loading failed`),
  );
  await assert.rejects(
    loadValues(folder),
    failsWith('ERR_TENON_IO', 'Loading from a directory is not supported.'),
  );
  for (const text of ['', '<html>', 'null', '{"name": "x"}', '{"weightsManifest": [{"paths": "a.bin"}]}']) {
    fs.writeFileSync(file, text);
    await assert.rejects(loadValues(file), failsWith('ERR_TENON_MODEL', file));
  }
  await assert.rejects(
    linearModel(1, 0).save(`file://${file}`),
    failsWith('ERR_TENON_IO', 'exists as a file'),
  );
  for (const location of [undefined, ['one'], new URL('data:,x')]) {
    assert.throws(() => tf.io.fileSystem(location), { code: 'ERR_TENON_INVALID_ARGUMENT' });
  }
});

test('a binary topology loads with its manifest', async (t) => {
  const folder = tempFolder(t);
  const weights = [vector('w', 1)];
  fs.writeFileSync(`${folder}/model.pb`, 'topology');
  fs.writeFileSync(`${folder}/manifest.json`, JSON.stringify([{ paths: ['w.bin'], weights }]));
  fs.writeFileSync(`${folder}/w.bin`, floats(7));
  const [handler] = tf.io.getLoadHandlers([`file://${folder}/model.pb`, `file://${folder}/manifest.json`]);
  const { modelTopology, weightSpecs, weightData } = await handler.load();
  assert.deepEqual(
    [`${modelTopology}`, weightSpecs, [...new Float32Array(weightData)]],
    ['topology', weights, [7]],
  );
});

test('weight data in several buffers is saved whole', async (t) => {
  const folder = tempFolder(t);
  const weightData = [Float32Array.of(1, 2).buffer, Float32Array.of(3, 4).buffer];
  await tf.io.fileSystem(folder).save({ modelTopology: {}, weightSpecs: [vector('w', 4)], weightData });
  assert.deepEqual(await loadValues(`${folder}/model.json`), { w: [1, 2, 3, 4] });
});

test('a failed save leaves the old model, and nothing else', async (t) => {
  const folder = tempFolder(t);
  const file = writeModel(folder, { shards: { 'old.bin': floats(1) }, weights: [vector('w', 1)] });
  fs.mkdirSync(path.join(folder, 'weights.bin'));
  await assert.rejects(linearModel(2, 1).save(`file://${folder}`), failsWith('ERR_TENON_IO', 'weights.bin'));
  assert.deepEqual(await loadValues(file), { w: [1] });
  assert.deepEqual(fs.readdirSync(folder).sort(), ['model.json', 'old.bin', 'weights.bin']);
});

test('a process that dies at any step of a save leaves a whole model', async (t) => {
  async function saveAndDie(tf, folder, renamesLeft) {
    const files = require('node:fs/promises');
    const { rename } = files;
    files.rename = (...paths) => (renamesLeft-- > 0 ? rename(...paths) : process.exit(9));
    const weightSpecs = [{ name: 'after', shape: [2], dtype: 'float32' }];
    await tf.io
      .fileSystem(folder)
      .save({ modelTopology: {}, weightSpecs, weightData: Float32Array.of(2, 3).buffer });
  }
  for (const [renames, expected] of [{ before: [1] }, { after: [2, 3] }, { after: [2, 3] }].entries()) {
    const folder = tempFolder(t);
    const file = writeModel(folder, { shards: { 'weights.bin': floats(1) }, weights: [vector('before', 1)] });
    assert.equal(runProgram(saveAndDie, folder, renames).status, 9);
    assert.deepEqual(await loadValues(file), expected);
  }
});

test('of overlapping saves, the last wins', async (t) => {
  const folder = tempFolder(t);
  const save = (length) =>
    tf.io.fileSystem(folder).save({
      modelTopology: {},
      weightSpecs: [vector('w', length)],
      weightData: new Float32Array(length).fill(length).buffer,
    });
  await Promise.all([1_000_000, 1000, 2].map(save));
  assert.deepEqual(await loadValues(`${folder}/model.json`), { w: [2, 2] });
});

test('a load that a save overtakes does not mix the two models', async (t) => {
  const folder = tempFolder(t);
  const file = writeModel(folder, { shards: { 'weights.bin': floats(1) }, weights: [vector('before', 1)] });
  const { readFile } = fs.promises;
  const reading = t.mock.method(fs.promises, 'readFile', async (name) => {
    const bytes = await readFile(name);
    reading.mock.restore();
    const weightData = Float32Array.of(2).buffer;
    await tf.io.fileSystem(folder).save({ modelTopology: {}, weightSpecs: [vector('after', 1)], weightData });
    return bytes;
  });
  assert.deepEqual(await loadValues(file), { after: [2] });
});
