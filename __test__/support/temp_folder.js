const fs = require('node:fs');
const os = require('node:os');
const path = require('node:path');

/** A new folder, which is removed when the test `t` ends. */
function tempFolder(t) {
  const folder = fs.realpathSync(fs.mkdtempSync(path.join(os.tmpdir(), 'tenon-')));
  // Windows cannot remove a file that a failed load is still reading.
  t.after(() => fs.promises.rm(folder, { recursive: true, force: true, maxRetries: 5 }));
  return folder;
}

module.exports = { tempFolder };
