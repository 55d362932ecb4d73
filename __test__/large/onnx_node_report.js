// Prints each ONNX node test that is not right, with the reason.
// Usage: node __test__/large/onnx_node_report.js [--refused] [--all] [--onnxruntime] [PATTERN]

const { parseArgs } = require('node:util');
const { formatCounts, isLeftOut, judgeAll, plainCases } = require('./onnx_node_cases');

async function main() {
  const flag = { type: 'boolean' };
  const options = { refused: flag, all: flag, onnxruntime: flag };
  const { values, positionals } = parseArgs({ options, allowPositionals: true });
  const pattern = new RegExp(positionals[0] ?? '');
  const cases = plainCases().filter((one) => pattern.test(one.name) && (values.all || !isLeftOut(one)));
  const verdicts = await judgeAll(require(values.onnxruntime ? 'onnxruntime-node' : '../../onnx'), cases);
  for (const verdict of [...(values.refused ? ['refused'] : []), 'failed', 'wrong']) {
    for (const { name, reason } of verdicts[verdict]) {
      console.log(`${verdict} ${name}: ${reason.replace(/\s+/g, ' ')}`);
    }
  }
  console.log(`${cases.length} cases: ${formatCounts(verdicts)}`);
}

main();
