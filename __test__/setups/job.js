// The job that each set-up must get right: decode a photo, load a model through file://, and predict.

const assert = require('node:assert/strict');
const fs = require('node:fs');
const path = require('node:path');
const { pathToFileURL } = require('node:url');
const tf = require('@tensorflow/tfjs-node');
const { SAMPLE_PHOTOS } = require('../../build/examples/files');
const { largestError } = require('../support/largest_error');
const { tempFolder } = require('../support/temp_folder');

/** Stands alone, so that it can be written into an application. */
async function job(tf, base64Photo, modelUrl) {
  const model = await tf.loadLayersModel(modelUrl);
  const image = await tf.node.decodeImageAsync(Buffer.from(base64Photo, 'base64'), { channels: 3 });
  const scores = model.predict(tf.image.resizeBilinear(image, [48, 48]).div(255).expandDims(0));
  return { backend: tf.getBackend(), scores: Array.from(await scores.data()) };
}

function smallNetwork() {
  const kernelInitializer = tf.initializers.heNormal({ seed: 1 });
  const layers = [
    tf.layers.conv2d({
      inputShape: [48, 48, 3],
      filters: 16,
      kernelSize: 3,
      activation: 'relu',
      kernelInitializer,
    }),
    tf.layers.maxPooling2d({ poolSize: 2 }),
    tf.layers.flatten(),
    tf.layers.dense({ units: 5, kernelInitializer }),
  ];
  return tf.sequential({ layers });
}

/**
 * Resolves to `source`, the text of a function from TF.js to the job's result, and `check`, which holds that
 * result to the answer of TF.js's JavaScript backend.
 */
async function prepareJob(t) {
  const folder = tempFolder(t);
  const decoded = tf.node.decodeImage(fs.readFileSync(SAMPLE_PHOTOS[0]));
  const photo = Buffer.from(await tf.node.encodeJpeg(tf.image.resizeNearestNeighbor(decoded, [90, 120])));
  const model = smallNetwork();
  await model.save(pathToFileURL(folder).href);
  const args = [photo.toString('base64'), pathToFileURL(path.join(folder, 'model.json')).href];

  const image = tf.node.decodeImage(photo);
  await tf.setBackend('cpu');
  // Its first use would print an advert for tfjs-node.
  tf.backend().firstUse = false;
  const { scores } = await job({ ...tf, node: { decodeImageAsync: () => image } }, ...args);
  await tf.setBackend('tensorflow');

  const source = `((tf) => (${job})(tf, ...${JSON.stringify(args)}))`;
  return {
    source,
    /** A program that prints the result, given the statements that define `tf`. */
    program: (imports = "const tf = require('@tensorflow/tfjs-node');") =>
      `${imports}\n${source}(tf).then((result) => console.log(JSON.stringify(result)));`,
    check(output) {
      assert.match(output, /^\{.*\}\n?$/, `It printed more than its result:\n${output}`);
      const error = largestError(JSON.parse(output), { backend: 'tensorflow', scores });
      assert.ok(error <= 1e-5 * Math.max(...scores.map(Math.abs)), `off by ${error}`);
    },
  };
}

module.exports = { prepareJob };
