const assert = require('node:assert/strict');
const { test } = require('node:test');
const tf = require('@tensorflow/tfjs-node');
const { runNode } = require('../support/run_node');
const { assertAgreesWithJavaScript, probe } = require('../support/simd_probe');

const { availableSimd } = tf.tenon.info();

test('there is a SIMD level, and one of those listed is in use', () => {
  assert.ok(availableSimd.includes(tf.tenon.info().simd));
});

for (const simd of availableSimd) {
  test(`${simd} agrees with the JavaScript backend`, async () => {
    assert.equal(tf.tenon.configure({ simd }).simd, simd);
    await assertAgreesWithJavaScript(tf, probe(tf));
  });
}

test('a level that the machine lacks is an error that lists those it has', () => {
  const simd = process.arch === 'x64' ? 'neon' : 'avx2';
  const listsLevels = (text) => text.includes(`(${availableSimd.join(', ')})`);
  assert.throws(
    () => tf.tenon.configure({ simd }),
    ({ code, message }) => code === 'ERR_TENON_INVALID_ARGUMENT' && listsLevels(message),
  );
  const { status, stderr } = runNode(['dist/index.js'], { TENON_SIMD: simd });
  assert.ok(status === 1 && listsLevels(stderr), stderr);
});
