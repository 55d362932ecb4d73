import fs from 'node:fs';
import path from 'node:path';
import type { Tensor3D } from '@tensorflow/tfjs';
import type { TenonModule } from '../doctor/self_test';
import type { FaceBox } from './scanner';

const GREEN = [0, 255, 80];

/** Writes copies of photos, with the faces boxed, into one folder. */
export class Annotator {
  /** In lower case, as many file systems compare names. */
  private readonly taken: Set<string>;
  private readonly folder: string;

  /** @param originals Files that must not be written over. */
  constructor(
    private readonly tf: TenonModule,
    folder: string,
    originals: string[],
  ) {
    fs.mkdirSync(folder, { recursive: true });
    this.folder = fs.realpathSync(folder);
    this.taken = new Set(originals.map((file) => fs.realpathSync(file).toLowerCase()));
  }

  /** Resolves to the path of the copy. */
  async write(original: string, image: Tensor3D, faces: FaceBox[]): Promise<string> {
    const boxed = await drawBoxes(this.tf, image, faces);
    const copy = this.claimName(path.parse(original).name);
    try {
      await fs.promises.writeFile(copy, await this.tf.node.encodeJpeg(boxed, 'rgb', 90));
      return copy;
    } catch (error) {
      throw new Error(`could not write its copy: ${(error as Error).message}`, { cause: error });
    } finally {
      boxed.dispose();
    }
  }

  private claimName(stem: string): string {
    for (let count = 1; ; count++) {
      const file = path.join(this.folder, `${stem}${count > 1 ? `-${count}` : ''}.faces.jpg`);
      if (this.taken.has(file.toLowerCase())) continue;
      this.taken.add(file.toLowerCase());
      return file;
    }
  }
}

async function drawBoxes(tf: TenonModule, image: Tensor3D, faces: FaceBox[]): Promise<Tensor3D> {
  const [rows, columns] = image.shape;
  const pixels = (await image.data<'int32'>()).slice();
  const line = Math.max(2, Math.round(Math.max(rows, columns) / 400));

  function fill(left: number, top: number, width: number, height: number): void {
    for (let y = Math.max(top, 0); y < Math.min(top + height, rows); y++) {
      for (let x = Math.max(left, 0); x < Math.min(left + width, columns); x++) {
        pixels.set(GREEN, 3 * (y * columns + x));
      }
    }
  }

  for (const { x, y, width, height } of faces) {
    fill(x, y, width, line);
    fill(x, y + height - line, width, line);
    fill(x, y, line, height);
    fill(x + width - line, y, line, height);
  }
  return tf.tensor3d(pixels, image.shape, 'int32');
}
