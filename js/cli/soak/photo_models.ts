// The built-in workload's models: face-api's SSD detector, and nsfwjs's InceptionV3.

import fs from 'node:fs';
import path from 'node:path';
import { pathToFileURL } from 'node:url';
import type { Tensor3D } from '@tensorflow/tfjs';
import type { TfjsNode } from '../engine';
import { readNsfwBundle } from '../nsfw_bundles';
import { packageFile, requirePackage } from '../package_files';

export interface PhotoModels {
  classify(bytes: Buffer): Promise<unknown>;
  /** Disposes of both models, and loads them again. */
  reload(): Promise<void>;
}

export function writeNsfwModel(folder: string): void {
  const { model, shards } = readNsfwBundle('InceptionV3');
  fs.mkdirSync(folder);
  fs.writeFileSync(path.join(folder, 'model.json'), JSON.stringify(model));
  for (const [name, bytes] of shards) fs.writeFileSync(path.join(folder, name), bytes);
}

export async function startModels(tf: TfjsNode, nsfwFolder: string): Promise<PhotoModels> {
  const faceapi: typeof import('@vladmandic/face-api') = requirePackage('@vladmandic/face-api');
  const nsfwjs: typeof import('nsfwjs') = requirePackage('nsfwjs');
  const detector = faceapi.nets.ssdMobilenetv1;

  async function load() {
    await detector.loadFromDisk(packageFile('@vladmandic/face-api/model'));
    return nsfwjs.load(pathToFileURL(path.join(nsfwFolder, 'model.json')).href, { size: 299 });
  }

  async function findFaces(image: Tensor3D) {
    // face-api declares a Tensor class of its own; at run time it is TF.js's.
    const faces = await faceapi.detectAllFaces(image as never);
    return faces.map(({ score, box }) => [score, box.x, box.y, box.width, box.height]);
  }

  let nsfw = await load();
  return {
    async classify(bytes) {
      const decoding = tf.node.decodeImageAsync?.(bytes, { channels: 3, autoOrient: true });
      const image = (await (decoding ?? tf.node.decodeImage(bytes, 3))) as Tensor3D;
      try {
        return await Promise.all([findFaces(image), nsfw.classify(image)]);
      } finally {
        image.dispose();
      }
    },
    async reload() {
      nsfw.dispose();
      detector.dispose(false);
      nsfw = await load();
    },
  };
}
