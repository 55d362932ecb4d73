// An install from a git URL. Compiling takes minutes, so here cargo hands over the checkout's binary.
// rehearsal/git_build compiles.

const assert = require('node:assert/strict');
const fs = require('node:fs');
const path = require('node:path');
const { test } = require('node:test');
const { addonFileName } = require('../../dist/platform');
const { App } = require('../support/app');
const { ROOT } = require('../support/run_node');
const { assertFindsFaces } = require('./faces');
const { INSTALL } = require('./git_install');
const { pathWithNpm12 } = require('./npm12');
const { pinned } = require('./pinned');
const { packPeerLibrary, assertScansUploads, writeUploads } = require('./uploads');

const NOTED_PACKAGES = 'build-packages.json';

/** Puts the stand-in in front of `cargo`, and gives the environment that finds it. */
function withQuickCargo(app, PATH = process.env.PATH) {
  const script = [
    '#!/bin/sh',
    // npm deletes its clone afterwards, so what it installed there is noted on the way.
    `cp node_modules/.package-lock.json '${app.path(NOTED_PACKAGES)}'`,
    `mkdir -p target/release && cp '${path.join(ROOT, addonFileName())}' target/release/libtenon.so`,
  ];
  app.write('bin/cargo', `${script.join('\n')}\n`);
  fs.chmodSync(app.path('bin/cargo'), 0o755);
  return { PATH: `${app.path('bin')}${path.delimiter}${PATH}`, CARGO_TARGET_DIR: undefined };
}

test('a git URL installs without the packages of the tests, beside a library that wants tfjs-node', async (t) => {
  const app = new App(t, { dependencies: pinned('@vladmandic/face-api') });
  const options = { env: withQuickCargo(app) };
  app.run('npm', INSTALL, options);

  const { packages } = require(app.path(NOTED_PACKAGES));
  const isInstalled = (name) => `node_modules/${name}` in packages;
  assert.ok(isInstalled('typescript'));
  assert.deepEqual(
    Object.keys(require('../../scripts/dev/package.json').devDependencies).filter(isInstalled),
    [],
  );
  assertFindsFaces(app);
  assert.equal(app.doctor().status, 0);

  const library = packPeerLibrary(t);
  app.run(
    'npm',
    ['install', library, `nsfwjs@${pinned('nsfwjs').nsfwjs}`, '--prefer-offline', '--no-audit'],
    options,
  );
  app.run('npm', ['ci', '--prefer-offline', '--no-audit'], options);
  await writeUploads(app);
  assertScansUploads(app, app.attempt('npx', ['--no', 'tfjs-tenon', 'scan', 'uploads']));
});

test('npm 12 builds it once the project allows git dependencies', (t) => {
  const app = new App(t, { dependencies: pinned('@vladmandic/face-api') });
  const env = withQuickCargo(app, pathWithNpm12(t));
  assert.match(app.attempt('npm', INSTALL, { env }).stderr, /EALLOWGIT/);
  app.write('.npmrc', 'allow-git=root\n');
  app.run('npm', INSTALL, { env });
  assertFindsFaces(app);
});

test('without Rust, it says what to install', (t) => {
  const app = new App(t);
  const hasCargo = (folder) => fs.existsSync(path.join(folder, 'cargo'));
  const PATH = process.env.PATH.split(path.delimiter)
    .filter((folder) => !hasCargo(folder))
    .join(path.delimiter);
  const { status, stderr } = app.attempt('npm', INSTALL, { env: { PATH } });
  assert.notEqual(status, 0);
  assert.match(stderr, /Install Rust 1\.\d+ or later from https:\/\/rustup\.rs/);
});
