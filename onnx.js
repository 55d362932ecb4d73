module.exports = require('./dist/onnx/index.js');
