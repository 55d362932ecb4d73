import { randomBytes } from 'node:crypto';
import fs from 'node:fs/promises';
import path from 'node:path';

export const MODEL_FILE = 'model.json';
export const WEIGHT_FILE = 'weights.bin';

export interface ModelFiles {
  weights: Uint8Array;
  /** The text of a `model.json` that takes its weights from the given file. */
  describe(weightFile: string): string;
}

const latestSaves = new Map<string, Promise<void>>();

/** Replaces the model in a folder. Saves to one folder run in the order of their calls. */
export async function saveAtomically(folder: string, files: ModelFiles): Promise<void> {
  const start = () => replaceModel(folder, files);
  const save = latestSaves.get(folder)?.then(start, start) ?? start();
  latestSaves.set(folder, save);
  try {
    await save;
  } finally {
    if (latestSaves.get(folder) === save) latestSaves.delete(folder);
  }
}

/**
 * Two files cannot be renamed at once, so an interim `model.json` points at a second name for the new weights
 * while `weights.bin` is replaced. Wherever the process dies, the folder holds a whole model, old or new.
 */
async function replaceModel(folder: string, { weights, describe }: ModelFiles): Promise<void> {
  const modelFile = path.join(folder, MODEL_FILE);
  await fs.mkdir(folder, { recursive: true });
  const stagingName = `.saving-${randomBytes(6).toString('hex')}`;
  const staged = (name = '') => path.join(folder, stagingName, name);
  await fs.mkdir(staged());
  let interimIsLive = false;
  try {
    await writeDurably(staged('interim.bin'), weights);
    await linkOrCopy(staged('interim.bin'), staged(WEIGHT_FILE));
    await writeDurably(staged('interim.json'), describe(`${stagingName}/interim.bin`));
    await writeDurably(staged(MODEL_FILE), describe(WEIGHT_FILE));
    const hadModel = await backUp(modelFile, staged('previous.json'));

    await fs.rename(staged('interim.json'), modelFile);
    interimIsLive = true;
    try {
      await fs.rename(staged(WEIGHT_FILE), path.join(folder, WEIGHT_FILE));
    } catch (error) {
      await (hadModel ? fs.rename(staged('previous.json'), modelFile) : fs.rm(modelFile));
      interimIsLive = false;
      throw error;
    }
    await fs.rename(staged(MODEL_FILE), modelFile);
    interimIsLive = false;
  } finally {
    if (!interimIsLive) await fs.rm(staged(), { recursive: true, force: true });
  }
}

async function writeDurably(file: string, data: Uint8Array | string): Promise<void> {
  const handle = await fs.open(file, 'wx');
  try {
    await handle.writeFile(data);
    await handle.sync();
  } finally {
    await handle.close();
  }
}

/** FAT and many network file systems have no hard links. */
function linkOrCopy(from: string, to: string): Promise<void> {
  return fs.link(from, to).catch(() => fs.copyFile(from, to));
}

async function backUp(file: string, copy: string): Promise<boolean> {
  try {
    await fs.copyFile(file, copy);
    return true;
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === 'ENOENT') return false;
    throw error;
  }
}
