// The built-in workload's photos: mixed sizes and formats, a tenth of them corrupt.

import fs from 'node:fs';
import path from 'node:path';
import { packageFile, requirePackage } from '../package_files';
import { Random } from './random';

const WIDTHS = [96, 320, 480, 640, 800, 1024, 1280, 1920, 3000];
const CORRUPT = 'corrupt.jpeg';

export interface Photo {
  name: string;
  bytes: Buffer;
  isCorrupt: boolean;
}

export async function writePhotos(folder: string, seed: number): Promise<void> {
  const sharp: typeof import('sharp').default = requirePackage('sharp');
  const random = new Random(seed, 'photos');
  const samples = [1, 2, 3, 4, 5, 6].map((n) => packageFile('@vladmandic/face-api/demo', `sample${n}.jpg`));
  fs.mkdirSync(folder);
  for (const [index, roundWidth] of WIDTHS.entries()) {
    const width = roundWidth + random.below(32);
    const file = path.join(folder, `${width}px.${index % 3 === 0 ? 'png' : 'jpeg'}`);
    await sharp(random.pick(samples)).resize(width).toFile(file);
  }
  const whole = fs.readFileSync(random.pick(samples));
  fs.writeFileSync(path.join(folder, CORRUPT), whole.subarray(0, random.below(whole.length >> 1)));
}

export function readPhotos(folder: string): Photo[] {
  return fs
    .readdirSync(folder)
    .sort()
    .map((name) => ({ name, bytes: fs.readFileSync(path.join(folder, name)), isCorrupt: name === CORRUPT }));
}
