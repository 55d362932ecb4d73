// Where model.json files come from, and which copy of TF.js asks for them.

const assert = require('node:assert/strict');
const { once } = require('node:events');
const fs = require('node:fs');
const http = require('node:http');
const path = require('node:path');
const { test } = require('node:test');
const { inspect } = require('node:util');
const tf = require('../..');
const { resultOf } = require('../support/run_node');
const { tempFolder } = require('../support/temp_folder');

/** Gives [[11]] for [[1, 2]]. `layer` changes the description of its one layer. */
function writeKeras3Model(t, layer = {}) {
  const dtype = { module: 'keras', class_name: 'DTypePolicy', config: { name: 'float32' } };
  const config = { name: 'dense', dtype, units: 1, use_bias: false, activation: 'linear', ...layer.config };
  const layers = [
    { class_name: 'InputLayer', config: { name: 'input', batch_shape: [null, 2] } },
    { module: 'keras.layers', class_name: 'Dense', ...layer, config },
  ];
  const weights = [{ name: 'sequential/dense/kernel', shape: [2, 1], dtype: 'float32' }];
  const json = {
    modelTopology: { model_config: { class_name: 'Sequential', config: { name: 'sequential', layers } } },
    weightsManifest: [{ paths: ['weights.bin'], weights }],
  };
  const file = path.join(tempFolder(t), 'model.json');
  fs.writeFileSync(file, JSON.stringify(json));
  fs.writeFileSync(path.join(file, '..', 'weights.bin'), Float32Array.of(3, 4));
  return file;
}

async function writeModel(t) {
  const folder = tempFolder(t);
  await (await tf.loadLayersModel(`file://${writeKeras3Model(t)}`)).save(`file://${folder}`);
  return path.join(folder, 'model.json');
}

const answerOf = async (url) => (await tf.loadLayersModel(url)).predict(tf.tensor([[1, 2]])).arraySync();

async function serveFolder(t, folder) {
  const server = http.createServer((request, response) => {
    fs.readFile(path.join(folder, path.basename(request.url)), (error, bytes) =>
      response.writeHead(error ? 404 : 200).end(bytes),
    );
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  t.after(() => server.close());
  return `127.0.0.1:${server.address().port}`;
}

test('file://localhost is a local path', async (t) => {
  assert.deepEqual(await answerOf(`file://localhost${await writeModel(t)}`), [[11]]);
});

test('a Keras 3 model loads from a file and over HTTP', async (t) => {
  const file = writeKeras3Model(t);
  const url = `http://${await serveFolder(t, path.dirname(file))}/model.json`;
  for (const source of [`file://${file}`, url, tf.io.nodeHTTPRequest(url)])
    assert.deepEqual(await answerOf(source), [[11]]);
});

test('what a Keras 3 model needs and Tenon lacks is named', async (t) => {
  for (const [layer, message] of [
    [{ class_name: 'MultiHeadAttention' }, /MultiHeadAttention/],
    [{ config: { lora_rank: 4 } }, /Dense \(lora_rank = 4\)/],
    [{ config: { activation: 'sparsemax' } }, /Dense \(the activation sparsemax\)/],
    [{ config: { dtype: { config: { name: 'int8_from_float32' } } } }, /Dense \(dtype int8_from_float32\)/],
  ]) {
    const url = `file://${writeKeras3Model(t, layer)}`;
    await assert.rejects(tf.loadLayersModel(url), { code: 'ERR_TENON_UNSUPPORTED', message });
  }
});

test("no error holds a URL's password", async (t) => {
  const host = await serveFolder(t, tempFolder(t));
  const model = await tf.loadLayersModel(`file://${writeKeras3Model(t)}`);
  const [remote, local] = [
    `http://ann:hunter2@${host}/model.json`,
    'file://ann:hunter2@localhost/model.json',
  ];
  for (const attempt of [
    () => tf.loadLayersModel(remote),
    () => tf.loadGraphModel(remote),
    () => tf.loadLayersModel(tf.io.nodeHTTPRequest(remote)),
    () => tf.loadLayersModel(local),
    () => model.save(remote),
    () => tf.node.loadSavedModel(remote),
    () => require('../../onnx').InferenceSession.create(remote),
  ]) {
    await assert.rejects(attempt, (error) => {
      assert.doesNotMatch(inspect(error, { depth: 9 }), /hunter2/, String(attempt));
      return true;
    });
  }
});

/** Runs in a process of its own. */
async function loadInSecondCopy(_, kind, isFirst, url) {
  const loadCopy = () => {
    if (kind === 'bundled') return require('@tensorflow/tfjs/dist/tf.js');
    const forget = () => {
      for (const file in require.cache) if (/@tensorflow.tfjs/.test(file)) delete require.cache[file];
    };
    const before = { ...require.cache };
    forget();
    const copy = require('@tensorflow/tfjs');
    // A nested install has the same files under another folder.
    for (const file in require.cache) require.cache[`/nested${file}`] ??= require.cache[file];
    forget();
    Object.assign(require.cache, before);
    return copy;
  };
  if (!isFirst) require('@tensorflow/tfjs-node');
  const copy = loadCopy();
  const own = require('@tensorflow/tfjs-node');
  const model = await copy.loadLayersModel(url);
  const answer = model.predict(own.tensor([[1, 2]])).arraySync();
  return [copy.loadLayersModel === own.loadLayersModel, copy.getBackend(), answer];
}

for (const kind of ['nested', 'bundled']) {
  for (const isFirst of [true, false]) {
    test(`a ${kind} TF.js that loads ${isFirst ? 'before' : 'after'} Tenon gets the backend and file://`, async (t) => {
      const args = [kind, isFirst, `file://${await writeModel(t)}`];
      assert.deepEqual(resultOf(loadInSecondCopy, { module: 'node:os', args }), [
        false,
        'tensorflow',
        [[11]],
      ]);
    });
  }
}
