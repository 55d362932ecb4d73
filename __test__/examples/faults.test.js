const assert = require('node:assert/strict');
const { test } = require('node:test');
const { SAMPLE_PHOTOS } = require('../../build/examples/files');
const { runNode } = require('../support/run_node');
const { fixture } = require('../support/saved_models');
const { tempFolder } = require('../support/temp_folder');

const campaign = (...args) =>
  runNode(['build/examples/faults/main.js', '--model', fixture('keras3_cnn'), ...args, SAMPLE_PHOTOS[0]]);

test('a campaign counts the trials that change the top class', () => {
  const row = (flips) => {
    const { stdout } = campaign('--layer', 'Mean', '--trials', '20', '--bit', '30', '--flips', flips);
    return stdout.split('\n')[1].trim().split(/ +/);
  };
  assert.deepEqual(row('0').slice(0, 3), ['0', '20', '0.0%']);
  const [changed, , rate] = row('1');
  assert(changed > 0 && changed < 20, `${changed} of 20`);
  assert.equal(rate, `${changed * 5}.0%`);
});

test('bad options are refused by name', () => {
  for (const [option, value, message] of [
    ['--bit', '32', /--bit/],
    ['--layer', 'nowhere', /'nowhere'/],
  ]) {
    const { status, stderr } = campaign(option, value);
    assert.equal(status, 2);
    assert.match(stderr, message);
  }
});

test('without the default model, it says how to make it', (t) => {
  const { status, stderr } = runNode(['build/examples/faults/main.js'], { TENON_MODELS: tempFolder(t) });
  assert.equal(status, 2);
  assert.match(stderr, /resnet50 does not exist\. Run \.ci\/models/);
});
