import fs from 'node:fs';
import path from 'node:path';

/** This file runs from dist/cli. */
export const PACKAGE_ROOT = path.join(__dirname, '..', '..');

/** Looks where `require` does, but also finds what a package does not export. */
export function findPackageFile(...parts: string[]): string | undefined {
  return module.paths.map((folder) => path.join(folder, ...parts)).find((file) => fs.existsSync(file));
}

export function packageFile(...parts: string[]): string {
  const found = findPackageFile(...parts);
  if (found) return found;
  throw new Error(`${path.join(...parts)} is not installed.`);
}
