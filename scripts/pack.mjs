// Packs both packages, each with this platform's binary: node scripts/pack.mjs FOLDER

import { execSync } from 'node:child_process';
import fs from 'node:fs';
import { createRequire } from 'node:module';
import os from 'node:os';
import path from 'node:path';
import { fileURLToPath } from 'node:url';
import { NOTICES } from './notices.mjs';

const script = fileURLToPath(import.meta.url);
const root = path.dirname(path.dirname(script));
const ONNX_PACKAGE = path.join(root, 'npm', 'onnxruntime-tenon');

/** @type {(folder: string) => any} */
const readManifest = (folder) => JSON.parse(fs.readFileSync(path.join(folder, 'package.json'), 'utf8'));

/** @type {(folder: string, manifest: object) => void} */
function writeManifest(folder, manifest) {
  fs.writeFileSync(path.join(folder, 'package.json'), `${JSON.stringify(manifest, null, 2)}\n`);
}

/**
 * A module, and the modules that it requires by however long a way.
 * @type {(entry: string) => Set<string>}
 */
function modulesBehind(entry) {
  const files = new Set([entry]);
  for (const file of files) {
    for (const [, specifier] of fs.readFileSync(file, 'utf8').matchAll(/require\('(\.[^']*)'\)/g)) {
      if (!specifier.endsWith('.json')) files.add(createRequire(file).resolve(specifier));
    }
  }
  return files;
}

/** @returns {Record<string, string>} */
function platformPackages() {
  const { version } = readManifest(root);
  const folders = fs.readdirSync(path.join(root, 'npm')).map((name) => path.join(root, 'npm', name));
  const platforms = folders.filter((folder) => folder !== ONNX_PACKAGE);
  return Object.fromEntries(platforms.map((folder) => [readManifest(folder).name, version]));
}

/**
 * Writes onnxruntime-tenon into a folder, ready for `npm pack`. It needs a build.
 * Without a binary, it names the platforms' packages as optional dependencies.
 * @param {string} folder
 * @param {{ binary?: string }} [options] The path of a `tenon.PLATFORM.node` to put in.
 * @returns {void}
 */
export function stageOnnxPackage(folder, { binary } = {}) {
  fs.cpSync(ONNX_PACKAGE, folder, { recursive: true });
  for (const name of ['LICENSE', NOTICES]) fs.cpSync(path.join(root, name), path.join(folder, name));

  // The package's version is onnxruntime-node's. The engine finds its own in the package.json above its dist/.
  const engine = path.join(folder, 'engine');
  for (const file of modulesBehind(path.join(root, 'dist', 'onnx', 'drop_in.js'))) {
    fs.cpSync(file, path.join(engine, path.relative(root, file)));
  }
  writeManifest(engine, { version: readManifest(root).version, type: 'commonjs' });

  if (binary) fs.cpSync(binary, path.join(engine, path.basename(binary)));
  else writeManifest(folder, { ...readManifest(folder), optionalDependencies: platformPackages() });
}

/**
 * Gives the tarball's path.
 * @type {(folder: string, out: string) => string}
 */
function pack(folder, out) {
  // A path in the environment needs no quoting for any shell.
  const env = { ...process.env, npm_config_pack_destination: out };
  const name = execSync('npm pack --silent --ignore-scripts', { cwd: folder, env, encoding: 'utf8' });
  return path.join(out, name.trim());
}

/** @type {(out: string) => void} */
function packBoth(out) {
  fs.mkdirSync(out, { recursive: true });
  console.log(pack(root, out));
  const stage = fs.mkdtempSync(path.join(os.tmpdir(), 'tenon-pack-'));
  try {
    const binary = path.join(root, createRequire(script)('../dist/platform.js').addonFileName());
    stageOnnxPackage(stage, { binary });
    console.log(pack(stage, out));
  } finally {
    fs.rmSync(stage, { recursive: true, force: true });
  }
}

if (process.argv[1] && fs.realpathSync(process.argv[1]) === script) {
  if (process.argv.length === 3) {
    // npm runs a script in the package's folder, and notes where the user was.
    packBoth(path.resolve(process.env.INIT_CWD ?? '.', process.argv[2]));
  } else {
    console.error('Usage: npm run pack -- FOLDER');
    process.exitCode = 2;
  }
}
