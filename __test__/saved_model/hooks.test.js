// Looking into a SavedModel: nodes, execute and intercept.

const assert = require('node:assert/strict');
const fs = require('node:fs');
const { test } = require('node:test');
const tf = require('../..');
const {
  FIXTURES,
  fixture,
  loadFixture,
  nodeNamed,
  readCases,
  replayCases,
  toTensors,
  valuesOf,
} = require('../support/saved_models');

const count = (n) => tf.scalar(n, 'int32');
/** The dense fixture is relu((x / 255) · [[1, 2], [3, 4]]), and gives [[7, 10]] for this. */
const x = tf.tensor([[255, 510]]);

test('nodes have unique names, their op, and inputs that are nodes', async (t) => {
  const model = await loadFixture(t, 'signatures');
  const byName = new Map(model.nodes.map((node) => [node.name, node]));
  assert.equal(byName.size, model.nodes.length);
  const { op, inputs, dtypes } = byName.get(nodeNamed(model, 'product'));
  assert.deepEqual([op, inputs[0], dtypes], ['MatMul', nodeNamed(model, 'scaled'), ['float32']]);
  const sources = model.nodes.flatMap((node) => node.inputs).map((name) => name.replace(/:\d+$/, ''));
  assert.deepEqual(
    sources.filter((name) => !byName.has(name)),
    [],
  );
  assert(
    !model.nodes.some((node) => /SaveV2|Cholesky/.test(node.op)),
    'it lists what the signature does not reach',
  );
});

test('any node can be fetched or fed', async (t) => {
  const model = await loadFixture(t, 'signatures');
  const [scaled, product, activation] = ['scaled', 'product', 'activation'].map((name) =>
    nodeNamed(model, name),
  );
  for (const method of ['execute', 'executeAsync']) {
    const run = async (...args) =>
      [await model[method](...args)].flat().map((tensor) => tensor.arraySync()[0]);
    assert.deepEqual(await run({ x }, scaled), [[1, 2]]);
    assert.deepEqual(await run({ serving_default_x: x }, [`${product}:0`, scaled]), [
      [7, 10],
      [1, 2],
    ]);
    assert.deepEqual(await run({ [product]: tf.tensor([[-3, 3]]) }, activation), [[0, 3]]);
  }
  assert(model.execute({ x }, scaled) instanceof tf.Tensor);
  assert.equal(model.execute({ x }, [scaled]).length, 1);
});

test('feeding a constant undoes the folding that used it, for that run', async (t) => {
  const model = await loadFixture(t, 'keras3_cnn');
  const [image, output] = [tf.ones([1, 6, 6, 3]), model.outputs[0].name];
  const rsqrt = model.nodes.find(({ op }) => op === 'Rsqrt');
  const variance = rsqrt.inputs[0];
  const plain = model.predict(image).arraySync();
  const stored = model.execute({}, variance);
  const fed = model.execute({ image, [variance]: stored.mul(4) }, output).arraySync();
  assert.notDeepEqual(fed, plain);
  const remove = model.intercept(rsqrt.name, (tensor) => tensor.div(2));
  assert.deepEqual(model.predict(image).arraySync(), fed);
  remove();
  assert.deepEqual(model.predict(image).arraySync(), plain);
});

test('unknown names and missing feeds are named in the error', async (t) => {
  const model = await loadFixture(t, 'signatures');
  const product = nodeNamed(model, 'product');
  const naming = (message) => ({ code: 'ERR_TENON_INVALID_ARGUMENT', message });
  assert.throws(() => model.execute({ x }, 'nowhere'), naming(/nowhere/));
  assert.throws(() => model.execute({ x, nowhere: x }, product), naming(/nowhere/));
  assert.throws(() => model.execute({ x }, `${product}:1`), naming(/product/));
  assert.throws(() => model.execute({}, product), naming(/serving_default_x/));
  assert.throws(() => model.intercept('nowhere', () => {}), naming(/nowhere/));
});

for (const method of ['predict', 'predictAsync']) {
  const answer = async (model, inputs = x) => (await model[method](inputs)).arraySync();

  test(`${method}: a hook sees a node's output, and may replace it`, async (t) => {
    const model = await loadFixture(t, 'signatures');
    const [name, seen] = [nodeNamed(model, 'product'), []];
    const stopWatching = model.intercept(name, (tensor, node) => void seen.push([tensor.arraySync(), node]));
    assert.deepEqual(await answer(model), [[7, 10]]);
    assert.deepEqual(seen, [[[[7, 10]], { name, op: 'MatMul', output: 0 }]]);
    stopWatching();

    const stopShifting = model.intercept('MatMul', (tensor) => tensor.sub(8));
    assert.deepEqual(await answer(model), [[0, 2]]);
    const stopDoubling = model.intercept(name, (tensor) => tensor.mul(2));
    assert.deepEqual(await answer(model), [[0, 4]]);
    stopShifting();
    stopShifting();
    assert.deepEqual(await answer(model), [[14, 20]]);
    stopDoubling();
    assert.deepEqual([await answer(model), seen.length], [[[7, 10]], 1]);
  });

  test(`${method}: a hook runs in each turn of a loop, and only in the branch taken`, async (t) => {
    const [loop, cond, seen] = [await loadFixture(t, 'loops'), await loadFixture(t, 'cond'), []];
    const watch = (model, name) =>
      model.intercept(nodeNamed(model, name), (tensor) => void seen.push(`${name} ${tensor.dataSync()}`));
    watch(loop, 'step');
    await loop[method]([count(3), tf.tensor([4])]);
    for (const name of ['squared', 'negated']) watch(cond, name);
    for (const value of [3, -5]) await cond[method](tf.tensor([value]));
    assert.deepEqual(seen, ['step 6', 'step 7', 'step 7.5', 'squared 9', 'negated 5']);
  });

  for (const { signature, inputs, outputs } of readCases(fixture('dtypes')).slice(1)) {
    test(`${method}: ${signature} crosses into a hook and back`, async (t) => {
      const [model, seen] = [await loadFixture(t, 'dtypes', signature), []];
      const feeds = toTensors(inputs);
      const otherValues = toTensors({ x: { ...inputs.x, values: inputs.x.values.toReversed() } });
      model.intercept(model.inputs[0].name, (tensor) => {
        seen.push(tf.keep(tensor.clone()));
        return feeds.x.clone();
      });
      const results = await model[method](otherValues);
      assert.deepEqual(await Promise.all(seen.map(valuesOf)), [await valuesOf(otherValues.x)]);
      for (const [key, { values }] of Object.entries(outputs)) {
        assert.deepEqual(await valuesOf(results[key]), values);
      }
    });
  }

  test(`${method}: a hook that goes wrong is an ordinary error, and leaks nothing`, async (t) => {
    const model = await loadFixture(t, 'signatures');
    const thrown = new RangeError('from the hook');
    const disposed = (tensor) => {
      const copy = tensor.clone();
      copy.dispose();
      return copy;
    };
    const hooks = [
      [() => assert.fail(thrown), (error) => error === thrown],
      [() => tf.ones([3]), { code: 'ERR_TENON_SHAPE', message: /product/ }],
      [(tensor) => tensor.toInt(), { code: 'ERR_TENON_DTYPE', message: /product/ }],
      [() => [[1, 2]], { code: 'ERR_TENON_INVALID_ARGUMENT' }],
      [async (tensor) => tensor, { code: 'ERR_TENON_INVALID_ARGUMENT' }],
      [disposed, { code: 'ERR_TENON_INVALID_HANDLE' }],
    ];
    const before = tf.memory().numTensors;
    for (const [hook, error] of hooks) {
      const remove = model.intercept('MatMul', hook);
      await assert.rejects(answer(model), error);
      remove();
    }
    assert.equal(tf.memory().numTensors, before);
    assert.deepEqual(await answer(model), [[7, 10]]);
  });

  test(`${method}: disposing the model inside a hook is an ordinary error`, async () => {
    const model = await tf.node.loadSavedModel(fixture('signatures'));
    model.intercept('MatMul', () => model.dispose());
    await assert.rejects(answer(model), { code: 'ERR_TENON_INVALID_HANDLE' });
    assert.equal(tf.node.getNumOfSavedModels(), 0);
  });

  test(`${method}: a hook may run its own model`, async (t) => {
    const model = await loadFixture(t, 'signatures');
    const remove = model.intercept('MatMul', (tensor) => {
      remove();
      return tensor.add(model.predict(x));
    });
    assert.deepEqual(await answer(model), [[14, 20]]);
  });
}

test('a hook on one load leaves another of the same model alone', async (t) => {
  const [hooked, other] = [await loadFixture(t, 'signatures'), await loadFixture(t, 'signatures')];
  hooked.intercept('MatMul', (tensor) => tensor.neg());
  assert.deepEqual([hooked.predict(x).arraySync(), other.predict(x).arraySync()], [[[0, 0]], [[7, 10]]]);
});

for (const name of fs.readdirSync(FIXTURES)) {
  test(`${name} keeps its answers when every node's output goes through a hook`, async (t) => {
    let calls = 0;
    const hookAll = (model) => {
      for (const op of new Set(model.nodes.map((node) => node.op))) {
        model.intercept(op, (tensor) => {
          calls++;
          return tensor;
        });
      }
    };
    await replayCases(t, fixture(name), { tolerance: 1e-3, prepare: hookAll });
    assert(calls > 0);
  });
}
