// `npm run test:old-cpus`. It needs x86-64 Linux and qemu-x86_64, from Debian's qemu-user.

const assert = require('node:assert/strict');
const { test } = require('node:test');
const tf = require('@tensorflow/tfjs-node');
const { roundTrip } = require('../support/image_round_trip');
const { resultOf } = require('../support/run_node');
const { assertAgreesWithJavaScript, probe } = require('../support/simd_probe');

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
