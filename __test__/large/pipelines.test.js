// Pipelines from scikit-learn, XGBoost and LightGBM give onnxruntime's answers, on rows with missing values too.

const assert = require('node:assert/strict');
const fs = require('node:fs');
const path = require('node:path');
const { test } = require('node:test');
const { assertOutputs } = require('../support/onnx_compare');
const { open, openInOnnxruntime, tensor } = require('../support/onnx_models');
const { MODELS } = require('./folders');

const FOLDER = path.join(MODELS, 'pipelines');
const NAMES = fs.readdirSync(FOLDER).flatMap((file) => /^(.*)\.onnx$/.exec(file)?.[1] ?? []);

function rowsFor(name) {
  const { type, dims, values } = require(path.join(FOLDER, `${name}.json`));
  return tensor(
    type,
    values.map((value) => value ?? Number.NaN),
    dims,
  );
}

test('each library has pipelines whose rows have gaps', () => {
  const withGaps = NAMES.filter((name) => rowsFor(name).data.some(Number.isNaN));
  assert.deepEqual([...new Set(withGaps.map((name) => name.split('_')[0]))].sort(), [
    'lightgbm',
    'sklearn',
    'xgboost',
  ]);
});

for (const name of NAMES) {
  test(name, async (t) => {
    const file = path.join(FOLDER, `${name}.onnx`);
    const [session, peer] = [await open(t, file), await openInOnnxruntime(file)];
    t.after(() => peer.release());
    const kinds = ({ outputMetadata }) =>
      outputMetadata.map(({ name, isTensor, type }) => [name, isTensor, type]);
    assert.deepEqual(kinds(session), kinds(peer));
    const fetches = peer.outputMetadata.filter(({ isTensor }) => isTensor).map(({ name }) => name);
    const feeds = { X: rowsFor(name) };
    assertOutputs(await session.run(feeds, fetches), await peer.run(feeds, fetches));
  });
}

test('fetching the maps of a classifier is an error that says what to do', async (t) => {
  const session = await open(t, path.join(FOLDER, 'sklearn_with_maps.onnx'));
  const refusal = { code: 'ERR_TENON_UNSUPPORTED', message: /zipmap=False/ };
  await assert.rejects(session.run({ X: rowsFor('sklearn_with_maps') }), refusal);
});
