const assert = require('node:assert/strict');
const { test } = require('node:test');
const { documentedCounts, readRightCases } = require('../support/onnx_node_record');
const { DISPUTED, formatCounts, isLeftOut, judgeAll, plainCases, readCase } = require('./onnx_node_cases');

test("the listed ones of ONNX's node tests are right, and the others are refused by name", async (t) => {
  const all = plainCases();
  const cases = all.filter((one) => !isLeftOut(one));
  const verdicts = await judgeAll(require('../../onnx'), cases);
  t.diagnostic(`${all.length} cases: ${formatCounts(verdicts)}, ${all.length - cases.length} left out`);
  assert.deepEqual([...verdicts.wrong, ...verdicts.failed], []);

  const right = verdicts.right.map(({ name }) => name);
  const listed = readRightCases();
  const lost = listed.filter((name) => !right.includes(name));
  assert.deepEqual(lost, [], `These are no longer right: ${lost}`);
  const gained = right.filter((name) => !listed.includes(name));
  assert.deepEqual(gained, [], `List these, with onnx_node_report.js --update: ${gained}`);
  assert.deepEqual(documentedCounts(), {
    run: cases.length,
    right: right.length,
    refused: verdicts.refused.length,
  });
});

test('onnxruntime-node disputes each answer that is left out as disputed', async () => {
  const { wrong } = await judgeAll(require('onnxruntime-node'), DISPUTED.map(readCase));
  assert.deepEqual(
    wrong.map(({ name }) => name),
    DISPUTED,
  );
});
