// Training and signal processing, against TF.js's JavaScript CPU backend.

const assert = require('node:assert/strict');
const { test } = require('node:test');
const { pathToFileURL } = require('node:url');
const tf = require('../..');
const { assertMatches } = require('../support/largest_error');
const { tempFolder } = require('../support/temp_folder');

async function assertMatchesCpu(t, run) {
  // The CPU backend recommends tfjs-node.
  t.mock.method(console, 'warn', () => {});
  assert(await tf.setBackend('cpu'));
  const expected = await run();
  assert(await tf.setBackend('tensorflow'));
  assertMatches(t, await run(), expected);
}

async function fitSaveAndPredict(t, shape, hidden) {
  const [examples, ...inputShape] = shape;
  const output = tf.layers.dense({ units: 3, activation: 'softmax' });
  const model = tf.sequential({ layers: [tf.layers.inputLayer({ inputShape }), ...hidden(), output] });
  model.setWeights(
    model.getWeights().map(({ shape }, seed) => tf.randomUniform(shape, -0.3, 0.3, 'float32', seed + 1)),
  );
  model.compile({ optimizer: tf.train.momentum(0.02, 0.5), loss: 'categoricalCrossentropy' });
  const inputs = tf.randomUniform(shape, -1, 1, 'float32', 100);
  const labels = tf.oneHot(tf.randomUniform([examples], 0, 3, 'int32', 101), 3).toFloat();
  const { history } = await model.fit(inputs, labels, {
    epochs: 3,
    batchSize: 16,
    shuffle: false,
    verbose: 0,
  });
  assert(history.loss[2] < history.loss[0], `the loss went ${history.loss}`);

  const url = pathToFileURL(tempFolder(t)).href;
  await model.save(url);
  const reloaded = await tf.loadLayersModel(`${url}/model.json`);
  const predictions = await reloaded.predict(inputs).array();
  assert.deepEqual(predictions, await model.predict(inputs).array());
  return {
    loss: history.loss,
    predictions,
    weights: reloaded.getWeights().map((weight) => weight.arraySync()),
  };
}

test('a conv net through fit, save, reload and predict', (t) =>
  assertMatchesCpu(t, () =>
    fitSaveAndPredict(t, [32, 16, 16, 3], () => [
      tf.layers.conv2d({ filters: 8, kernelSize: 3, padding: 'same', activation: 'relu' }),
      tf.layers.maxPooling2d({ poolSize: 2 }),
      tf.layers.depthwiseConv2d({ kernelSize: 3, padding: 'same' }),
      tf.layers.conv2d({ filters: 8, kernelSize: 3, strides: 2, activation: 'tanh' }),
      tf.layers.flatten(),
    ]),
  ));

test('an LSTM through fit, save, reload and predict', (t) =>
  assertMatchesCpu(t, () =>
    fitSaveAndPredict(t, [32, 6, 8], () => [tf.layers.lstm({ units: 72, recurrentInitializer: 'zeros' })]),
  ));

test('signal.stft', (t) =>
  assertMatchesCpu(t, async () => {
    const signal = tf.randomUniform([2000], -1, 1, 'float32', 1);
    const spectra = [512, 400].map((length) => tf.signal.stft(signal, 400, 160, length));
    return spectra.map((spectrum) => [spectrum.shape, Array.from(spectrum.dataSync())]);
  }));
