// Applications on each major version of transformers.js.

const assert = require('node:assert/strict');
const fs = require('node:fs');
const path = require('node:path');
const { CACHE_FOLDER, MODELS_FOLDER } = require('../../build/examples/files');
const { pinned } = require('../setups/pinned');
const { App } = require('./app');

const HUB_FOLDER = path.join(CACHE_FOLDER, 'hub');
const CLIENT_MODELS = path.join(MODELS_FOLDER, 'clients');

const MAJORS = {
  // Its own sharp needs an install script, which these tests do not run.
  2: { library: '@xenova/transformers', version: '2.17.2', overrides: pinned('sharp') },
  3: { library: '@huggingface/transformers', version: '3.8.1' },
  4: { library: '@huggingface/transformers', version: '4.3.2' },
};

/**
 * Installs one, on onnxruntime-node or on the `tarball` of onnxruntime-tenon. Gives a function that runs a task of
 * transformers_program.js there.
 */
function transformersApp(t, major, { tarball, dependencies } = {}) {
  const { library, version, overrides } = MAJORS[major];
  const app = new App(t, {
    dependencies: { [library]: version, ...dependencies },
    overrides: { ...overrides, ...(tarball && { 'onnxruntime-node': tarball }) },
  }).install();
  app.write('program.js', fs.readFileSync(path.join(__dirname, 'transformers_program.js')));

  return (task, ...args) => {
    const request = { library, cacheDir: HUB_FOLDER, localModelPath: CLIENT_MODELS, task, args };
    app.run(process.execPath, ['program.js', JSON.stringify(request)]);
    const { answer, addons } = JSON.parse(fs.readFileSync(app.path('answer.json'), 'utf8'));
    const engines = addons.flatMap(
      (file) => /^(tenon|onnxruntime_binding)\./.exec(path.basename(file))?.[1] ?? [],
    );
    assert.deepEqual(engines, [tarball ? 'tenon' : 'onnxruntime_binding']);
    return answer;
  };
}

module.exports = { HUB_FOLDER, MAJORS, transformersApp };
