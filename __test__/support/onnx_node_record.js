// The record of which of ONNX's node tests are right: a list of their names, and a sentence in the docs.

const assert = require('node:assert/strict');
const fs = require('node:fs');
const path = require('node:path');
const { ROOT } = require('./run_node');

const LIST = path.join(ROOT, '__test__', 'large', 'onnx_node_right.txt');
const PAGE = path.join(ROOT, 'docs', 'models.md');
const SENTENCE = /Of the ([\d,]+)( node tests .*?, )([\d,]+) are right, ([\d,]+) are refused/;

const readRightCases = () => fs.readFileSync(LIST, 'utf8').trim().split(/\s+/);

function documentedCounts() {
  const found = SENTENCE.exec(fs.readFileSync(PAGE, 'utf8'));
  assert(found, `${PAGE} has no sentence like ${SENTENCE}`);
  const [run, right, refused] = [1, 3, 4].map((group) => Number(found[group].replaceAll(',', '')));
  return { run, right, refused };
}

function writeRecord({ right, refused }) {
  const names = right.map(({ name }) => name).sort();
  fs.writeFileSync(LIST, `${names.join('\n')}\n`);
  const counts = [right.length + refused.length, right.length, refused.length];
  const [all, passed, rest] = counts.map((count) => count.toLocaleString('en'));
  const sentence = (_whole, _run, middle) => `Of the ${all}${middle}${passed} are right, ${rest} are refused`;
  fs.writeFileSync(PAGE, fs.readFileSync(PAGE, 'utf8').replace(SENTENCE, sentence));
}

module.exports = { documentedCounts, readRightCases, writeRecord };
