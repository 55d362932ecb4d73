const assert = require('node:assert/strict');
const { test } = require('node:test');
const tf = require('@tensorflow/tfjs-node');
const { resultOf, runProgram } = require('../support/run_node');

test("io is TF.js's, with the Node handlers added", () => {
  const expected = [...Object.keys(require('@tensorflow/tfjs').io), 'fileSystem', 'nodeHTTPRequest'];
  assert.deepEqual(Object.keys(tf.io).sort(), expected.sort());
});

test("deep imports export what tfjs-node's do", () => {
  const exportsOf = (file) => Object.keys(require(`@tensorflow/tfjs-node/dist/${file}`)).sort();
  assert.deepEqual(exportsOf('io/file_system'), ['NodeFileSystem', 'fileSystem', 'nodeFileSystemRouter']);
  assert.deepEqual(exportsOf('saved_model.js'), [
    'TFSavedModel',
    'getEnumKeyFromValue',
    'getMetaGraphsFromSavedModel',
    'getNumOfSavedModels',
    'getSignatureDefEntryFromMetaGraphInfo',
    'loadSavedModel',
    'readSavedModelProto',
  ]);
});

test('a second copy of Tenon adds no second router or progress bar', () => {
  const { stdout, stderr } = runProgram(async (tf) => {
    const dist = require('node:path').dirname(require.resolve('@tensorflow/tfjs-node'));
    for (const file of Object.keys(require.cache)) if (file.startsWith(dist)) delete require.cache[file];
    const second = require('@tensorflow/tfjs-node');
    const handlers = [tf.io.getLoadHandlers('file://x'), tf.io.getSaveHandlers('file://x')];
    console.log(second.io.fileSystem !== tf.io.fileSystem, handlers.flat().length);
    const model = tf.sequential({ layers: [tf.layers.dense({ units: 1, inputShape: [1] })] });
    model.compile({ optimizer: 'sgd', loss: 'meanSquaredError' });
    await model.fit(tf.ones([1, 1]), tf.ones([1, 1]));
  });
  assert.match(stdout, /^true 2\nEpoch 1 \/ 1\n.*loss=.*\n$/);
  assert.equal(stderr, '');
});

test('a signature is found by its tags, in any order', () => {
  const {
    getSignatureDefEntryFromMetaGraphInfo: find,
  } = require('@tensorflow/tfjs-node/dist/saved_model.js');
  const entry = { inputs: {}, outputs: {} };
  const metaGraphs = [{ tags: ['serve', 'gpu'], signatureDefs: { predict: entry } }];
  assert.equal(find(metaGraphs, ['gpu', 'serve'], 'predict'), entry);
  assert.throws(() => find(metaGraphs, ['serve'], 'predict'), /does not have tags: serve/);
  assert.throws(() => find(metaGraphs, ['serve', 'gpu'], 'x'), /does not have signature: x/);
});

test('a start loads five scripts, and a deep import shares their state', () => {
  const { loaded, isShared } = resultOf((tf) => {
    const path = require('node:path');
    const dist = path.dirname(require.resolve('@tensorflow/tfjs-node'));
    const files = Object.keys(require.cache).filter((file) => file.startsWith(dist));
    const { TensorBoardCallback } = require('@tensorflow/tfjs-node/dist/callbacks');
    return {
      loaded: files.map((file) => path.basename(file)).sort(),
      isShared: tf.node.tensorBoard() instanceof TensorBoardCallback,
    };
  });
  assert.deepEqual(loaded, [
    'index.js',
    'tenon-backend.js',
    'tenon-engine.js',
    'tenon-loader.js',
    'tenon-node.js',
  ]);
  assert.ok(isShared);
});

test('a deep import of the callbacks or the handlers leaves the backend alone', () => {
  const program = async (tf) => {
    await tf.setBackend('cpu');
    for (const name of ['callbacks', 'io', 'io/file_system']) require(`@tensorflow/tfjs-node/dist/${name}`);
    return [tf.getBackend(), tf.findBackendFactory('tensorflow')];
  };
  assert.deepEqual(resultOf(program, { module: '@tensorflow/tfjs' }), ['cpu', null]);
});

test("a stub on one of TF.js's packages shows through", (t) => {
  t.mock.method(require('@tensorflow/tfjs-layers'), 'loadLayersModel', () => 'stub');
  assert.equal(tf.loadLayersModel('nowhere'), 'stub');
});
