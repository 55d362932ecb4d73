// Walks an application's dependencies as Node resolves them, whichever package manager laid them out.

import fs from 'node:fs';
import { createRequire } from 'node:module';
import path from 'node:path';

export interface Installed {
  /** Its own name, which an alias does not change. */
  name: string;
  version: string;
  folder: string;
  /** The shortest chain of dependencies that leads to it. */
  via: string[];
}

type Field = 'dependencies' | 'optionalDependencies' | 'peerDependencies' | 'devDependencies';
type Manifest = { name?: string; version?: string } & { [field in Field]?: Record<string, string> };

function readManifest(folder: string): Manifest {
  const file = path.join(folder, 'package.json');
  try {
    return JSON.parse(fs.readFileSync(file, 'utf8').trim()) ?? {};
  } catch (error) {
    const message = `Could not read ${file}: ${(error as Error).message}`;
    throw Object.assign(new Error(message), { code: 'ERR_TENON_IO' });
  }
}

const isPackage = (folder: string): boolean => fs.existsSync(path.join(folder, 'package.json'));

function locate(name: string, from: string): string | undefined {
  const { resolve } = createRequire(path.join(from, 'package.json'));
  try {
    return path.dirname(resolve(`${name}/package.json`));
  } catch {
    // It is not installed, or its `exports` hide the manifest.
    const found = (resolve.paths(name) ?? []).map((folder) => path.join(folder, name)).find(isPackage);
    return found && fs.realpathSync(found);
  }
}

/** The nearest folder with a package.json, from `folder` upwards. */
export function findProject(folder: string): string | undefined {
  if (isPackage(folder)) return folder;
  const parent = path.dirname(folder);
  return parent === folder ? undefined : findProject(parent);
}

/** The project and all that it depends on, each folder once. */
export function installedPackages(project: string): Installed[] {
  const packages: Installed[] = [];
  // A Map's iterator also visits what is added on the way, so this is breadth first.
  const chains = new Map<string, string[]>([[fs.realpathSync(project), []]]);
  for (const [folder, via] of chains) {
    const manifest = readManifest(folder);
    packages.push({ name: manifest.name ?? '', version: manifest.version ?? '', folder, via });
    const needed = {
      ...manifest.dependencies,
      ...manifest.optionalDependencies,
      ...manifest.peerDependencies,
      ...(via.length === 0 && manifest.devDependencies),
    };
    for (const name of Object.keys(needed)) {
      const found = locate(name, folder);
      if (found && !chains.has(found)) chains.set(found, [...via, name]);
    }
  }
  return packages;
}

export function missingDependencies(folder: string): string[] {
  return Object.keys(readManifest(folder).dependencies ?? {}).filter((name) => !locate(name, folder));
}
