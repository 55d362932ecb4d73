// Checks that the binary computes what TF.js's JavaScript backend does, codes images and releases its memory.

import assert from 'node:assert/strict';

export type TenonModule = typeof import('../../tfjs/index');

function network(tf: TenonModule) {
  return tf.tidy(() => {
    const values = (...shape: number[]) => {
      const length = shape.reduce((size, side) => size * side);
      return tf.tensor4d(
        Float32Array.from({ length }, (_, index) => Math.sin(index * index)),
        shape as [number, number, number, number],
      );
    };
    const features = tf.relu(tf.conv2d(values(1, 33, 35, 16), values(3, 3, 16, 24), 1, 'same'));
    const filtered = tf.depthwiseConv2d(features, values(3, 3, 24, 1), 2, 'same');
    return tf.matMul(filtered.reshape([-1, 24]), values(1, 1, 24, 19).reshape([24, 19]));
  });
}

async function checkArithmetic(tf: TenonModule): Promise<void> {
  const run = async () => {
    const result = network(tf);
    return Array.from(await result.data().finally(() => result.dispose()));
  };
  const actual = await run();
  await tf.setBackend('cpu');
  // Its first use would print an advert for tfjs-node.
  Object.assign(tf.backend(), { firstUse: false });
  const expected = await run().finally(() => tf.setBackend('tensorflow'));
  const error = Math.max(...expected.map((value, index) => Math.abs(value - actual[index])));
  assert(error <= 1e-5 * Math.max(...expected.map(Math.abs)), `a small network is off by ${error}`);
}

async function checkImages(tf: TenonModule): Promise<void> {
  const samples = Int32Array.from({ length: 24 * 40 * 3 }, (_, index) => index % 251);
  const image = tf.tensor3d(samples, [24, 40, 3]);
  const decoded = await tf.node.decodeImageAsync(await tf.node.encodePng(image));
  assert.deepEqual(await decoded.data(), samples, 'a PNG did not decode to what was encoded');
  tf.dispose([image, decoded]);
}

/** Rejects with what went wrong. */
export async function selfTest(tf: TenonModule): Promise<void> {
  assert.equal(tf.getBackend(), 'tensorflow', `the backend is '${tf.getBackend()}'`);
  await checkArithmetic(tf);
  await checkImages(tf);
  tf.tenon.flush();
  assert.equal(tf.tenon.stats().liveBytes, 0, 'memory was not released');
}
