import fs from 'node:fs';
import path from 'node:path';

/** HEIC cannot be decoded, but a line that says so is better than passing it over in silence. */
const PHOTO_NAME = /\.(jpe?g|jfif|png|gif|bmp|webp|tiff?|hei[cf]|avif)$/i;

const byName = new Intl.Collator('en', { numeric: true }).compare;

/** A file to scan or, with `error`, a path that could not be looked into. */
export interface Found {
  file: string;
  error?: Error;
}

/** The given files whatever their names, and the photos at any depth in the given folders, each once. */
export function findPhotos(paths: string[]): Found[] {
  const found: Found[] = [];
  const seen = new Set<string>();

  function visit(file: string, named: boolean): void {
    const wanted = named || PHOTO_NAME.test(file);
    let isFolder = false;
    try {
      const stats = fs.statSync(file);
      isFolder = stats.isDirectory();
      if (!isFolder && !wanted) return;
      // Reading a pipe or a device might never end.
      if (!isFolder && !stats.isFile()) throw new Error('not a regular file');
      // Links can lead in a circle.
      const target = fs.realpathSync(file);
      if (seen.has(target)) return;
      seen.add(target);
      if (!isFolder) found.push({ file });
      else for (const name of visibleNames(file)) visit(path.join(file, name), false);
    } catch (error) {
      if (wanted || isFolder) found.push({ file, error: error as Error });
    }
  }

  for (const file of paths) visit(file, true);
  return found;
}

function visibleNames(folder: string): string[] {
  return fs
    .readdirSync(folder)
    .filter((name) => !name.startsWith('.'))
    .sort(byName);
}
