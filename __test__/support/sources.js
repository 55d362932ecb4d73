// Reads the checkout's own files. Paths are from its root, with forward slashes.

const assert = require('node:assert/strict');
const fs = require('node:fs');
const path = require('node:path');
const { ROOT } = require('./run_node');

/** At any depth. There must be some, or a rule about them would hold by default. */
function filesIn(folder, pattern) {
  const files = fs
    .readdirSync(path.join(ROOT, folder), { recursive: true })
    .filter((file) => pattern.test(file))
    .map((file) => `${folder}/${file.replaceAll(path.sep, '/')}`);
  assert.notEqual(files.length, 0, `${folder} has no file like ${pattern}`);
  return files.sort();
}

const textOf = (file) => fs.readFileSync(path.join(ROOT, file), 'utf8');

module.exports = { filesIn, textOf };
