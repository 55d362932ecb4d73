const tf = require('@tensorflow/tfjs-node');

/** A model of `slope * x + offset`. */
function linearModel(slope, offset) {
  const weights = [tf.tensor2d([[slope]]), tf.tensor1d([offset])];
  return tf.sequential({ layers: [tf.layers.dense({ units: 1, inputShape: [1], weights })] });
}

/** What the model at `source`, a URL or a handler, gives for 10. */
async function predictTen(source) {
  const model = await tf.loadLayersModel(source);
  return (await model.predict(tf.tensor2d([[10]])).data())[0];
}

module.exports = { linearModel, predictTen };
