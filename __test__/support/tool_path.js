const assert = require('node:assert/strict');
const fs = require('node:fs');
const path = require('node:path');

/** A program in one of the environments that .ci/tools installs. */
function toolPath(environment, program) {
  const remedy = 'Set TENON_TOOLS to a folder, and run .ci/tools.';
  assert.ok(process.env.TENON_TOOLS, remedy);
  const file = path.join(process.env.TENON_TOOLS, environment, 'bin', program);
  assert.ok(fs.existsSync(file), `${file} does not exist. ${remedy}`);
  return file;
}

module.exports = { toolPath };
