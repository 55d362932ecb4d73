const path = require('node:path');
const { MODELS_FOLDER: MODELS } = require('../../build/examples/files');

module.exports = {
  MODELS,
  NODE_CASES: path.join(MODELS, 'onnx_node_tests'),
  onnxFile: (name) => path.join(MODELS, 'onnx', `${name}.onnx`),
  savedModelFolder: (name) => path.join(MODELS, 'saved_models', name),
};
