export * from './dist/onnx/index';
