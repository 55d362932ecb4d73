import fs from 'node:fs';
import path from 'node:path';
import type { Tensor3D } from '@tensorflow/tfjs';
import { CACHE_FOLDER, SAMPLE_PHOTOS } from '../examples/files';
import type { Engine } from './engine';
import { type Probe, timed } from './suite';

/** 1920×1280, with three faces. */
export const PHOTO = SAMPLE_PHOTOS[0];

/** Times the decoding of a photo together with what is then done to it. */
export function timedOnPhoto(engine: Engine, file: string, use: (image: Tensor3D) => Promise<string>): Probe {
  const bytes = fs.readFileSync(file);
  return timed(async () => {
    const image = await engine.decode(bytes);
    const outcome = await use(image);
    image.dispose();
    return outcome;
  });
}

/** The photo as a 4:3 JPEG of the given size. `create` makes the file unless it is there. */
export function enlargedPhoto(megapixels: number): { file: string; create(): Promise<void> } {
  const file = path.join(CACHE_FOLDER, `photo-${megapixels}mp.jpg`);
  const height = Math.round(Math.sqrt(megapixels * 1e6 * 0.75));
  async function create() {
    if (fs.existsSync(file)) return;
    const sharp: typeof import('sharp') = require('sharp');
    const staged = `${file}.${process.pid}`;
    fs.mkdirSync(CACHE_FOLDER, { recursive: true });
    await sharp(PHOTO)
      .resize(Math.round(height / 0.75), height)
      .jpeg({ quality: 90 })
      .toFile(staged);
    fs.renameSync(staged, file);
  }
  return { file, create };
}
