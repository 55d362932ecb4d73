// Installs and builds whatever is missing or stale, so that `npm start` and `npm test` work in a fresh clone.
// It logs to stderr only: stdout belongs to the command that follows.

import { spawnSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import fs from 'node:fs';
import { createRequire } from 'node:module';
import path from 'node:path';
import { fileURLToPath } from 'node:url';

const root = fileURLToPath(new URL('..', import.meta.url));
process.chdir(root);

/**
 * @param {string} command
 * @param {string[]} args
 * @returns {void}
 */
function run(command, args) {
  const shell = process.platform === 'win32' && command === 'npm';
  const { error, status } = spawnSync(command, args, { stdio: ['ignore', 2, 2], shell });
  if (error) {
    const remedy = command === 'cargo' ? ' Tenon is built with Rust: install it from https://rustup.rs.' : '';
    console.error(`Could not run ${command}: ${error.message}.${remedy}`);
  }
  if (status !== 0) process.exit(status ?? 1);
}

/** @returns {void} */
function installPackages() {
  /** @type {(file: string) => Record<string, { version?: string, optional?: boolean }>} */
  const packagesIn = (file) =>
    fs.existsSync(file) ? JSON.parse(fs.readFileSync(file, 'utf8')).packages : {};
  const installed = packagesIn('node_modules/.package-lock.json');
  const stale = Object.entries(packagesIn('package-lock.json')).some(
    ([name, { version, optional }]) =>
      name && !optional && (!installed[name] || installed[name].version !== version),
  );
  // The flags undo what an outer `npm pack --dry-run` or NODE_ENV=production would pass down.
  if (stale)
    run('npm', ['ci', '--include=dev', '--ignore-scripts', '--no-dry-run', '--no-audit', '--no-fund']);
}

/** @returns {void} */
function compileTypeScript() {
  const tsc = path.join('node_modules', 'typescript', 'bin', 'tsc');
  for (const project of ['js', '.']) run(process.execPath, [tsc, '-p', project]);
}

/** @returns {void} */
function compileAddon() {
  run('cargo', ['build', '--release', '--locked', '--lib']);
  const library = { win32: 'tenon.dll', darwin: 'libtenon.dylib' }[String(process.platform)] ?? 'libtenon.so';
  const built = path.join(process.env.CARGO_TARGET_DIR ?? 'target', 'release', library);
  /** @type {string} */
  const addon = createRequire(import.meta.url)('../dist/platform.js').addonFileName();
  /** @type {(file: string) => string} */
  const digest = (file) => createHash('sha1').update(fs.readFileSync(file)).digest('hex');
  if (fs.existsSync(addon) && digest(addon) === digest(built)) return;
  // Writing over a loaded library would crash the processes that have it mapped.
  const staged = `${process.pid}.staged.node`;
  fs.copyFileSync(built, staged);
  fs.renameSync(staged, addon);
}

installPackages();
compileTypeScript();
compileAddon();
