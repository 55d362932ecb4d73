// The parts of TF.js that Tenon replaces must do what they did.

const assert = require('node:assert/strict');
const { test } = require('node:test');
const tf = require('../..');
const { seededRandom } = require('../support/seeded_random');

test('nested arrays are those that TF.js makes', async () => {
  const shapes = [[], [3], [0], [2, 3], [1, 1], [2, 0], [0, 2], [2, 3, 4], [2, 1, 3, 1, 2]];
  for (const shape of shapes) {
    const numbers = tf.range(0, tf.util.sizeFromShape(shape)).reshape(shape);
    const texts = tf.tensor(Array.from(numbers.dataSync(), String), shape, 'string');
    const whole = numbers.toInt();
    const tensors = [numbers.div(3), whole, numbers.greater(2), tf.complex(numbers, numbers.neg()), texts];
    for (const tensor of [...tensors, tf.variable(numbers), tf.tenon.int64(whole.dataSync(), shape)]) {
      const expected = tf.util.toNestedArray(shape, tensor.dataSync(), tensor.dtype === 'complex64');
      assert.deepEqual(tensor.arraySync(), expected);
      assert.deepEqual(await tensor.array(), expected);
    }
  }
});

test('a disposed tensor has no nested array', async () => {
  const tensor = tf.ones([2, 2]);
  tensor.dispose();
  assert.throws(() => tensor.arraySync(), /disposed/);
  await assert.rejects(tensor.array(), /disposed/);
});

test("TF.js keeps count of tensors that move between Tenon's backend and another", async () => {
  const counts = () => [tf.memory().numTensors, tf.memory().numDataBuffers, tf.tenon.stats().handles];
  const before = counts();
  const own = tf.tensor([1, 2]);
  await tf.setBackend('cpu');
  const foreign = own.add(1);
  await tf.setBackend('tensorflow');
  const sum = foreign.add(own);
  assert.deepEqual(sum.arraySync(), [3, 5]);
  assert.equal(tf.memory().numDataBuffers, before[1] + 3);
  tf.dispose([own, foreign, sum]);
  assert.deepEqual(counts(), before);
});

test('each tensor keeps its values while others come and go', async () => {
  const random = seededRandom(1);
  const before = tf.backend().numDataIds();
  await tf.setBackend('cpu');
  const live = Array.from({ length: 40 }, (_, value) => ({ value, tensor: tf.scalar(value) }));
  await tf.setBackend('tensorflow');
  for (let step = 0; step < 600; step++) {
    const [{ value, tensor }] = live.splice(random.below(live.length), 1);
    const kept = live[step % live.length];
    live.push({ value: value + 1, tensor: tf.tidy(() => tensor.add(1)) });
    const { dataId } = tensor;
    tensor.dispose();
    assert.equal(tf.backend().refCount(dataId), 0);
    assert.equal(kept.tensor.arraySync(), kept.value);
  }
  tf.dispose(live);
  assert.equal(tf.backend().numDataIds(), before);
});

/** Runs `body` while a program's own kernel stands in for Tenon's. */
function withKernel(kernelName, kernelFunc, body) {
  const own = tf.getKernel(kernelName, 'tensorflow');
  tf.unregisterKernel(kernelName, 'tensorflow');
  if (kernelFunc) tf.registerKernel({ ...own, kernelFunc });
  try {
    body();
  } finally {
    if (kernelFunc) tf.unregisterKernel(kernelName, 'tensorflow');
    tf.registerKernel(own);
  }
}

test('a program can replace or remove a kernel that has run', () => {
  const x = tf.tensor([-2, 3]);
  assert.deepEqual(x.abs().arraySync(), [2, 3]);
  const made = x.neg();
  withKernel(
    'Abs',
    () => made,
    () => assert.equal(x.abs(), made),
  );
  withKernel('Abs', undefined, () => assert.throws(() => x.abs(), /'Abs' not registered/));
  assert.deepEqual(x.abs().arraySync(), [2, 3]);
});

test('gradients, profiles and debug checks see each kernel, also after one has failed', async (t) => {
  const x = tf.tensor([-2, 3]);
  assert.throws(() => tf.reshape(x, [3]));
  assert.throws(() => tf.add(x, tf.ones([3])));
  assert.deepEqual(
    tf
      .grad((x) => x.square())(x)
      .arraySync(),
    [-4, 6],
  );
  const { kernelNames } = await tf.profile(() => x.abs().neg());
  assert.deepEqual(kernelNames, ['Abs', 'Neg']);

  t.mock.method(console, 'warn', () => {});
  const logged = new Promise((resolve) => t.mock.method(console, 'log', resolve));
  tf.env().set('DEBUG', true);
  x.abs();
  tf.env().set('DEBUG', false);
  assert.match(await logged, /Abs/);
});

test('a kernel is called without the engine going the long way', (t) => {
  const longWay = t.mock.method(tf.engine(), 'scopedRun');
  const halves = tf.split(tf.tensor([1, 2]), 2);
  assert.deepEqual(tf.add(...halves).arraySync(), [3]);
  assert.equal(longWay.mock.callCount(), 0);
});

test("a wrapper of the engine's calls sees each kernel", (t) => {
  const x = tf.tensor([-2, 3]);
  const engine = tf.engine();
  for (const [holder, name] of [
    [engine, 'runKernel'],
    [engine, 'runKernelFunc'],
    [Object.getPrototypeOf(engine), 'runKernel'],
  ]) {
    const { mock } = t.mock.method(holder, name);
    x.abs().neg();
    assert.equal(mock.callCount(), 2, name);
    mock.restore();
  }
});

test('scopes end as they do in TF.js', (t) => {
  const engine = tf.engine();
  const outer = tf.scalar(1);
  const bodies = [
    () => outer.neg(),
    () => tf.keep(outer.neg()),
    () => outer.neg().neg(),
    () => [outer.neg()],
    () => void outer.neg(),
    () => outer.neg() && outer,
    () => outer,
    () => tf.tidy(() => outer.neg()),
  ];
  const countsWith = (body) => {
    const before = tf.memory().numTensors;
    const made = () => tf.memory().numTensors - before;
    const inside = tf.tidy(() => {
      tf.tidy(body);
      return [made(), engine.state.scopeStack.length];
    });
    const afterwards = made();
    tf.tidy(body);
    return [inside, afterwards, made(), engine.state.activeScope];
  };
  const direct = bodies.map(countsWith);
  const { mock } = t.mock.method(Object.getPrototypeOf(engine), 'endScope');
  outer.neg();
  assert.equal(mock.callCount(), 1);
  assert.deepEqual(direct, bodies.map(countsWith));
});
