// Finds and loads the binary, in a way that bundlers leave alone.

import fs from 'node:fs';
import { createRequire } from 'node:module';
import path from 'node:path';
import { tenonError } from './errors';
import { addonFileName, platformName } from './platform';

const nodeRequire = createRequire(__filename);
/** By an application, that is. Tenon's own build gives this file the name below. */
const isBundled = path.basename(__filename) !== 'tenon-loader.js';
/** Where a build from source leaves the binary, or where the user puts it beside a bundle. */
const HOME = isBundled ? __dirname : path.dirname(__dirname);
const BUILD_REMEDY = 'install Tenon from its git URL on this machine, which builds it with Rust';

function findPlatformPackage(name: string): string | undefined {
  try {
    return nodeRequire.resolve(name);
  } catch {
    return undefined;
  }
}

/** The binary that Tenon loads on this platform. Throws if there is none. */
export function findBinary(): string {
  const platform = platformName();
  const missing = (detail: string) =>
    tenonError('ERR_TENON_UNSUPPORTED', `Tenon has no binary for ${platform}: ${detail}.`);

  if (process.env.TENON_BINARY) {
    const chosen = path.resolve(process.env.TENON_BINARY);
    if (fs.existsSync(chosen)) return chosen;
    throw missing(`TENON_BINARY names ${chosen}, which does not exist. Correct it, or unset it`);
  }
  const name = addonFileName(platform);
  const platformPackage = `tfjs-tenon-${platform}`;
  const local = path.join(HOME, name);
  const found = fs.existsSync(local) ? local : findPlatformPackage(platformPackage);
  if (found) return found;
  const remedy = isBundled
    ? 'Copy that file beside the bundle; `npx tfjs-tenon doctor` prints where it is'
    : `If node_modules came from another platform or left out optional dependencies, install again here. Otherwise ${BUILD_REMEDY}`;
  throw missing(`${local} does not exist, and the package ${platformPackage} is not installed. ${remedy}`);
}

/** Linux maps a library that was cut short without complaint, and then kills the process with SIGBUS. */
function isTruncatedElf(file: string): boolean {
  const header = Buffer.alloc(64);
  const descriptor = fs.openSync(file, 'r');
  try {
    fs.readSync(descriptor, header, 0, header.length, 0);
    if (header.toString('latin1', 0, 6) !== '\x7fELF\x02\x01') return false;
    // The table of sections comes last.
    const end = Number(header.readBigUInt64LE(40)) + header.readUInt16LE(58) * header.readUInt16LE(60);
    return fs.fstatSync(descriptor).size < end;
  } finally {
    fs.closeSync(descriptor);
  }
}

export function loadBinary<Exports>(): Exports {
  const file = findBinary();
  try {
    if (isTruncatedElf(file)) throw new Error('the file is cut short');
    const binary = nodeRequire(file);
    if (typeof binary.Session !== 'function') throw new Error("it is not Tenon's");
    return binary;
  } catch (cause) {
    const reason = (cause as Error).message.split('\n')[0];
    const remedy = `If it is damaged, install again. If it was built for another system, ${BUILD_REMEDY}`;
    const message = `Tenon could not load ${file} on ${platformName()} (${reason}). ${remedy}.`;
    throw tenonError('ERR_TENON_UNSUPPORTED', message, cause);
  }
}
