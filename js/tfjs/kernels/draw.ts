// `tf.browser.draw`, for programs that bring a canvas and a global `ImageData`.

import type * as tf from '@tensorflow/tfjs';
import { invalid, tenonError } from '../../core/errors';
import type { Kernel } from './types';

interface Canvas {
  width: number;
  height: number;
  getContext(
    kind: '2d',
    attributes: object,
  ): { putImageData(pixels: unknown, x: number, y: number): void } | null;
}

type ImageDataClass = new (bytes: Uint8ClampedArray, width: number, height: number) => unknown;

export const draw: Kernel<tf.DrawAttrs> = (backend, { image }, attrs) => {
  const { contextType = '2d', contextAttributes = {} } = attrs.options?.contextOptions ?? {};
  const canvas = attrs.canvas as Canvas;
  const context = contextType === '2d' ? canvas.getContext('2d', contextAttributes) : null;
  if (!context)
    throw tenonError('ERR_TENON_UNSUPPORTED', `Cannot draw on a ${contextType} context of this canvas`);

  const [height, width, channels = 1] = image.shape;
  const [levels, white] = [
    backend.readSync(image.dataId) as tf.TypedArray,
    image.dtype === 'float32' ? 1 : 255,
  ];
  const stray = levels.find((level) => level < 0 || level > white);
  if (stray !== undefined)
    throw invalid(`The values of a ${image.dtype} image must be from 0 to ${white}, not ${stray}`);
  const alpha = attrs.options?.imageOptions?.alpha || 1;
  const bytes = new Uint8ClampedArray(height * width * 4).map((_, at) => {
    const [pixel, channel] = [Math.floor(at / 4), at % 4];
    if (channel === 3 && channels < 4) return Math.round(255 * alpha);
    return Math.round((levels[pixel * channels + (channel % channels)] * 255) / white);
  });
  Object.assign(canvas, { width, height });
  const { ImageData } = globalThis as unknown as { ImageData: ImageDataClass };
  context.putImageData(new ImageData(bytes, width, height), 0, 0);
  return backend.reshape(image, image.shape);
};
