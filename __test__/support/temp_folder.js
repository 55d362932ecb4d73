const fs = require('node:fs');
const os = require('node:os');
const path = require('node:path');

/** A new folder, which is removed when the test `t` ends. */
function tempFolder(t) {
  const folder = fs.realpathSync(fs.mkdtempSync(path.join(os.tmpdir(), 'tenon-')));
  t.after(() => fs.rmSync(folder, { recursive: true, force: true }));
  return folder;
}

module.exports = { tempFolder };
