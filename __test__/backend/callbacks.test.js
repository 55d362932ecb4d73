const assert = require('node:assert/strict');
const path = require('node:path');
const { test } = require('node:test');
const tf = require('@tensorflow/tfjs-node');
const { linearModel } = require('../support/linear_model');
const { readSummaries } = require('../support/read_events');
const { runProgram } = require('../support/run_node');
const { tempFolder } = require('../support/temp_folder');

/** Two epochs of two batches. The model stays as it is, so the loss is always 0.25. */
async function train(tf, { verbose, dataset, terminal }) {
  if (terminal) Object.assign(process.stderr, { isTTY: true, columns: 60 });
  const model = tf.sequential({ layers: [tf.layers.dense({ units: 1, inputShape: [1] })] });
  model.compile({ optimizer: tf.train.sgd(0), loss: 'meanSquaredError' });
  const [xs, ys] = [tf.zeros([4, 1]), tf.fill([4, 1], 0.5)];
  const ofUnknownLength = tf.data.generator(() =>
    [1, 2].map(() => ({ xs: xs.clone(), ys: ys.clone() })).values(),
  );
  if (dataset) await model.fitDataset(ofUnknownLength, { epochs: 2, verbose });
  else await model.fit(xs, ys, { epochs: 2, batchSize: 2, verbose, validationData: [xs, ys.mul(4)] });
}

const withoutTimes = (text) => text.replace(/\d+ms \d+us/g, 'TIME');

test('fit prints two lines for each epoch', () => {
  const { stdout, stderr } = runProgram(train, {});
  const summary = 'TIME/step - loss=0.250 val_loss=4.00 ';
  assert.equal(withoutTimes(stdout), `Epoch 1 / 2\n${summary}\nEpoch 2 / 2\n${summary}\n`);
  assert.equal(stderr, '');
});

test('importing, and fit with verbose 0, print nothing', () => {
  const { status, stdout, stderr } = runProgram(train, { verbose: 0 });
  assert.deepEqual({ status, stdout, stderr }, { status: 0, stdout: '', stderr: '' });
});

test("a terminal gets a bar, once a dataset's length is known", () => {
  const { stdout, stderr } = runProgram(train, { dataset: true, terminal: true });
  assert.match(stderr, /step=1 loss=0\.250.*eta=[\d.]+ ={14}>-{15} loss=0\.250/);
  assert.match(withoutTimes(stdout), /Epoch 2 \/ 2\nTIME\/step - loss=0\.250/);
});

async function fitWithTensorBoard(t, args) {
  const folder = tempFolder(t);
  const model = linearModel(2, 0);
  model.compile({ optimizer: 'sgd', loss: 'meanSquaredError' });
  const callbacks = tf.node.tensorBoard(folder, args);
  const options = { epochs: 3, batchSize: 3, validationSplit: 0.25, verbose: 0, callbacks };
  const { history } = await model.fit(tf.ones([8, 1]), tf.ones([8, 1]), options);
  const [train, val] = ['train', 'val'].map((run) => readSummaries(path.join(folder, run)));
  return { history, train, val };
}

test("tensorBoard logs each epoch's losses in train/ and val/", async (t) => {
  const { history, train, val } = await fitWithTensorBoard(t);
  const curve = (losses) =>
    losses.map((loss, epoch) => ({ tag: 'epoch_loss', step: epoch + 1, value: Math.fround(loss) }));
  assert.deepEqual(train, curve(history.loss));
  assert.deepEqual(val, curve(history.val_loss));
});

test('tensorBoard logs batches and weights when asked to', async (t) => {
  const { train } = await fitWithTensorBoard(t, { updateFreq: 'batch', histogramFreq: 2 });
  const stepsOf = (name) => train.filter(({ tag }) => tag.endsWith(name)).map(({ step }) => step);
  assert.deepEqual(stepsOf('batch_loss'), [1, 2, 3, 4, 5, 6]);
  assert.deepEqual(stepsOf('/kernel'), [0, 2]);
  assert.deepEqual(stepsOf('/bias'), [0, 2]);
});

test('tensorBoard refuses bad options', () => {
  for (const args of [{ updateFreq: 'step' }, { histogramFreq: -1 }, { histogramFreq: 0.5 }]) {
    assert.throws(() => tf.node.tensorBoard('logs', args), { code: 'ERR_TENON_INVALID_ARGUMENT' });
  }
});
