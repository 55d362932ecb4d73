// `npm run test:old-cpus`. It needs x86-64 Linux and qemu-x86_64, from Debian's qemu-user.

const assert = require('node:assert/strict');
const { test } = require('node:test');
const tf = require('@tensorflow/tfjs-node');
const { resultOf } = require('./support/run_node');
const { assertAgreesWithJavaScript, probe } = require('./support/simd_probe');

/** The image codecs choose their own vector code. */
async function roundTrip(tf) {
  const image = tf
    .range(0, 40 * 24 * 3, 1, 'int32')
    .mod(251)
    .cast('int32')
    .reshape([40, 24, 3]);
  const files = [await tf.node.encodePng(image), await tf.node.encodeJpeg(image)];
  return files.map((file) => Array.from(tf.node.decodeImage(file).dataSync()));
}

for (const [cpu, best] of [
  ['qemu64', 'sse2'],
  ['Nehalem', 'sse4.2'],
]) {
  test(`an emulated ${cpu} runs on ${best}, with the same answers`, async () => {
    const program = `async (tf) => [tf.tenon.info(), (${probe})(tf), await (${roundTrip})(tf)]`;
    const [info, results, images] = resultOf(program, { launcher: ['qemu-x86_64', '-cpu', cpu] });
    assert.deepEqual([info.simd, info.availableSimd.at(-1)], [best, best]);
    await assertAgreesWithJavaScript(tf, results);
    assert.deepEqual(images, await roundTrip(tf));
  });
}
