const assert = require('node:assert/strict');
const { test } = require('node:test');
const { DISPUTED, formatCounts, isLeftOut, judgeAll, plainCases, readCase } = require('./onnx_node_cases');

test("at least 750 of ONNX's node tests are right, and the others are refused by name", async (t) => {
  const all = plainCases();
  const cases = all.filter((one) => !isLeftOut(one));
  const verdicts = await judgeAll(require('../../onnx'), cases);
  t.diagnostic(`${all.length} cases: ${formatCounts(verdicts)}, ${all.length - cases.length} left out`);
  assert.deepEqual([...verdicts.wrong, ...verdicts.failed], []);
  assert(verdicts.right.length >= 750, `${verdicts.right.length} are right`);
});

test('onnxruntime-node disputes each answer that is left out as disputed', async () => {
  const { wrong } = await judgeAll(require('onnxruntime-node'), DISPUTED.map(readCase));
  assert.deepEqual(
    wrong.map(({ name }) => name),
    DISPUTED,
  );
});
