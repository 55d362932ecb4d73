// Installs and builds whatever is missing or stale, so that `npm start` and `npm test` work in a fresh clone.
// With --package it needs and installs only the compilers, which is all that an install from a git URL has.
// With --protocol it renews js/core/protocol.ts, which otherwise fails the build if it is stale.
// It logs to stderr only: stdout belongs to the command that follows.

import { spawnSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import fs from 'node:fs';
import { createRequire } from 'node:module';
import os from 'node:os';
import path from 'node:path';
import { fileURLToPath } from 'node:url';
import { NOTICES, renewNotices } from './notices.mjs';
import { checkProtocol, renewProtocol } from './protocol.mjs';

const root = fileURLToPath(new URL('..', import.meta.url));
process.chdir(root);

const packageOnly = process.argv.includes('--package');
const TSC = path.join('node_modules', 'typescript', 'bin', 'tsc');
const ROLLUP = path.join('node_modules', 'rollup');
/** Each rustc takes memory, and a container may show many more cores than it has memory for. */
const MAX_INSTALL_JOBS = 4;

/**
 * @param {string} command
 * @param {string[]} args
 * @returns {void}
 */
function run(command, args) {
  const shell = process.platform === 'win32' && command === 'npm';
  const { error, status } = spawnSync(command, args, { stdio: ['ignore', 2, 2], shell });
  if (error) console.error(`Could not run ${command}: ${error.message}.`);
  if (status !== 0) process.exit(status ?? 1);
}

/** @returns {void} */
function requireRust() {
  if (spawnSync('cargo', ['--version']).status === 0) return;
  const [, version] = /^rust-version = "(.+)"/m.exec(fs.readFileSync('Cargo.toml', 'utf8')) ?? [];
  const linker = { win32: "Visual Studio's C++ build tools", darwin: "Xcode's command line tools" };
  console.error(
    `Tenon is built from source here, and \`cargo\` does not run. Install Rust ${version} or later from https://rustup.rs,`,
    `and ${linker[/** @type {'win32'} */ (process.platform)] ?? 'gcc'} to link with. Or install a tarball that was packed on this platform.`,
  );
  process.exit(1);
}

/** @returns {boolean} */
function arePackagesStale() {
  /** @type {(file: string) => Record<string, { version?: string, optional?: boolean }>} */
  const packagesIn = (file) =>
    fs.existsSync(file) ? JSON.parse(fs.readFileSync(file, 'utf8')).packages : {};
  const installed = packagesIn('node_modules/.package-lock.json');
  return Object.entries(packagesIn('package-lock.json')).some(
    ([name, { version, optional }]) =>
      name && !optional && (!installed[name] || installed[name].version !== version),
  );
}

/** @returns {void} */
function installPackages() {
  if (packageOnly ? [TSC, ROLLUP].every(fs.existsSync) : !arePackagesStale()) return;
  const scope = packageOnly ? [] : ['--workspaces', '--include-workspace-root'];
  // The flags undo what an outer `npm pack --dry-run` or NODE_ENV=production would pass down.
  run('npm', [
    'ci',
    ...scope,
    '--include=dev',
    '--ignore-scripts',
    '--no-dry-run',
    '--no-audit',
    '--no-fund',
  ]);
}

/** @returns {void} */
function compileTypeScript() {
  // The soak names types from packages that only the dev workspace installs.
  run(process.execPath, [TSC, '-p', 'js', ...(packageOnly ? ['--noCheck'] : [])]);
  run(process.execPath, [path.join('scripts', 'bundle.mjs')]);
  if (!packageOnly) run(process.execPath, [TSC, '-p', '.']);
}

/** @returns {string} The library's path. */
function compileAddon() {
  if (packageOnly && os.availableParallelism() > MAX_INSTALL_JOBS) {
    process.env.CARGO_BUILD_JOBS ??= String(MAX_INSTALL_JOBS);
  }
  run('cargo', ['build', '--release', '--locked', '--lib']);
  const library = { win32: 'tenon.dll', darwin: 'libtenon.dylib' }[String(process.platform)] ?? 'libtenon.so';
  return path.resolve(process.env.CARGO_TARGET_DIR ?? 'target', 'release', library);
}

/**
 * @param {string} built
 * @returns {void}
 */
function installAddon(built) {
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

// npm 10 runs `prepare` in spite of --ignore-scripts.
if (process.env.npm_lifecycle_event === 'prepare' && process.env.npm_config_ignore_scripts === 'true')
  process.exit(0);

requireRust();
installPackages();
const built = compileAddon();
// Before the type checker, which would blame the calls for a stale file.
if (process.argv.includes('--protocol')) renewProtocol(built);
else if (!packageOnly) checkProtocol(built);
compileTypeScript();
installAddon(built);
try {
  renewNotices();
} catch (error) {
  // It reads the crates of every platform, which an offline build may lack. Only packing needs the file.
  console.error(`Could not write ${NOTICES}: ${error}`);
}
