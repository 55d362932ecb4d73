// Each small export gives the answers that TensorFlow gave in Python.

const fs = require('node:fs');
const { test } = require('node:test');
const { FIXTURES, fixture, replayCases } = require('../support/saved_models');

for (const name of fs.readdirSync(FIXTURES)) {
  for (const method of ['predict', 'predictAsync']) {
    test(`${name} matches Python, through ${method}`, async (t) => {
      const error = await replayCases(t, fixture(name), { method, tolerance: 1e-3 });
      t.diagnostic(`largest error: ${error.toExponential(1)}`);
    });
  }
}
