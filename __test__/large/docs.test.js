// The JavaScript in the docs, run as it is written.

const assert = require('node:assert/strict');
const fs = require('node:fs');
const path = require('node:path');
const { test } = require('node:test');
const { SAMPLE_PHOTOS } = require('../../build/examples/files');
const { App } = require('../support/app');
const { PAGES, snippetsOf } = require('../support/doc_snippets');
const { ROOT } = require('../support/run_node');
const { MODELS, onnxFile } = require('./folders');

const LAYERS_MODEL = `
  const model = tf.sequential({ layers: [tf.layers.dense({ units: 1, inputShape: [2] })] });
  model.compile({ optimizer: 'sgd', loss: 'meanSquaredError' });`;

/** Serves the saved model to requests with the token, and notes the uploads. */
const MODEL_SERVER = `${LAYERS_MODEL}
  await model.save('file://v3');
  const [authorization, uploads] = ['token', []];
  const server = require('node:http').createServer((request, response) => {
    if (request.method === 'POST') uploads.push(request.url);
    const isAllowed = request.method === 'GET' && request.headers.authorization === authorization;
    request.resume().on('end', () => response.end(isAllowed ? fs.readFileSync('.' + request.url) : ''));
  });
  await new Promise((resolve) => server.listen(0, '127.0.0.1', resolve).unref());
  const origin = 'http://127.0.0.1:' + server.address().port;`;

const UPLOAD = `const bytes = fs.readFileSync(${JSON.stringify(SAMPLE_PHOTOS[0])});`;

const FLOAT = { type: 'DT_FLOAT' };
const GRAPH_MODEL = JSON.stringify({
  modelTopology: {
    node: [
      { name: 'x', op: 'Placeholder', attr: { dtype: FLOAT } },
      { name: 'y', op: 'Square', input: ['x'], attr: { T: FLOAT } },
    ],
    versions: {},
  },
  weightsManifest: [],
});

/** For each snippet of a page: what it takes as `given`, and the value of an expression `after` it. */
const CASES = {
  'README.md': [{ given: UPLOAD, after: 'image.shape', is: [320, 480, 3] }],
  'docs/uploads.md': [
    { given: UPLOAD, after: '[batch.shape, tf.memory().numTensors]', is: [[1, 299, 299, 3], 1] },
    {
      given: UPLOAD,
      after: '[format, width, height, channels, frames, orientation]',
      is: ['jpeg', 1920, 1280, 3, 1, 1],
    },
  ],
  'docs/diagnosing.md': [
    {
      after: "tf.tenon.leaks().map(({ at, count, bytes }) => [at.includes('snippet.js:'), count, bytes])",
      is: [[true, 100, 400000]],
    },
    {
      after: "[slowest.ms > 0, steps.some(({ kernel }) => kernel === 'Conv'), result.shape]",
      is: [true, true, [1, 112, 112, 32]],
    },
  ],
  'docs/api.md': [{ after: 'tf.tenon.stats().liveBytes', is: 1048576 }],
  // setups/bundles.test.js also builds with it.
  'docs/deployment.md': [{ after: 'module.exports.target', is: 'node' }],
  'docs/images.md': [
    {
      given: UPLOAD,
      after: '[photo.dtype, photo.shape, tf.node.decodeImage(file).shape]',
      is: ['int32', [1280, 1920, 3], [1280, 1920, 3]],
    },
  ],
  'docs/io.md': [
    {
      given: LAYERS_MODEL,
      after: "[fs.readdirSync('models/latest').sort(), layers.countParams(), graph.outputNodes]",
      is: [['model.json', 'weights.bin'], 3, ['y']],
    },
    { given: MODEL_SERVER, after: '[model.countParams(), uploads]', is: [3, ['/upload']] },
    {
      given: `${LAYERS_MODEL} const [xs, ys, tensor, step] = [tf.ones([4, 2]), tf.ones([4, 1]), tf.range(0, 9), 1];`,
      after: "fs.readdirSync('logs').sort()",
      is: ['custom', 'train'],
    },
  ],
  'docs/models.md': [
    { after: '[scores.shape, tf.memory().numTensors]', is: [[1, 1000], 0] },
    { after: 'logits.dims', is: [1, 1000] },
    {
      given: `const model = await tf.node.loadSavedModel('exported/resnet50'), image = tf.ones([1, 224, 224, 3]);`,
      after: '[features.shape, rest.shape, model.predict(image).shape]',
      is: [
        [1, 112, 112, 64],
        [1, 1000],
        [1, 1000],
      ],
    },
  ],
  'docs/soak.md': [{ after: '(await exports.setUp({ tf })).jobs.grey()[0][0][0]', is: [0.25, 0.25, 0.25] }],
};

/** Points the made-up places of the docs at the test's own. */
function localised(snippet) {
  const code = snippet
    .replaceAll("'https://example.com", "origin + '")
    .replaceAll('/srv/models/detector', 'model');
  assert.doesNotMatch(code, /https?:/);
  return code;
}

function project(t) {
  const app = new App(t);
  app.write('model/model.json', GRAPH_MODEL);
  fs.symlinkSync(path.join(ROOT, 'node_modules'), app.path('node_modules'));
  fs.symlinkSync(path.join(MODELS, 'saved_models'), app.path('exported'));
  fs.symlinkSync(onnxFile('timm_resnet50'), app.path('resnet50.onnx'));
  return app;
}

for (const page of PAGES) {
  for (const [index, snippet] of snippetsOf(page).entries()) {
    test(`snippet ${index + 1} of ${page}`, (t) => {
      const { given = '', after, is } = CASES[page]?.[index] ?? assert.fail('Add a case for this snippet.');
      const app = project(t);
      const program = `
        const [fs, tf] = [require('node:fs'), require('@tensorflow/tfjs-node')];
        (async () => {
          ${given}
          {
            ${localised(snippet)}
            fs.writeFileSync('result.json', JSON.stringify(${after}));
          }
        })();`;
      app.runFile('snippet.js', program);
      assert.deepEqual(require(app.path('result.json')), is);
    });
  }
}
