// Keras's CNNs, against the answers that TensorFlow gave in Python.

const assert = require('node:assert/strict');
const { test } = require('node:test');
const tf = require('../..');
const { watchFusion } = require('../support/engine_checks');
const { loadFolder, readCases, replayCases, toTensors } = require('../support/saved_models');
const { savedModelFolder } = require('./folders');

/** One op for each batch norm, activation and residual sum that follows a convolution; and the padding layers. */
const LEAST_FUSION = {
  resnet50: { epilogueOps: 53 + 49 + 16, foldedPads: 1 },
  mobilenet_v2: { epilogueOps: 52 + 35 + 10, foldedPads: 4 },
  efficientnet_b0: { epilogueOps: 49 + 33 + 9, foldedPads: 5 },
};

tf.tenon.configure({ defer: true });

for (const [name, least] of Object.entries(LEAST_FUSION)) {
  const folder = savedModelFolder(name);

  test(`${name} matches Python within 1e-3`, async (t) => {
    const cases = readCases(folder);
    for (const { outputs } of cases) {
      const logits = outputs.output_0.values;
      assert(Math.max(...logits) - Math.min(...logits) > 1, 'the outputs have faded');
    }
    for (const method of ['predict', 'predictAsync']) {
      const error = await replayCases(t, folder, { method, tolerance: 1e-3, cases });
      t.diagnostic(`largest error of ${method}: ${error.toExponential(1)}`);
    }
  });

  test(`fusion fires on ${name}`, async (t) => {
    const [model, { image }] = [await loadFolder(t, folder), toTensors(readCases(folder)[0].inputs)];
    const fused = watchFusion();
    await model.predict(image).data();
    const counts = fused();
    t.diagnostic(JSON.stringify(counts));
    for (const kind of Object.keys(least)) assert(counts[kind] >= least[kind], `${counts[kind]} ${kind}`);
  });
}
