// Damaged and malicious SavedModels, and runs that would never end.

const assert = require('node:assert/strict');
const { once } = require('node:events');
const fs = require('node:fs');
const path = require('node:path');
const { test } = require('node:test');
const { setImmediate } = require('node:timers/promises');
const { Worker } = require('node:worker_threads');
const tf = require('../..');
const { fixture, loadFixture, loadFolder, readCases, toTensors } = require('../support/saved_models');
const { seededRandom } = require('../support/seeded_random');
const { tempFolder } = require('../support/temp_folder');
const { callNode, floatFunction, floatNode, writeGraph } = require('../support/tf_graphs');

const { loadSavedModel } = tf.node;
const [GRAPH, INDEX, SHARD] = [
  'saved_model.pb',
  'variables/variables.index',
  'variables/variables.data-00000-of-00001',
];
const MAX_DEPTH = 64;

const badModel = (message) => ({ code: 'ERR_TENON_MODEL', message });

function copyOf(t, name) {
  const folder = path.join(tempFolder(t), 'model');
  fs.cpSync(fixture(name), folder, { recursive: true });
  return folder;
}

function rewrite(folder, file, change) {
  fs.writeFileSync(path.join(folder, file), change(fs.readFileSync(path.join(folder, file))));
  return folder;
}

const flipped = (index) => (bytes) => bytes.map((byte, at) => (at === index ? byte ^ 1 : byte));

/** The new text must be as long as the old, or the lengths in the protobuf would be off. */
const replaced = (from, to) => (bytes) => {
  assert(from.length === to.length && bytes.includes(from));
  return Buffer.from(bytes.toString('latin1').replaceAll(from, to), 'latin1');
};

for (const file of [GRAPH, INDEX, SHARD]) {
  test(`a truncated ${file} is named`, async (t) => {
    for (const length of [0, 1, 15]) {
      const folder = rewrite(copyOf(t, 'tf1_dense'), file, (bytes) => bytes.subarray(0, length));
      await assert.rejects(loadSavedModel(folder), badModel(new RegExp(`${path.basename(file)}.*truncated`)));
    }
  });
}

test('a graph cut anywhere is refused', async (t) => {
  const folder = copyOf(t, 'signatures');
  for (let length = fs.statSync(path.join(folder, GRAPH)).size - 1; length > 0; length -= 499) {
    rewrite(folder, GRAPH, (bytes) => bytes.subarray(0, length));
    await assert.rejects(loadSavedModel(folder), badModel(/truncated/));
    await assert.rejects(tf.node.getMetaGraphsFromSavedModel(folder), badModel(/truncated/));
  }
});

test('one wrong bit in the variables fails their checksum', async (t) => {
  for (const file of [INDEX, SHARD]) {
    await assert.rejects(
      loadSavedModel(rewrite(copyOf(t, 'tf1_dense'), file, flipped(20))),
      badModel(/checksum/),
    );
  }
});

test('missing variables fail the load', async (t) => {
  for (const missing of ['variables', INDEX, SHARD]) {
    const folder = copyOf(t, 'keras3_cnn');
    fs.rmSync(path.join(folder, missing), { recursive: true });
    await assert.rejects(loadSavedModel(folder), {
      code: 'ERR_TENON_IO',
      message: new RegExp(path.basename(missing)),
    });
  }
});

test('random damage to a graph gives an answer or a coded error', async (t) => {
  const random = seededRandom(1);
  const outcomes = new Set();
  for (const name of ['tf1_dense', 'tf1_cond', 'cond', 'keras3_cnn', 'detection']) {
    const [folder, original] = [copyOf(t, name), fs.readFileSync(path.join(fixture(name), GRAPH))];
    const feeds = toTensors(readCases(folder)[0].inputs);
    for (let round = 0; round < 60; round++) {
      rewrite(folder, GRAPH, () => flipped(random.below(original.length))(original));
      let model;
      try {
        model = await loadSavedModel(folder);
        tf.dispose(model.predict(feeds));
        outcomes.add('answer');
      } catch (error) {
        assert.match(`${error.code}`, /^ERR_TENON_(?!INTERNAL)/, error);
        outcomes.add('error');
      }
      model?.dispose();
    }
  }
  assert.equal(outcomes.size, 2);
});

test('a cyclic graph is refused', async (t) => {
  const cycles = [
    [floatNode('y', 'AddV2', ['x', 'y'])],
    [floatNode('y', 'AddV2', ['x', 'z']), floatNode('z', 'Neg', ['y'])],
    [floatNode('y', 'Neg', ['x', '^z']), floatNode('z', 'Neg', ['y'])],
  ];
  for (const nodes of cycles) await assert.rejects(loadSavedModel(writeGraph(t, nodes)), badModel(/cycl/));
});

test('a node or function that does not exist is named', async (t) => {
  for (const node of [floatNode('y', 'Neg', ['nowhere']), callNode('y', 'nowhere', 'x')]) {
    await assert.rejects(loadSavedModel(writeGraph(t, [node])), badModel(/nowhere/));
  }
});

const calling = (name, callee) => floatFunction(name, [callNode('call', callee, 'x')]);

test('recursive functions are refused', async (t) => {
  for (const functions of [[calling('f', 'f')], [calling('f', 'g'), calling('g', 'f')]]) {
    await assert.rejects(
      loadSavedModel(writeGraph(t, [callNode('y', 'f', 'x')], functions)),
      badModel(/recursive/),
    );
  }
});

/** Functions f1 to f`depth`, where f1 negates and each other is `wrap` around the one before. */
function nested(t, depth, wrap = calling) {
  const outer = Array.from({ length: depth - 1 }, (_, index) => wrap(`f${index + 2}`, `f${index + 1}`));
  const innermost = floatFunction('f1', [floatNode('negated', 'Neg', ['x'])]);
  return writeGraph(t, [callNode('y', `f${depth}`, 'x')], [innermost, ...outer]);
}

test(`calls nest up to ${MAX_DEPTH} deep`, async (t) => {
  const model = await loadFolder(t, nested(t, MAX_DEPTH));
  assert.deepEqual(model.predict(tf.tensor([2])).arraySync(), [-2]);
  for (const depth of [MAX_DEPTH + 1, 20_000]) {
    await assert.rejects(loadSavedModel(nested(t, depth)), badModel(new RegExp(`deep.*${MAX_DEPTH}`)));
  }
});

test('functions that would inline to millions of nodes are refused', async (t) => {
  const twice = (name, callee) =>
    floatFunction(name, [callNode('a', callee, 'x'), callNode('b', callee, 'a:output:0')]);
  await assert.rejects(loadSavedModel(nested(t, 40, twice)), badModel(/nodes/));
});

test('a very long chain of nodes needs no deep stack', async (t) => {
  const chain = Array.from({ length: 50_000 }, (_, index) =>
    floatNode(`n${index}`, 'Neg', [index ? `n${index - 1}` : 'x']),
  );
  const model = await loadFolder(t, writeGraph(t, [...chain, floatNode('y', 'Neg', [chain.at(-1).name])]));
  assert.deepEqual((await model.predictAsync(tf.tensor([2]))).arraySync(), [-2]);
});

test('an asset cannot lie outside the folder', async (t) => {
  const folder = rewrite(copyOf(t, 'lookup'), GRAPH, replaced('vocabulary.txt', '../../word.txt'));
  fs.writeFileSync(path.join(folder, '..', 'word.txt'), 'private\n');
  await assert.rejects(loadSavedModel(folder, ['serve'], 'from_asset'), badModel(/outside/));
});

test('the file name in the restore op cannot choose shards outside the folder', async (t) => {
  const folder = copyOf(t, 'tf1_dense');
  // The graph's own name for its checkpoint is 'model'.
  rewrite(folder, GRAPH, replaced('\x42\x05model', '\x42\x05../up'));
  for (const file of [INDEX, SHARD]) {
    fs.renameSync(path.join(folder, file), path.join(folder, '..', `up${path.extname(file)}`));
  }
  await assert.rejects(loadSavedModel(folder), {
    code: 'ERR_TENON_IO',
    message: /model.variables.variables\.index/,
  });
});

test('an AbortSignal stops endless loops, which leave the event loop and the thread pool free', async (t) => {
  const collatz = await loadFixture(t, 'loops', 'collatz');
  const [endless, finite, controller] = [
    tf.scalar(0, 'int32'),
    tf.scalar(27, 'int32'),
    new AbortController(),
  ];
  const before = tf.tenon.stats().liveBytes;
  const { signal } = controller;
  const start = () => assert.rejects(collatz.predictAsync(endless, { signal }), { name: 'AbortError' });
  // More than libuv has threads.
  const runs = Array.from({ length: 6 }, start);
  await setImmediate();
  await fs.promises.stat(__filename);
  for (const steps of [collatz.predict(finite), await collatz.predictAsync(finite)]) {
    assert.equal(steps.arraySync(), 111);
    steps.dispose();
  }
  controller.abort();
  await Promise.all([...runs, start()]);
  tf.tenon.flush();
  assert.equal(tf.tenon.stats().liveBytes, before);
});

test('a worker can be ended in the middle of an endless loop', async () => {
  const program = async (root, folder) => {
    const tf = require(root);
    const model = await tf.node.loadSavedModel(folder, ['serve'], 'collatz');
    model.predictAsync(tf.scalar(0, 'int32'));
    setImmediate(() => require('node:worker_threads').parentPort.postMessage('running'));
  };
  const args = JSON.stringify([require.resolve('../..'), fixture('loops')]);
  const worker = new Worker(`(${program})(...${args})`, { eval: true });
  await once(worker, 'message');
  assert.equal(await worker.terminate(), 1);
});

test('a variable restored from an output that a constant lacks is refused', async (t) => {
  const folder = rewrite(copyOf(t, 'counter'), GRAPH, replaced('RestoreV2:tensors:0', 'num_shards:output:1'));
  await assert.rejects(loadSavedModel(folder, ['serve'], 'scale'), badModel(/num_shards/));
});
