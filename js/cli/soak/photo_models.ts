// The built-in workload's models: face-api's SSD detector, and nsfwjs's InceptionV3.

import fs from 'node:fs';
import path from 'node:path';
import { pathToFileURL } from 'node:url';
import type { io, Tensor3D } from '@tensorflow/tfjs';
import type { TfjsNode } from '../engine';
import { packageFile } from '../package_files';

export interface PhotoModels {
  classify(bytes: Buffer): Promise<unknown>;
  /** Disposes of both models, and loads them again. */
  reload(): Promise<void>;
}

/** nsfwjs ships its weights as base64 inside scripts, which take seconds to load. Files take far less. */
export function writeNsfwModel(folder: string): void {
  const unbundle = (name: string) => {
    const script = require.resolve(packageFile('nsfwjs/dist/models/inception_v3', `${name}.min.js`));
    const contents = require(script);
    delete require.cache[script];
    return contents;
  };
  const model: io.ModelJSON = unbundle('model');
  fs.mkdirSync(folder);
  fs.writeFileSync(path.join(folder, 'model.json'), JSON.stringify(model));
  for (const shard of model.weightsManifest.flatMap((group) => group.paths)) {
    fs.writeFileSync(path.join(folder, shard), unbundle(shard), 'base64');
  }
}

export async function startModels(tf: TfjsNode, nsfwFolder: string): Promise<PhotoModels> {
  const faceapi: typeof import('@vladmandic/face-api') = require('@vladmandic/face-api');
  const nsfwjs: typeof import('nsfwjs') = require('nsfwjs');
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
