// Prints each ONNX node test that is not right, with the reason.
// Usage: node __test__/large/onnx_node_report.js [--refused] [--all] [--onnxruntime] [PATTERN]
// With --update alone, it also rewrites the list of right cases, and their number in the docs.

const assert = require('node:assert/strict');
const { parseArgs } = require('node:util');
const { writeRecord } = require('../support/onnx_node_record');
const { formatCounts, isLeftOut, judgeAll, plainCases } = require('./onnx_node_cases');

async function main() {
  const flag = { type: 'boolean' };
  const options = { refused: flag, all: flag, onnxruntime: flag, update: flag };
  const { values, positionals } = parseArgs({ options, allowPositionals: true });
  assert(!values.update || process.argv.length === 3, '--update takes no other argument');
  const pattern = new RegExp(positionals[0] ?? '');
  const cases = plainCases().filter((one) => pattern.test(one.name) && (values.all || !isLeftOut(one)));
  const verdicts = await judgeAll(require(values.onnxruntime ? 'onnxruntime-node' : '../../onnx'), cases);
  for (const verdict of [...(values.refused ? ['refused'] : []), 'failed', 'wrong']) {
    for (const { name, reason } of verdicts[verdict]) {
      console.log(`${verdict} ${name}: ${reason.replace(/\s+/g, ' ')}`);
    }
  }
  console.log(`${cases.length} cases: ${formatCounts(verdicts)}`);
  if (!values.update) return;
  assert.equal(verdicts.wrong.length + verdicts.failed.length, 0, 'Each case must be right or refused');
  writeRecord(verdicts);
}

main();
