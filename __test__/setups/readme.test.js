// The README's commands, run as they are written. large/docs.test.js runs its JavaScript.

const assert = require('node:assert/strict');
const fs = require('node:fs');
const path = require('node:path');
const { test } = require('node:test');
const { App } = require('../support/app');
const { commandsOf } = require('../support/doc_snippets');
const { ROOT } = require('../support/run_node');
const { tempFolder } = require('../support/temp_folder');
const { assertScansUploads, packPeerLibrary, writeUploads } = require('./uploads');

const QUIET = { npm_config_prefer_offline: 'true', npm_config_audit: 'false', npm_config_yes: 'false' };

test("the README's commands work, beside a library with a peer range", async (t) => {
  const [app, tarballs] = [new App(t), tempFolder(t)];
  const run = (line, cwd = app.folder) => {
    const [command, ...args] = line.split(' ').map((word) => word.replace('../tarballs', tarballs));
    return { status: 0, ...app.run(command, args, { cwd, env: QUIET }) };
  };
  const [start, tests, pack, fromTarball, fromGit, doctor, models, scan, ...others] = commandsOf('README.md');
  assert.deepEqual(others, [], 'Run the new commands here too.');
  // These two take minutes. CI runs the one, and git.test.js takes the other from the README.
  assert.ok(fs.readFileSync(path.join(ROOT, '.ci/run'), 'utf8').includes(`step ${tests}\n`));
  assert.match(fromGit, /git\+/);

  assert.match(run(start, ROOT).stdout, /^sample1\.jpg +1920×1280 +3 /m);
  run(pack, ROOT);
  run(fromTarball);
  assert.match(run(doctor).stdout, /^Self-test +passed/m);
  run(models);
  app.install(packPeerLibrary(t));
  run('npm ci');
  await writeUploads(app);
  assertScansUploads(app, run(scan));
});
