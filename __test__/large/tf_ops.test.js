// Common uses of TensorFlow's ops each match Python.

const { test } = require('node:test');
const { readCases, replayCases } = require('../support/saved_models');
const { savedModelFolder } = require('./folders');

const FOLDER = savedModelFolder('ops');

for (const one of readCases(FOLDER)) {
  test(`${one.signature} matches Python`, async (t) => {
    await replayCases(t, FOLDER, { tolerance: 1e-3, cases: [one] });
  });
}
