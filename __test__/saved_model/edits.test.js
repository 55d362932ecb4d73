const assert = require('node:assert/strict');
const { test } = require('node:test');
const tf = require('../..');
const { loadFixture, nodeNamed } = require('../support/saved_models');

/** Asserts that the edit is refused, and that `observe` and the node list show no trace of it. */
function assertRefused(model, edit, error, observe) {
  const state = () => [observe(), structuredClone(model.nodes)];
  const before = state();
  assert.throws(() => model.rewire(...edit), error);
  assert.deepEqual(state(), before);
}

const refusal = (message) => ({ code: 'ERR_TENON_INVALID_ARGUMENT', message });

test('rewire cuts off preprocessing, in that load alone', async (t) => {
  const [model, other] = [await loadFixture(t, 'signatures'), await loadFixture(t, 'signatures')];
  const [product, x] = [nodeNamed(model, 'product'), tf.tensor([[255, 510]])];
  assert.deepEqual(model.predict(x).arraySync(), [[7, 10]]);
  model.rewire(product, 0, 'serving_default_x');
  assert.deepEqual(model.predict(x).arraySync(), [[1785, 2550]]);
  assert.deepEqual((await model.predictAsync(x)).arraySync(), [[1785, 2550]]);
  assert.equal(model.nodes.find(({ name }) => name === product).inputs[0], 'serving_default_x');
  assert.deepEqual(other.predict(x).arraySync(), [[7, 10]]);
  model.rewire(product, 0, nodeNamed(model, 'scaled'));
  assert.deepEqual(model.predict(x).arraySync(), [[7, 10]]);
});

test('a run that has started is not changed by an edit', async (t) => {
  const model = await loadFixture(t, 'signatures');
  const pending = model.predictAsync(tf.tensor([[255, 510]]));
  model.rewire(nodeNamed(model, 'product'), 0, 'serving_default_x');
  assert.deepEqual((await pending).arraySync(), [[7, 10]]);
});

test('cycles, unknown names and inputs that do not exist are refused', async (t) => {
  const model = await loadFixture(t, 'signatures');
  const [scaled, product, activation] = ['scaled', 'product', 'activation'].map((name) =>
    nodeNamed(model, name),
  );
  const edits = [
    [[scaled, 0, activation], refusal(/cycl/)],
    [[product, 0, product], refusal(/cycl/)],
    [['nowhere', 0, scaled], refusal(/nowhere/)],
    [[product, 0, 'nowhere'], refusal(/nowhere/)],
    [[product, 0, `${scaled}:1`], refusal(/scaled/)],
    ...[2, -1, 0.5, 2 ** 32, Number.NaN].map((index) => [
      [product, index, 'serving_default_x'],
      refusal(/./),
    ]),
  ];
  for (const [edit, error] of edits) {
    assertRefused(model, edit, error, () => model.predict(tf.tensor([[255, 510]])).arraySync());
  }
});

// Both are: flag ? expandDims(x + 1, 0) : [-x], next to the nodes `outside` (100 x) and `last_axis` (1).
for (const [name, signature] of [['cond', 'expand'], ['tf1_cond']]) {
  const bothBranches = (model) =>
    [true, false].map((flag) => model.predict({ flag: tf.scalar(flag), x: tf.tensor([1, 2]) }).y.arraySync());

  test(`${name}: an expandDims inside a cond can take its inputs from outside`, async (t) => {
    const model = await loadFixture(t, name, signature);
    assert.deepEqual(bothBranches(model), [[[2, 3]], [[-1, -2]]]);
    model.rewire(nodeNamed(model, 'expand'), 0, nodeNamed(model, 'outside'));
    assert.deepEqual(bothBranches(model), [[[100, 200]], [[-1, -2]]]);
    model.rewire(nodeNamed(model, 'expand'), 1, nodeNamed(model, 'last_axis'));
    assert.deepEqual(bothBranches(model), [[[100], [200]], [[-1, -2]]]);
  });

  test(`${name}: a value cannot leave its branch, or have another dtype`, async (t) => {
    const model = await loadFixture(t, name, signature);
    const edits = [
      ['expand', 'negated', refusal(/branch|scope/)],
      ['result', 'negated', refusal(/branch|scope/)],
      ['outside', 'negated', refusal(/branch|scope/)],
      ['expand', 'last_axis', { code: 'ERR_TENON_DTYPE', message: /float32.*int32/ }],
    ];
    for (const [node, source, error] of edits) {
      const edit = [nodeNamed(model, node), 0, nodeNamed(model, source)];
      assertRefused(model, edit, error, () => bothBranches(model));
    }
  });
}

test('a loop body can take a value from outside, but not give one away', async (t) => {
  const model = await loadFixture(t, 'loops');
  const answer = () => model.predict({ n: tf.scalar(3, 'int32'), x: tf.tensor([4]) }).y.arraySync();
  const step = nodeNamed(model, 'step');
  assertRefused(model, [model.outputs[0].name, 0, step], refusal(/loop|scope/), answer);
  model.rewire(step, 0, 'serving_default_x');
  assert.deepEqual(answer(), [8]);
});

test('a loop sees an edit of an input that it only reads', async (t) => {
  const model = await loadFixture(t, 'loops');
  const run = () => model.predict({ n: tf.scalar(3, 'int32'), x: tf.tensor([1, 2]) }).y.arraySync();
  const loop = model.nodes.find(({ op }) => op.endsWith('While'));
  const [zero, bound] = [loop.inputs[2], loop.inputs.findIndex((name) => name.endsWith('_n'))];
  assert.deepEqual(run(), [1.875, 3.75]);
  model.rewire(loop.name, bound, zero);
  assert.deepEqual(run(), [1, 2]);
});

test("a loop's first value can be edited apart from a bound with the same source, but two bounds cannot", async (t) => {
  const model = await loadFixture(t, 'loops');
  const run = () => model.predict({ n: tf.scalar(3, 'int32'), x: tf.tensor([1, 2]) }).y.arraySync();
  const loop = model.nodes.find(({ op }) => op.endsWith('While'));
  const [maxTurns, first, bound] = [1, 2, loop.inputs.indexOf('serving_default_n')];
  model.rewire(loop.name, first, 'serving_default_n');
  assert.deepEqual(run(), [1, 2]);
  model.rewire(loop.name, first, loop.inputs[first]);
  assert.deepEqual(run(), [1.875, 3.75]);
  model.rewire(loop.name, maxTurns, 'serving_default_n');
  assertRefused(model, [loop.name, bound, loop.inputs[first]], refusal(/several inputs/), run);
});
