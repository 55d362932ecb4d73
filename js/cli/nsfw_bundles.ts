// nsfwjs ships its weights as base64 inside scripts, and takes seconds to load them by name. This takes far less.

import type { io } from '@tensorflow/tfjs';
import { packageFile } from './package_files';

export const NSFW_BUNDLES = {
  MobileNetV2: { folder: 'mobilenet_v2', options: { size: 224 } },
  MobileNetV2Mid: { folder: 'mobilenet_v2_mid', options: { size: 224, type: 'graph' } },
  InceptionV3: { folder: 'inception_v3', options: { size: 299 } },
} as const;

export type NsfwName = keyof typeof NSFW_BUNDLES;

/** The model's JSON, and the files of weights that it names, in order. */
export function readNsfwBundle(name: NsfwName): { model: io.ModelJSON; shards: Map<string, Buffer> } {
  const unbundle = (part: string) => {
    const script = require.resolve(
      packageFile('nsfwjs/dist/models', NSFW_BUNDLES[name].folder, `${part}.min.js`),
    );
    const contents = require(script);
    delete require.cache[script];
    return contents;
  };
  const model: io.ModelJSON = unbundle('model');
  const names = model.weightsManifest.flatMap((group) => group.paths);
  return { model, shards: new Map(names.map((shard) => [shard, Buffer.from(unbundle(shard), 'base64')])) };
}
