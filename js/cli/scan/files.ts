// Which files a scan looks at. A name never keeps a picture from being scanned.

import { isUtf8 } from 'node:buffer';
import fs from 'node:fs';
import path from 'node:path';

export interface Entry {
  file: string;
  /** Whether the user named it, or it was found in a folder. */
  isNamed: boolean;
  /** Whether its name, or that of a folder on the way to it, starts with a dot. */
  isHidden: boolean;
  /** Why it could not be looked into. */
  error?: Error;
}

const naturalOrder = new Intl.Collator('en', { numeric: true }).compare;

/** The given files, and those at any depth in the given folders, each once. */
export function listFiles(paths: string[], excludedFolder?: string): Entry[] {
  const entries: Entry[] = [];
  const targets = new Set<string>();
  const pending: Entry[] = paths.map((file) => ({ file, isNamed: true, isHidden: false })).reverse();
  for (let entry = pending.pop(); entry; entry = pending.pop()) {
    try {
      const stats = fs.statSync(entry.file);
      // Reading a pipe or a device might never end.
      if (!stats.isDirectory() && !stats.isFile()) throw new Error('not a regular file');
      // Links can lead in a circle.
      const target = fs.realpathSync(entry.file);
      if (targets.has(target) || (entry.file === excludedFolder && !entry.isNamed)) continue;
      targets.add(target);
      if (stats.isFile()) entries.push(entry);
      else for (const child of childrenOf(entry).reverse()) pending.push(child);
    } catch (error) {
      entries.push({ ...entry, error: error as Error });
    }
  }
  return entries;
}

function childrenOf({ file, isHidden }: Entry): Entry[] {
  const names = fs.readdirSync(file).sort(naturalOrder);
  return names.map((name) => ({
    file: path.join(file, name),
    isNamed: false,
    isHidden: isHidden || name[0] === '.',
  }));
}

/** Enough to tell any format. */
const HEAD_BYTES = 4096;

export async function readHead(file: string): Promise<Buffer> {
  const handle = await fs.promises.open(file);
  const { buffer, bytesRead } = await handle.read(Buffer.alloc(HEAD_BYTES)).finally(() => handle.close());
  return buffer.subarray(0, bytesRead);
}

const PICTURE_NAME = /\.(jpe?g|jfif|a?png|gif|bmp|webp|tiff?|hei[cf]|avifs?|jxl|svg|ico)$/i;
/** What macOS leaves in folders and archives: `._NAME` and `.DS_Store`. */
const FINDER_DATA = /^(00051607|0000000142756431)/;
/** Text that can hold a picture: markup, a data URL, PDF, PostScript, Netpbm, or base64. */
const PICTURE_AS_TEXT = /^\s*(<|data:|%PDF|%!|P[1-7]\s|[\w+/]{60})/;

/** For a file that is in no format that Tenon reads: whether it is plainly no picture, and was not meant as one. */
export function isPlainlyNoPicture({ file, isNamed, isHidden }: Entry, head: Buffer): boolean {
  if (isNamed) return false;
  if (FINDER_DATA.test(head.toString('hex', 0, 8))) return true;
  if (!isHidden && (PICTURE_NAME.test(file) || path.extname(file) === '')) return false;
  // The head may end inside a character.
  const isText = !head.includes(0) && [0, 1, 2, 3].some((cut) => isUtf8(head.subarray(0, head.length - cut)));
  return isText && !PICTURE_AS_TEXT.test(head.toString());
}
