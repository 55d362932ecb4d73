import fs from 'node:fs';
import type { Tensor3D } from '@tensorflow/tfjs';
import type { TfjsNode } from 'tfjs-tenon/dist/cli/engine';
import { enlargedPhoto, PHOTO } from '../photo';
import { MILLISECONDS, type Suite, timed, type Workload } from '../suite';

const loadSharp = (): typeof import('sharp') => require('sharp');
type NodeApi = Required<TfjsNode['node']>;
const nodeOf = (tf: unknown) => (tf as TfjsNode).node as NodeApi;

function decoding(format: 'jpeg' | 'png' | 'gif'): Workload {
  return {
    name: `decode-${format}`,
    async prepare({ tf }) {
      const file = await loadSharp()(PHOTO).toFormat(format).toBuffer();
      return timed(async () => tf.tidy(() => nodeOf(tf).decodeImage(file, 3).shape.join('×')));
    },
  };
}

function encoding(name: string, encode: (node: NodeApi, image: Tensor3D) => Promise<Uint8Array>): Workload {
  return {
    name: `encode-${name}`,
    async prepare({ tf, decode }) {
      const image = await decode(fs.readFileSync(PHOTO));
      return timed(async () => {
        await encode(nodeOf(tf), image);
        return image.shape.join('×');
      });
    },
  };
}

export const codecs: Suite = {
  name: 'codecs',
  title: 'decoding and encoding a photo of 1920×1280',
  figures: [MILLISECONDS],
  compare: 'ms',
  engines: ['tenon', 'tfjs-node'],
  workloads: [
    ...(['jpeg', 'png', 'gif'] as const).map(decoding),
    encoding('jpeg', (node, image) => node.encodeJpeg(image)),
    encoding('jpeg-optimized', (node, image) => node.encodeJpeg(image, '', 95, false, true)),
    encoding('jpeg-progressive', (node, image) => node.encodeJpeg(image, '', 95, true)),
    encoding('png', (node, image) => node.encodePng(image)),
    encoding('png-6', (node, image) => node.encodePng(image, 6)),
  ],
};

const SIDE = 299;

/** Both ways end with a tensor of the model's size, and take turns within each sample. */
function upload(name: string, options?: import('sharp').JpegOptions): Workload {
  const photo = enlargedPhoto(12);
  return {
    name,
    createFiles: photo.create,
    async prepare({ tf }) {
      const sharp = loadSharp();
      sharp.cache(false);
      const file = options ? await sharp(photo.file).jpeg(options).toBuffer() : fs.readFileSync(photo.file);
      const withTenon = timed(async () => {
        const image = await nodeOf(tf).decodeImageAsync(file, { channels: 3, minSide: SIDE });
        const resized = tf.image.resizeBilinear(image, [SIDE, SIDE]);
        resized.dataSync();
        tf.dispose([image, resized]);
        return image.shape.join('×');
      });
      const withSharp = timed(async () => {
        const pixels = await sharp(file).resize(SIDE, SIDE, { fit: 'fill' }).raw().toBuffer();
        tf.tensor3d(pixels, [SIDE, SIDE, 3], 'int32').dispose();
        return undefined;
      });
      return async () => {
        const [{ sample, outcome }, theirs] = [await withTenon(), await withSharp()];
        return { sample: { ...sample, sharpMs: theirs.sample.ms }, outcome };
      };
    },
  };
}

export const uploads: Suite = {
  name: 'uploads',
  title: `a 12 MP JPEG to ${SIDE}×${SIDE}: decodeImageAsync with minSide and a resize, and then sharp`,
  figures: [MILLISECONDS, { key: 'sharpMs', unit: 'ms with sharp' }],
  engines: ['tenon'],
  workloads: [
    upload('upload-12mp'),
    upload('upload-12mp-camera', { quality: 97, optimiseCoding: false }),
    upload('upload-12mp-progressive', { quality: 90, progressive: true }),
  ],
};
