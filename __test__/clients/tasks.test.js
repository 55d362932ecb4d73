// transformers.js and Kokoro, in applications that differ only in an override of onnxruntime-node.
// It takes minutes, and needs the models that scripts/models/client_models.py writes.

const assert = require('node:assert/strict');
const path = require('node:path');
const { test } = require('node:test');
const { generatedModels, SAMPLE_PHOTOS } = require('../../build/examples/files');
const { packBoth } = require('../support/app');
const { tempFolder } = require('../support/temp_folder');
const { MAJORS, transformersApp } = require('../support/transformers_app');

const SENTENCE = 'The table stands in the kitchen, next to the window.';
const wordsOf = (text) => text.toLowerCase().match(/\w+/g);

function assertSameLabels(actual, expected) {
  const [found, wanted] = [actual, expected].map((results) => results.flat());
  assert.deepEqual(
    found.map(({ label }) => label),
    wanted.map(({ label }) => label),
  );
  for (const [at, { score }] of wanted.entries())
    assert(Math.abs(found[at].score - score) < 1e-4, found[at].label);
}

test('clients', async (t) => {
  generatedModels('clients');
  const tarball = packBoth(t)['onnxruntime-tenon'];
  const speech = path.join(tempFolder(t), 'speech.f32');
  const appsOf = (major) => {
    const dependencies = major === '3' ? { 'kokoro-js': '1.2.1' } : {};
    return [{ tarball, dependencies }, { dependencies }].map((options) => transformersApp(t, major, options));
  };
  const apps = Object.fromEntries(Object.keys(MAJORS).map((major) => [major, appsOf(major)]));

  for (const dtype of ['q8', 'fp32']) {
    await t.test(`Kokoro speaks in ${dtype}, so that Whisper on onnxruntime understands it`, () => {
      const [tenon, peer] = apps[3];
      tenon('speak', SENTENCE, speech, dtype);
      assert.deepEqual(wordsOf(peer('transcribe', speech, 'fp32')), wordsOf(SENTENCE));
    });
  }

  for (const [major, both] of Object.entries(apps)) {
    const answers = (...task) => both.map((run) => run(...task));
    await t.test(`version ${major} classifies texts`, () =>
      assertSameLabels(...answers('classify', 'text-classification', 'sentiment')),
    );
    await t.test(`version ${major} classifies a photo`, () =>
      assertSameLabels(...answers('classify', 'image-classification', 'vit', SAMPLE_PHOTOS[0])),
    );
    for (const dtype of ['fp32', 'q8']) {
      await t.test(`version ${major} transcribes in ${dtype}`, () =>
        assert.equal(...answers('transcribe', speech, dtype)),
      );
    }
    // The onnxruntime of version 2 is older than the chat model's ops.
    if (major === '2') continue;
    await t.test(`version ${major} generates text in fp32`, () =>
      assert.equal(...answers('chat', 'fp32', 1).map(([{ text }]) => text)),
    );
  }

  await t.test('memory is flat over 50 replies in q4', (t) => {
    const replies = apps[4][0]('chat', 'q4', 50);
    const most = (start, end) => Math.max(...replies.slice(start, end).map(({ megabytes }) => megabytes));
    t.diagnostic(
      `${most(0, 25).toFixed(0)} MB in the first half, and ${most(25, 50).toFixed(0)} MB in the second`,
    );
    assert(most(25, 50) < 1.1 * most(0, 25));
    assert.equal(new Set(replies.map(({ text }) => text)).size, 1);
  });
});
