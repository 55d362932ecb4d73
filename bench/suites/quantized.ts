import type { OnnxWorkload, Suite } from '../suite';
import { AGAINST_ONNXRUNTIME, cnn, miniLm, onnxModel, whisperEncoder } from './onnx';

const CHAT_WIDTH = 576;

/** `values` is what the left side is multiplied as. */
function fourBitProducts(values: 'int8' | 'float', rows: number): OnnxWorkload {
  return onnxModel(`q4-${values}-${rows}`, `products_q4_${values}`, ({ Tensor }) => {
    const left = Float32Array.from({ length: rows * CHAT_WIDTH }, (_, index) => Math.sin(index));
    return { x0: new Tensor('float32', left, [rows, CHAT_WIDTH]) };
  });
}

export const quantized: Suite[] = [
  {
    ...AGAINST_ONNXRUNTIME,
    name: 'quantized',
    title: "8-bit models: two from the hub, and two from onnxruntime's quantiser",
    workloads: [
      miniLm(1, 16, 'minilm_q8'),
      miniLm(1, 256, 'minilm_q8'),
      whisperEncoder('_q8'),
      cnn('resnet50_qdq'),
      cnn('mobilenet_v2_qdq'),
    ],
  },
  {
    ...AGAINST_ONNXRUNTIME,
    name: 'four-bit',
    title: 'the 4-bit products of a small chat model, by the type of their values and by rows',
    workloads: [1, 32].flatMap((rows) => [fourBitProducts('int8', rows), fourBitProducts('float', rows)]),
  },
];
