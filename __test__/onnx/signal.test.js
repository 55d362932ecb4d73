// Fourier transforms, against onnxruntime and against each other.

const assert = require('node:assert/strict');
const { test } = require('node:test');
const { assertOutputs } = require('../support/onnx_compare');
const {
  assertNodeLikeOnnxruntime,
  model,
  node,
  open,
  randomFloats,
  scalar,
} = require('../support/onnx_models');

const count = (value) => scalar('int64', value);

test('DFT of real and complex signals, cut and padded, along either axis', async (t) => {
  for (const parts of [1, 2]) {
    const x = randomFloats([2, 7, 8, parts]);
    for (const length of [undefined, count(5), count(12), count(45)]) {
      const directions = [{}, { inverse: 1 }, ...(parts === 1 ? [{ onesided: 1 }] : [])];
      for (const direction of directions) {
        for (const axis of [1, 2])
          await assertNodeLikeOnnxruntime(t, 'DFT', { x, length }, { ...direction, axis });
      }
    }
  }
});

test('the one-sided inverse gives a real signal back', async (t) => {
  for (const length of [8, 9]) {
    const x = randomFloats([2, length, 3, 1]);
    const nodes = [
      node('DFT', ['x'], 'half', { onesided: 1 }),
      node('DFT', ['half', count(length)], 'y', { onesided: 1, inverse: 1 }),
    ];
    assertOutputs(await (await open(t, model(nodes))).run({ x }), { y: x });
  }
});

test('STFT with and without a window', async (t) => {
  const [hop, window, length] = [count(5), randomFloats([20]), count(20)];
  for (const x of [randomFloats([2, 63, 1]), randomFloats([2, 63])]) {
    await assertNodeLikeOnnxruntime(t, 'STFT', { x, hop, window, length });
    await assertNodeLikeOnnxruntime(t, 'STFT', { x, hop, window: undefined, length }, { onesided: 0 });
  }
  await assertNodeLikeOnnxruntime(
    t,
    'STFT',
    { x: randomFloats([1, 63, 2]), hop, window, length },
    { onesided: 0 },
  );
});

test('a signal that is shorter than a frame is an error', async (t) => {
  const session = await open(t, model([node('STFT', ['x', count(5), '', count(20)])]));
  await assert.rejects(session.run({ x: randomFloats([1, 19, 1]) }), { code: 'ERR_TENON_SHAPE' });
});
