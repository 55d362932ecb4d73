// Packs a release: node scripts/release.mjs BINARIES OUT
// BINARIES holds tenon.PLATFORM.node for every platform in npm/. OUT gets a tarball for each of those, and then one each
// for tfjs-tenon and onnxruntime-tenon, which have no binary and no scripts, and name the others as optional dependencies.

import { execSync } from 'node:child_process';
import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';
import { fileURLToPath } from 'node:url';
import { NOTICES } from './notices.mjs';
import { stageOnnxPackage } from './pack.mjs';

const root = fileURLToPath(new URL('..', import.meta.url));

/** @type {(...parts: string[]) => any} */
const readManifest = (...parts) =>
  JSON.parse(fs.readFileSync(path.join(root, ...parts, 'package.json'), 'utf8'));

/** @type {(message: string) => never} */
function fail(message) {
  console.error(message);
  process.exit(1);
}

const { GITHUB_SERVER_URL, GITHUB_REPOSITORY } = process.env;
/** Trusted publishing wants each package to name the repository whose workflow publishes it. */
const repository = GITHUB_REPOSITORY && {
  type: 'git',
  url: `git+${GITHUB_SERVER_URL}/${GITHUB_REPOSITORY}.git`,
};

/**
 * @param {(stage: string) => void} fill Writes the package's files into a folder.
 * @param {string} out
 * @returns {void}
 */
function pack(fill, out) {
  const stage = fs.mkdtempSync(path.join(os.tmpdir(), 'tenon-release-'));
  try {
    fill(stage);
    const file = path.join(stage, 'package.json');
    const manifest = { ...JSON.parse(fs.readFileSync(file, 'utf8')), ...(repository && { repository }) };
    fs.writeFileSync(file, `${JSON.stringify(manifest, null, 2)}\n`);
    const tarball = execSync('npm pack --silent', { cwd: stage, encoding: 'utf8' }).trim();
    fs.copyFileSync(path.join(stage, tarball), path.join(out, tarball));
    console.log(path.resolve(out, tarball));
  } finally {
    fs.rmSync(stage, { recursive: true, force: true });
  }
}

/**
 * @param {object} manifest
 * @param {Record<string, string>} files The source of each file, by its path in the package.
 * @returns {(stage: string) => void}
 */
const withFiles = (manifest, files) => (stage) => {
  for (const [name, source] of Object.entries(files)) fs.cpSync(source, path.join(stage, name));
  fs.writeFileSync(path.join(stage, 'package.json'), JSON.stringify(manifest));
};

/** @returns {Record<string, string>} */
function mainFiles() {
  const listing = execSync('npm pack --dry-run --json --ignore-scripts', { cwd: root, encoding: 'utf8' });
  // A list until npm 11, and by name from npm 12.
  /** @type {{ files: { path: string }[] }[]} */
  const [{ files }] = Object.values(JSON.parse(listing));
  const names = files.map((file) => file.path).filter((name) => !name.endsWith('.node'));
  return Object.fromEntries(names.map((name) => [name, path.join(root, name)]));
}

const [binaries, out] = process.argv.slice(2);
if (!out) fail('Usage: node scripts/release.mjs BINARIES OUT');

const { scripts, devDependencies, workspaces, overrides, ...main } = readManifest();
const platforms = fs
  .readdirSync(path.join(root, 'npm'))
  .map((name) => readManifest('npm', name))
  .filter(({ os }) => os);
const missing = [
  path.join(root, main.main),
  ...platforms.map((platform) => path.join(binaries, platform.main)),
].filter((file) => !fs.existsSync(file));
if (missing.length > 0) fail(`A release needs these files:\n${missing.join('\n')}`);

fs.mkdirSync(out, { recursive: true });
for (const platform of platforms) {
  const files = {
    [platform.main]: path.join(binaries, platform.main),
    LICENSE: path.join(root, 'LICENSE'),
    [NOTICES]: path.join(root, NOTICES),
  };
  pack(withFiles({ ...platform, version: main.version }, files), out);
}
const optionalDependencies = Object.fromEntries(platforms.map(({ name }) => [name, main.version]));
pack(withFiles({ ...main, optionalDependencies }, mainFiles()), out);
pack(stageOnnxPackage, out);
