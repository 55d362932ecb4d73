// The arm64 binary in an arm64 Node, under qemu. `.ci/cross arm-node` builds the one and runs this.

const assert = require('node:assert/strict');
const { execFileSync } = require('node:child_process');
const { test } = require('node:test');
const tf = require('@tensorflow/tfjs-node');
const { SAMPLE_PHOTOS } = require('../../build/examples/files');
const { roundTrip } = require('../support/image_round_trip');
const { assertMatches } = require('../support/largest_error');
const { resultOf } = require('../support/run_node');
const { assertAgreesWithJavaScript, probe } = require('../support/simd_probe');
const { toolPath } = require('../support/tool_path');

const { TENON_ARM_BINARY } = process.env;
assert.ok(TENON_ARM_BINARY, 'Run this through `.ci/cross arm-node`.');
const ON_ARM = {
  launcher: ['qemu-aarch64'],
  node: toolPath('node-arm64', 'node'),
  // esbuild bundles the specs, and only this machine's build of it is installed.
  env: {
    TENON_BINARY: TENON_ARM_BINARY,
    ESBUILD_BINARY_PATH: require.resolve('@esbuild/linux-x64/bin/esbuild'),
  },
};

test('the kernels run on NEON, with the same answers', async () => {
  const program = `async (tf) => [tf.tenon.info().simd, (${probe})(tf), await (${roundTrip})(tf)]`;
  const [simd, results, images] = resultOf(program, ON_ARM);
  assert.equal(simd, 'neon');
  await assertAgreesWithJavaScript(tf, results);
  assert.deepEqual(images, await roundTrip(tf));
});

test("TF.js's specs pass", () => {
  const args = [ON_ARM.node, require.resolve('../support/run_specs')];
  const output = execFileSync('qemu-aarch64', args, { env: { ...process.env, ...ON_ARM.env } });
  const { passed, failed } = JSON.parse(output);
  assert.deepEqual({ passed, failed }, { passed: 3850, failed: [] });
});

test('nsfwjs scores a photo as it does on this machine', (t) => {
  async function classify(_tf, file) {
    const { classifyContent, withPhoto } = require('./build/examples/photo');
    const model = await require('./build/examples/models').loadNsfw();
    return withPhoto(require('node:fs').readFileSync(file), (image) => classifyContent(model, image));
  }
  const args = [SAMPLE_PHOTOS[0]];
  const expected = resultOf(classify, { args });
  assertMatches(t, resultOf(classify, { ...ON_ARM, args }), expected);
});
