// An install from a git URL. It builds the checkout's last commit from nothing.

const assert = require('node:assert/strict');
const fs = require('node:fs');
const path = require('node:path');
const { test } = require('node:test');
const { pathToFileURL } = require('node:url');
const { addonFileName } = require('../../dist/platform');
const { App } = require('../support/app');
const { commandsOf } = require('../support/doc_snippets');
const { ROOT } = require('../support/run_node');
const { assertFindsFaces } = require('./faces');
const { watchMemory } = require('./memory_watch');
const { pathWithNpm12 } = require('./npm12');
const { pinned } = require('./pinned');
const { packPeerLibrary, assertScansUploads, writeUploads } = require('./uploads');

const [, ...README_INSTALL] = commandsOf('README.md')
  .find((line) => line.includes('git+'))
  .split(' ');
const INSTALL = [
  ...README_INSTALL.map((word) => word.replace('URL_OF_THIS_REPOSITORY', pathToFileURL(ROOT))),
  '--prefer-offline',
  '--no-audit',
  '--no-fund',
];
const BUILD_HANG_MS = 1_800_000;

/** Puts a script in front of `cargo`, and gives the environment that finds it. */
function withCargo(app, script, PATH = process.env.PATH) {
  app.write('bin/cargo', `#!/bin/sh\n${script}\n`);
  fs.chmodSync(app.path('bin/cargo'), 0o755);
  return { PATH: `${app.path('bin')}${path.delimiter}${PATH}`, CARGO_TARGET_DIR: undefined };
}

const handOver = (binary) => `mkdir -p target/release && cp '${binary}' target/release/libtenon.so`;

test('a git URL builds from source, in under 3 GB and without the packages of the tests', async (t) => {
  const app = new App(t, { dependencies: pinned('@vladmandic/face-api') });
  // npm deletes its clone afterwards, so what it installed there is noted on the way.
  const noted = app.path('build-packages.json');
  const env = withCargo(
    app,
    `cp node_modules/.package-lock.json '${noted}'\nPATH=\${PATH_TO_CARGO} exec cargo "$@"`,
  );
  const stopWatching = await watchMemory();
  app.run('npm', INSTALL, { env: { ...env, PATH_TO_CARGO: process.env.PATH }, timeout: BUILD_HANG_MS });
  const gigabytes = (await stopWatching()) / 1e9;
  t.diagnostic(`the install peaked at ${gigabytes.toFixed(2)} GB`);
  // Less than rustc alone takes would mean that the watch missed it.
  assert.ok(gigabytes > 0.3 && gigabytes < 3, `${gigabytes} GB`);

  const { packages } = require(noted);
  const isInstalled = (name) => `node_modules/${name}` in packages;
  assert.ok(isInstalled('typescript'));
  assert.deepEqual(
    Object.keys(require('../../scripts/dev/package.json').devDependencies).filter(isInstalled),
    [],
  );
  assertFindsFaces(app);
  assert.equal(app.doctor().status, 0);

  // Compiling is tested by now, so from here on cargo hands over the binary that it made.
  fs.copyFileSync(
    app.path('node_modules', '@tensorflow', 'tfjs-node', addonFileName()),
    app.path('built.node'),
  );
  const options = { env: withCargo(app, handOver(app.path('built.node'))) };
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
  // The test above compiles. This one is about npm, so its cargo hands over the checkout's binary.
  const env = withCargo(app, handOver(path.join(ROOT, addonFileName())), pathWithNpm12(t));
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
