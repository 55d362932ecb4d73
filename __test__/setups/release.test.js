// The packages that the release workflow publishes.

const assert = require('node:assert/strict');
const fs = require('node:fs');
const path = require('node:path');
const { test } = require('node:test');
const { addonFileName, platformName } = require('../../dist/platform');
const { version } = require('../../package.json');
const { ALIAS, App, PLATFORMS } = require('../support/app');
const { ROOT } = require('../support/run_node');
const { prepareJob } = require('./job');
const { pathWithNpm12 } = require('./npm12');

const RELEASE = [path.join(ROOT, 'scripts/release.mjs'), 'binaries', 'out'];

async function checkRelease(t, env) {
  const job = await prepareJob(t);
  const stage = new App(t);
  stage.write(`binaries/${addonFileName()}`, fs.readFileSync(path.join(ROOT, addonFileName())));
  const incomplete = stage.attempt(process.execPath, RELEASE);
  assert.equal(incomplete.status, 1);
  assert.match(incomplete.stderr, /A release needs these files:\n.*tenon\.darwin-arm64\.node/);

  for (const other of PLATFORMS.filter((platform) => platform !== platformName())) {
    stage.write(`binaries/${addonFileName(other)}`, 'for another platform');
  }
  stage.run(process.execPath, RELEASE, { env });
  const tarball = (name) => `file:${stage.path('out', `${name}-${version}.tgz`)}`;
  const names = PLATFORMS.map((platform) => `tfjs-tenon-${platform}`);
  // The overrides stand in for the registry.
  const overrides = Object.fromEntries(names.map((name) => [name, tarball(name)]));
  const app = new App(t, { dependencies: { [ALIAS]: tarball('tfjs-tenon') }, overrides }).install();

  const manifest = require(app.path('node_modules', ALIAS, 'package.json'));
  assert.deepEqual([Object.keys(manifest.optionalDependencies), manifest.scripts], [names, undefined]);
  const binaries = fs
    .readdirSync(app.path('node_modules'), { recursive: true })
    .filter((file) => file.endsWith('.node'));
  assert.deepEqual(binaries, [path.join(`tfjs-tenon-${platformName()}`, addonFileName())]);
  const notices = app.path('node_modules', path.dirname(binaries[0]), 'THIRD_PARTY_NOTICES');
  assert.match(fs.readFileSync(notices, 'utf8'), /^rusty_av1d .*\n\nCopyright .* dav1d authors$/m);
  job.check(app.runFile('job.js', job.program()));
}

test("a release installs one platform's package, and runs on its binary", (t) => checkRelease(t, {}));

test('npm 12 packs the same release', (t) => checkRelease(t, { PATH: pathWithNpm12(t) }));
