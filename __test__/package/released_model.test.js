// Tenon 0.1.0 trained this model a little, and saved it with its optimizer. answers.json has what it then computed.

const assert = require('node:assert/strict');
const path = require('node:path');
const { test } = require('node:test');
const { pathToFileURL } = require('node:url');
const tf = require('../..');
const answers = require('../fixtures/released_model/answers.json');

const MODEL = pathToFileURL(path.join(__dirname, '../fixtures/released_model/model.json')).href;

/** Rounding differs between SIMD levels. */
function assertClose(actual, expected) {
  assert.equal(actual.length, expected.length);
  const isClose = expected.every((value, index) => Math.abs(actual[index] - value) < 1e-5);
  assert(isClose, `${actual}, against ${expected}`);
}

test('a model that the release saved gives the same answers, and trains on as it did there', async () => {
  const model = await tf.loadLayersModel(MODEL);
  assert.deepEqual(model.getUserDefinedMetadata(), { labels: ['a', 'b', 'c'] });
  const pixels = Array.from({ length: 144 }, (_, index) => Math.sin(index * index));
  const images = tf.tensor(pixels, [2, 6, 6, 2]);
  assertClose(await model.predict(images).data(), answers.predictions);

  const targets = tf.tensor([1, 0, -1, -1, 1, 0], [2, 3]);
  const { history } = await model.fit(images, targets, { epochs: 3, verbose: 0, shuffle: false });
  assertClose(history.loss, answers.losses);
});
