const path = require('node:path');
const { ROOT } = require('../support/run_node');

/** Where `.ci/models` put what it generated. */
const MODELS = path.resolve(process.env.TENON_MODELS ?? path.join(ROOT, 'build', 'cache', 'models'));

module.exports = {
  MODELS,
  NODE_CASES: path.join(MODELS, 'onnx_node_tests'),
  onnxFile: (name) => path.join(MODELS, 'onnx', `${name}.onnx`),
  savedModelFolder: (name) => path.join(MODELS, 'saved_models', name),
};
