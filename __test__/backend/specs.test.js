// TF.js's own specs, and the kernel table that they exercise.

const assert = require('node:assert/strict');
const { test } = require('node:test');
const tf = require('../..');
const { runNode } = require('../support/run_node');

for (const defer of ['1', '0']) {
  test(`TF.js's specs pass with TENON_DEFER=${defer}`, () => {
    const { stdout, stderr, status } = runNode([require.resolve('../support/run_specs')], {
      TENON_DEFER: defer,
    });
    assert.equal(status, 0, stderr);
    // TF.js has switched the other one off with `xit`.
    assert.deepEqual(JSON.parse(stdout), { passed: 3850, failed: [], other: ['debug on tenon {} A x B'] });
  });
}

test("all of the CPU backend's kernels exist, and none is bridged to it", () => {
  const { nativeKernels, bridgedKernels } = tf.tenon.info();
  const namesOn = (backend) => tf.getKernelsForBackend(backend).map(({ kernelName }) => kernelName);
  const registered = namesOn('tensorflow');
  assert.deepEqual(registered.sort(), nativeKernels);
  assert.deepEqual(
    namesOn('cpu').filter((name) => !registered.includes(name)),
    [],
  );
  assert.deepEqual(bridgedKernels, []);
});

test("a user's kernel works, and may call other ops", (t) => {
  const kernels = {
    UserOps: ({ inputs: { x }, attrs }) => tf.tidy(() => tf.add(tf.square(x), attrs.offset)),
    UserLoop({ inputs: { x }, backend }) {
      const values = backend.readSync(x.dataId).map((value) => value + 1);
      return { dataId: backend.write(values, x.shape, x.dtype), shape: x.shape, dtype: x.dtype };
    },
  };
  for (const [kernelName, kernelFunc] of Object.entries(kernels)) {
    tf.registerKernel({ kernelName, backendName: 'tensorflow', kernelFunc });
    t.after(() => tf.unregisterKernel(kernelName, 'tensorflow'));
  }
  for (const size of [3, 10_000]) {
    const values = tf.tidy(() => {
      const squared = tf.engine().runKernel('UserOps', { x: tf.fill([size], 3).neg() }, { offset: 2 });
      return tf.engine().runKernel('UserLoop', { x: squared }).neg().dataSync();
    });
    assert.deepEqual(values, new Float32Array(size).fill(-12));
  }
});
