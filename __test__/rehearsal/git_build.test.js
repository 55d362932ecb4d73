// An install from a git URL that builds the checkout's last commit from nothing.

const assert = require('node:assert/strict');
const { test } = require('node:test');
const { assertFindsFaces } = require('../setups/faces');
const { INSTALL } = require('../setups/git_install');
const { pinned } = require('../setups/pinned');
const { App } = require('../support/app');
const { watchMemory } = require('./memory_watch');

const BUILD_HANG_MS = 1_800_000;

test('a git URL builds from source in under 3 GB', async (t) => {
  const app = new App(t, { dependencies: pinned('@vladmandic/face-api') });
  const stopWatching = await watchMemory();
  app.run('npm', INSTALL, { env: { CARGO_TARGET_DIR: undefined }, timeout: BUILD_HANG_MS });
  const gigabytes = (await stopWatching()) / 1e9;
  t.diagnostic(`the install peaked at ${gigabytes.toFixed(2)} GB`);
  // Less than rustc alone takes would mean that the watch missed it.
  assert.ok(gigabytes > 0.3 && gigabytes < 3, `${gigabytes} GB`);

  assertFindsFaces(app);
  assert.equal(app.doctor().status, 0);
});
