// Common uses of TensorFlow's ops each match Python, or are among those known to be refused at load.

const assert = require('node:assert/strict');
const { test } = require('node:test');
const { loadFolder, readCases, replayCases } = require('../support/saved_models');
const { savedModelFolder } = require('./folders');

const FOLDER = savedModelFolder('ops');

/** The op that is missing, by signature. */
const REFUSED = {
  cross_entropy: 'SparseSoftmaxCrossEntropyWithLogits',
  decode_raw: 'DecodeRaw',
  extract_patches: 'ExtractImagePatches',
  eye: 'MatrixDiagV3',
  fake_quant: 'FakeQuantWithMinMaxVars',
  irfft: 'IRFFT',
  l2_loss: 'L2Loss',
  reduce_euclidean_norm: 'EuclideanNorm',
  reduce_join: 'ReduceJoin',
  rgb_to_hsv: 'RGBToHSV',
  unique_with_counts: 'UniqueWithCounts',
};

for (const one of readCases(FOLDER)) {
  const missing = REFUSED[one.signature];
  test(`${one.signature} ${missing ? `is refused, for ${missing}` : 'matches Python'}`, async (t) => {
    if (!missing) return void (await replayCases(t, FOLDER, { tolerance: 1e-3, cases: [one] }));
    const refusal = { code: 'ERR_TENON_UNSUPPORTED', message: new RegExp(missing) };
    await assert.rejects(loadFolder(t, FOLDER, one.signature), refusal);
  });
}
