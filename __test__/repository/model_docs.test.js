const assert = require('node:assert/strict');
const fs = require('node:fs');
const path = require('node:path');
const { test } = require('node:test');
const { addon } = require('../../dist/native');
const { documentedCounts, readRightCases } = require('../support/onnx_node_record');

const page = fs.readFileSync(path.join(__dirname, '../../docs/models.md'), 'utf8');

for (const [format, ops] of [
  ['SavedModel', addon.savedModelOps()],
  ['ONNX', addon.onnxOps()],
]) {
  test(`docs/models.md lists exactly the ${format} ops that load`, () => {
    const [, listed] = new RegExp(`^\\| ${format} +\\| (.*?) +\\|`, 'm').exec(
      page.split('## Supported ops')[1],
    );
    assert.deepEqual(listed.split(', '), ops.toSorted());
  });
}

test("docs/models.md counts the listed ones of ONNX's node tests as right", () => {
  assert.equal(documentedCounts().right, new Set(readRightCases()).size);
});
