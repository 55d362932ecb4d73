const assert = require('node:assert/strict');
const { test } = require('node:test');
const tf = require('../..');

const words = () => tf.tensor2d(['pear', '', 'äpfel', 'pear', 'fig', 'Fig'], [2, 3]);

test('ops that move strings agree with the CPU backend', async () => {
  const programs = [
    () => tf.concat([words(), tf.fill([2, 1], 'x')], 1),
    () => tf.stack([words(), tf.fill([2, 3], 'y')], 2),
    () => tf.gatherND(words(), [[1], [0], [1]]),
    () => tf.tile(words().slice([0, 1]), [2, 1]),
    () => tf.unstack(words(), 1)[2],
    () => tf.unique(words().flatten()).values,
  ];
  const results = () => programs.map((program) => tf.tidy(() => program().arraySync()));
  const actual = results();
  await tf.setBackend('cpu');
  const expected = results();
  await tf.setBackend('tensorflow');
  assert.deepEqual(actual, expected);
});

test('strings compare by their bytes', () => {
  assert.deepEqual([...tf.equal(words(), 'pear').dataSync()], [1, 0, 0, 1, 0, 0]);
  assert.deepEqual([...tf.less(words(), 'fig').dataSync()], [0, 1, 0, 0, 0, 1]);
  assert.deepEqual([...tf.unique(words().flatten()).indices.dataSync()], [0, 1, 2, 0, 3, 4]);
});

test('arithmetic on strings, and an absurd number of them, are errors', () => {
  assert.throws(() => tf.engine().runKernel('Abs', { x: words() }), { code: 'ERR_TENON_DTYPE' });
  assert.throws(() => tf.engine().runKernel('Concat', [words(), tf.ones([2, 3])], { axis: 0 }), {
    code: 'ERR_TENON_DTYPE',
  });
  assert.throws(() => tf.tile(words(), [10_000, 10_000]), { code: 'ERR_TENON_OUT_OF_MEMORY' });
  assert.throws(() => tf.fill([1e9], 'x'), { code: 'ERR_TENON_OUT_OF_MEMORY' });
  assert.throws(() => tf.unstack(tf.zeros([1e9, 0])), { code: 'ERR_TENON_OUT_OF_MEMORY' });
});

test("staticRegexReplace gives tfjs-node's answers for RE2's spellings", () => {
  for (const [text, pattern, rewrite, expected] of [
    ['a-b, é!', '[^\\p{L}\\s\\!\\,]', '', 'ab, é!'],
    ['a😀b', '[^a-z]', '_', 'a_b'],
    ['a1', '\\pL', '_', '_1'],
    ['a{b}', '{b}', '_', 'a_'],
    ['Ab', '(?i)(a)', '<\\1>', '<A>b'],
  ])
    assert.deepEqual(tf.string.staticRegexReplace([text], pattern, rewrite).arraySync(), [expected]);
});
