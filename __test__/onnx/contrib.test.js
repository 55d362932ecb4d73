// onnxruntime's own fused layers, against onnxruntime.

const { test } = require('node:test');
const { tabulate } = require('../support/naive_tensors');
const { FLOAT, assertNodeLikeOnnxruntime, randomFloats } = require('../support/onnx_models');

const random = (seed, ...dims) => randomFloats(dims, { seed, low: -3, high: 3 });
const [x, skip] = [random(1, 2, 5, 19), random(2, 2, 5, 19)];
const [gamma, beta, bias] = [3, 4, 5].map((seed) => random(seed, 19));
const WITH_SUM = { y: FLOAT, mean: undefined, factor: undefined, sum: FLOAT };

const ids = (count) => tabulate([2, 5], (b, step) => (3 * b + 2 * step) % count, 'int32');
const EMBEDDING = {
  ids: ids(11),
  segments: ids(2),
  words: random(6, 11, 19),
  places: random(7, 8, 19),
  kinds: random(8, 2, 19),
  gamma,
  beta,
  mask: tabulate([2, 5], (b, step) => Number(step < 5 - 2 * b), 'int32'),
};
const WITH_LENGTHS = { y: FLOAT, lengths: { type: 'int32' } };

/** For each op, the inputs, attributes and outputs of some nodes. */
const CASES = {
  'com.microsoft.Gelu': [[{ x }]],
  'com.microsoft.BiasGelu': [[{ x, bias }]],
  'com.microsoft.FastGelu': [[{ x }], [{ x, bias }]],
  'com.microsoft.QuickGelu': [[{ x }], [{ x }, { alpha: 0.5 }]],
  SimplifiedLayerNormalization: [
    [{ x, gamma }, { epsilon: 0.25 }],
    [{ x, gamma: random(3, 5, 19) }, { axis: 1 }, { y: FLOAT, factor: FLOAT }],
  ],
  'com.microsoft.SkipLayerNormalization': [
    [{ x, skip, gamma }],
    [{ x, skip: random(2, 5, 19), gamma, beta }, { epsilon: 0.25 }],
    [{ x, skip, gamma, beta, bias }, {}, WITH_SUM],
  ],
  'com.microsoft.SkipSimplifiedLayerNormalization': [
    [{ x, skip, gamma }, { epsilon: 0.25 }],
    [{ x, skip, gamma, bias }, {}, WITH_SUM],
  ],
  'com.microsoft.EmbedLayerNormalization': [
    [EMBEDDING, {}, WITH_LENGTHS],
    [
      { ...EMBEDDING, segments: undefined, kinds: undefined, mask: undefined },
      { epsilon: 0.25 },
      WITH_LENGTHS,
    ],
    [{ ...EMBEDDING, positions: ids(8) }, {}, { ...WITH_LENGTHS, sum: FLOAT }],
  ],
  'com.microsoft.FusedMatMul': [
    [{ x, w: random(2, 19, 7) }, { alpha: 0.5 }],
    [
      { x, w: random(2, 2, 7, 5) },
      { transA: 1, transB: 1 },
    ],
    [
      { x: gamma, w: random(2, 7, 19) },
      { transA: 1, transB: 1 },
    ],
    [
      { x: random(1, 4, 2, 3, 5), w: random(2, 6, 2, 3, 5) },
      { transBatchA: 1, transBatchB: 1, transB: 1 },
    ],
  ],
};

for (const [op, cases] of Object.entries(CASES)) {
  test(op, async (t) => {
    for (const args of cases) await assertNodeLikeOnnxruntime(t, op, ...args);
  });
}
