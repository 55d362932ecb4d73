// The parts of TF.js that Tenon replaces must do what they did.

const assert = require('node:assert/strict');
const { test } = require('node:test');
const tf = require('../..');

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
