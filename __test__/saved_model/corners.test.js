// What the small exports do beyond the answers that Python recorded for them.

const assert = require('node:assert/strict');
const fs = require('node:fs');
const path = require('node:path');
const { test } = require('node:test');
const tf = require('../..');
const { resultOf } = require('../support/run_node');
const { fixture, loadFixture, nodeNamed } = require('../support/saved_models');
const { tempFolder } = require('../support/temp_folder');
const { floatNode, writeGraph } = require('../support/tf_graphs');

test('outputs whose keys look like numbers come in the order of a JavaScript object', async (t) => {
  const model = await loadFixture(t, 'corners');
  const outputs = model.predict(tf.tensor([1]));
  // tfjs-node's order, for the keys 1, 9, 10 and 09.
  assert.deepEqual(
    outputs.map((output) => output.dataSync()[0]),
    [1, 9, 10, 9],
  );
});

test('EnsureShape refuses another size or rank', async (t) => {
  const model = await loadFixture(t, 'corners', 'ensure_shape');
  for (const shape of [[2, 4], [3], [1, 2, 3]])
    assert.throws(() => model.predict(tf.ones(shape)), { code: 'ERR_TENON_SHAPE', message: /EnsureShape/ });
});

test('StringToNumber refuses what its type cannot hold', async (t) => {
  const model = await loadFixture(t, 'corners', 'to_number');
  for (const text of ['2147483648', '-2147483649', '4294967297', '1.5', ''])
    assert.throws(() => model.predict(tf.tensor([text])), { code: 'ERR_TENON_INVALID_ARGUMENT' }, text);
});

// If each write copied the list, this would hang.
test('a loop can write to a long list from inside a branch', () => {
  const turns = 400_000;
  const program = async (tf, folder, turns) => {
    const model = await tf.node.loadSavedModel(folder, ['serve'], 'sparse_writes');
    return model.predict(tf.scalar(turns, 'int32')).arraySync();
  };
  const sumOfEvens = (turns / 2) * (turns / 2 - 1);
  assert.equal(resultOf(program, { args: [fixture('corners'), turns] }), sumOfEvens | 0);
});

test('a hook can multiply by a value that a queued MatMul also uses', async (t) => {
  const model = await loadFixture(t, 'corners', 'powers');
  const x = tf.eye(128).mul(2);
  model.intercept(nodeNamed(model, 'square_again'), (square) => x.matMul(square));
  for (const method of ['predict', 'predictAsync'])
    assert.deepEqual((await model[method](x)).dataSync(), tf.eye(128).mul(16).dataSync());
});

test('a main op that changes a variable with an op that Tenon lacks is refused by name', async (t) => {
  const folder = tempFolder(t);
  fs.cpSync(fixture('tf1_main_op'), folder, { recursive: true });
  const file = path.join(folder, 'saved_model.pb');
  // The two names have the same length, so the protobuf stays whole.
  fs.writeFileSync(file, fs.readFileSync(file, 'latin1').replaceAll('AssignAdd', 'ApplyAdam'), 'latin1');
  await assert.rejects(tf.node.loadSavedModel(folder), {
    code: 'ERR_TENON_UNSUPPORTED',
    message: /ApplyAdam/,
  });
});

test('a TensorFlow 1 variable is read after the assignment that comes before its use', async (t) => {
  const nodes = [
    { name: 'v', op: 'VariableV2', attributes: { dtype: { type: 1 } } },
    {
      name: 'zero',
      op: 'Const',
      attributes: { dtype: { type: 1 }, value: { tensor: { dtype: 1, floats: [0] } } },
    },
    floatNode('init', 'Assign', ['v', 'zero']),
    floatNode('read', 'Identity', ['v']),
    floatNode('square', 'Square', ['x']),
    floatNode('set', 'Assign', ['v', 'square']),
    floatNode('gate', 'Identity', ['x', '^set']),
    floatNode('y', 'Add', ['gate', 'read']),
  ];
  const model = await tf.node.loadSavedModel(writeGraph(t, nodes));
  t.after(() => model.dispose());
  assert.deepEqual(
    [1, 2, 3].map((x) => model.predict(tf.scalar(x)).arraySync()),
    [2, 6, 12],
  );
});

test('a brief model waits for a queued input off the event loop', async (t) => {
  const model = await tf.node.loadSavedModel(writeGraph(t, [floatNode('y', 'Neg', ['x'])]));
  t.after(() => model.dispose());
  for (let run = 0; run < 100; run++) await model.predictAsync(tf.scalar(1));
  const ones = tf.ones([1000, 1000]);
  let [turns, pending] = [0];
  const count = () => {
    turns++;
    pending = setImmediate(count);
  };
  count();
  t.after(() => clearImmediate(pending));
  const result = await model.predictAsync(ones.matMul(ones).matMul(ones).max());
  assert.equal(result.arraySync(), -1e6);
  // On the event loop, it would take one turn.
  assert.ok(turns > 3, `${turns} turns`);
});
