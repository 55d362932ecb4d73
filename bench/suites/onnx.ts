import path from 'node:path';
import type { InferenceSession } from 'onnxruntime-common';
import type * as ClassifierInput from '../../examples/classify/photo';
import type { OnnxEngine } from '../onnx_engine';
import { PHOTO } from '../photo';
import { largestAt } from '../statistics';
import { MILLISECONDS, type OnnxWorkload, type Suite } from '../suite';

export const onnxFile = (modelsFolder: string, name: string): string =>
  path.join(modelsFolder, 'onnx', `${name}.onnx`);

export function onnxModel(
  name: string,
  file: string,
  feedsFor: (engine: OnnxEngine) => InferenceSession.FeedsType | Promise<InferenceSession.FeedsType>,
): OnnxWorkload {
  return {
    name,
    async prepareOnnx(engine, modelsFolder) {
      const session = await engine.open(onnxFile(modelsFolder, file));
      const feeds = await feedsFor(engine);
      return async () => {
        const start = performance.now();
        const outputs = await session.run(feeds);
        // An engine may copy an output only when it is read.
        const [first] = session.outputNames.map((output) => outputs[output].data as Float32Array);
        return { sample: { ms: performance.now() - start }, outcome: `largest at ${largestAt(first)}` };
      };
    },
  };
}

export function cnn(name: string, side = 224): OnnxWorkload {
  return onnxModel(`onnx-${name}`, name, ({ Tensor }) => {
    const pixels = Float32Array.from({ length: 3 * side * side }, (_, index) => Math.sin(index / 37));
    return { image: new Tensor('float32', pixels, [1, 3, side, side]) };
  });
}

export function miniLmFeeds(
  { Tensor }: OnnxEngine,
  sentences: number,
  tokens: number,
): InferenceSession.FeedsType {
  const filled = (value: (index: number) => number) => {
    const values = BigInt64Array.from({ length: sentences * tokens }, (_, index) => BigInt(value(index)));
    return new Tensor('int64', values, [sentences, tokens]);
  };
  return {
    input_ids: filled((index) => 2000 + ((index * 7919) % 20000)),
    attention_mask: filled(() => 1),
    token_type_ids: filled(() => 0),
  };
}

export function miniLm(sentences: number, tokens: number, file = 'minilm'): OnnxWorkload {
  return onnxModel(`${file}-${sentences}x${tokens}`, file, (engine) =>
    miniLmFeeds(engine, sentences, tokens),
  );
}

export function whisperEncoder(suffix = ''): OnnxWorkload {
  return onnxModel(`whisper-tiny-encoder${suffix}`, `whisper_encoder${suffix}`, ({ Tensor }) => {
    const spectrogram = Float32Array.from({ length: 80 * 3000 }, (_, index) => Math.sin(index / 37));
    return { input_features: new Tensor('float32', spectrogram, [1, 80, 3000]) };
  });
}

export const AGAINST_ONNXRUNTIME: Omit<Suite, 'name' | 'title' | 'workloads'> = {
  figures: [MILLISECONDS],
  compare: 'ms',
  engines: ['tenon', 'onnxruntime'],
  needsModels: true,
};

export const onnxCnns: Suite = {
  ...AGAINST_ONNXRUNTIME,
  name: 'onnx',
  title: "torchvision's CNNs as ONNX, at batch 1",
  workloads: [cnn('alexnet'), cnn('resnet50'), cnn('mobilenet_v2'), cnn('inception_v3', 299)],
};

export const onnxMobile: Suite = {
  ...AGAINST_ONNXRUNTIME,
  name: 'onnx-mobile',
  title: "torchvision's light models as ONNX, at batch 1",
  workloads: [
    cnn('ssdlite', 320), // a detector, with hard swish
    cnn('efficientnet_b0'), // SiLU, and squeeze and excitation
    cnn('regnet_y_400mf'), // groups of eight channels
  ],
};

/** The other CNNs have random weights. A trained one's layers get more zeros, which Tenon leaves out. */
export const onnxTrained: Suite = {
  ...AGAINST_ONNXRUNTIME,
  name: 'onnx-trained',
  title: "timm's trained ResNet-50 as ONNX, on a photo",
  workloads: [
    onnxModel('trained-resnet50', 'timm_resnet50', async ({ Tensor }) => {
      // It loads sharp, which would count in the memory of other workloads.
      const { loadPlanes, SHAPE }: typeof ClassifierInput = require('../../examples/classify/photo');
      return { image: new Tensor('float32', await loadPlanes(PHOTO), SHAPE) };
    }),
  ],
};

export const onnxText: Suite = {
  ...AGAINST_ONNXRUNTIME,
  name: 'onnx-text',
  title: 'all-MiniLM-L6-v2 as ONNX, by sentences × tokens',
  workloads: [miniLm(1, 16), miniLm(1, 128), miniLm(1, 256), miniLm(8, 64)],
};

export const onnxSpeech: Suite = {
  ...AGAINST_ONNXRUNTIME,
  name: 'onnx-speech',
  title: "Whisper's encoder as ONNX, on 30 seconds of sound",
  workloads: [whisperEncoder()],
};
