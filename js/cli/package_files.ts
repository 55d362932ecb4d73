import fs from 'node:fs';
import { createRequire } from 'node:module';
import path from 'node:path';

/** This file runs from dist/cli. */
export const PACKAGE_ROOT = path.join(__dirname, '..', '..');

/** The project's packages come after Tenon's own neighbours, which they are not if Tenon is linked or global. */
const SEARCHED = [
  ...module.paths,
  ...(createRequire(path.resolve('index.js')).resolve.paths('package') ?? []),
];

/** Looks where `require` does, but also finds what a package does not export. */
export function findPackageFile(...parts: string[]): string | undefined {
  return SEARCHED.map((folder) => path.join(folder, ...parts)).find((file) => fs.existsSync(file));
}

export function packageFile(...parts: string[]): string {
  const found = findPackageFile(...parts);
  if (found) return found;
  throw new Error(`${path.join(...parts)} is not installed.`);
}

export function requirePackage<Exports>(name: string): Exports {
  return createRequire(fs.realpathSync(packageFile(name, 'package.json')))(name);
}
