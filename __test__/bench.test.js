const assert = require('node:assert/strict');
const { test } = require('node:test');
const { geometricMean, median } = require('../build/bench/statistics');
const { ROOT, runNode } = require('./support/run_node');

const bench = (...args) => runNode(['build/bench/main.js', '--rounds', '2', '--seconds', '0', ...args]);

test('medians and geometric means', () => {
  assert.deepEqual([median([10, 2, 9]), median([10, 1, 2, 4])], [9, 3]);
  assert.ok(Math.abs(geometricMean([2, 8]) - 4) < 1e-12);
});

test('engines take their turns, give the same answer, and are compared', () => {
  const { status, stdout } = bench('--workload', 'tiny-adds', '--json');
  assert.equal(status, 0);
  const [{ measurements, ratios }] = JSON.parse(stdout).suites[0].workloads;
  const { tenon, wasm } = measurements;
  for (const { samples, outcome } of [tenon, wasm])
    assert.deepEqual([samples, outcome], [2, '10000 20000 30000 40000']);
  assert.deepEqual(ratios, { wasm: wasm.medians.ms / tenon.medians.ms });
});

test('Tenon under the name of tfjs-node is not measured as tfjs-node', () => {
  const { stdout } = bench('--workload', 'tiny-adds', '--engine', 'tfjs-node', '--tfjs-node', ROOT);
  assert.match(stdout, /tfjs-node failed: .* is Tenon, not the real one/);
});

test('a filter that matches nothing is an error', () => {
  for (const filter of ['--suite', '--workload', '--engine']) {
    const { status, stderr } = bench(filter, 'nothing');
    assert.equal(status, 2);
    assert.match(stderr, /'nothing'/);
  }
});

test('a suite of models needs their folder', () => {
  const { status, stderr } = bench('--suite', 'onnx');
  assert.equal(status, 2);
  assert.match(stderr, /onnx needs --models/);
});
