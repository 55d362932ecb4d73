// The RotaryEmbedding op, against the standard's formulas.

const { test } = require('node:test');
const { at, mergeHeads, tabulate } = require('../support/naive_tensors');
const { assertNodeGives, randomFloats, tensor } = require('../support/onnx_models');

const [BATCH, HEADS, STEPS, SIZE, TABLE_ROWS] = [2, 3, 4, 12, 9];
const POSITIONS = tensor('int64', [5, 6, 7, 8, 3, 0, 3, 1], [BATCH, STEPS]);

function reference({ x, cos, sin, positions }, { interleaved, rotary_embedding_dim }) {
  const half = (rotary_embedding_dim || SIZE) / 2;
  return tabulate(x.dims, (b, head, step, channel) => {
    if (channel >= 2 * half) return at(x, b, head, step, channel);
    const pair = interleaved ? channel >> 1 : channel % half;
    const channels = interleaved ? [2 * pair, 2 * pair + 1] : [pair, half + pair];
    const [real, imaginary] = channels.map((each) => at(x, b, head, step, each));
    const row = positions ? [at(positions, b, step)] : [b, step];
    const [c, s] = [at(cos, ...row, pair), at(sin, ...row, pair)];
    return channel === channels[0] ? c * real - s * imaginary : s * real + c * imaginary;
  });
}

for (const interleaved of [0, 1]) {
  for (const turned of [0, 8]) {
    for (const positions of [POSITIONS, undefined]) {
      const pairs = interleaved ? 'neighbours' : 'halves';
      const angles = positions ? 'by position' : 'for each step';

      test(`RotaryEmbedding turns ${pairs} of ${turned || 'all'} channels, with angles ${angles}`, async (t) => {
        const table = [...(positions ? [TABLE_ROWS] : [BATCH, STEPS]), (turned || SIZE) / 2];
        const inputs = {
          x: randomFloats([BATCH, HEADS, STEPS, SIZE]),
          cos: randomFloats(table, { seed: 1 }),
          sin: randomFloats(table, { seed: 2 }),
          positions,
        };
        const attributes = { interleaved, rotary_embedding_dim: turned };
        const y = reference(inputs, attributes);
        const op = { op: 'RotaryEmbedding', opset: 23 };
        await assertNodeGives(t, { ...op, inputs, attributes }, { y });

        const merged = {
          inputs: { ...inputs, x: mergeHeads(inputs.x) },
          attributes: { ...attributes, num_heads: HEADS },
        };
        await assertNodeGives(t, { ...op, ...merged }, { y: mergeHeads(y) });
      });
    }
  }
}
