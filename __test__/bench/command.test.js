const assert = require('node:assert/strict');
const { test } = require('node:test');
const { geometricMean, median, percentile } = require('../../build/bench/statistics');
const { ROOT, runNode } = require('../support/run_node');

const bench = (...args) => runNode(['build/bench/main.js', '--rounds', '2', '--seconds', '0', ...args]);

test('medians, percentiles and geometric means', () => {
  assert.deepEqual(
    [0, 0.5, 0.99].map((share) => percentile([10, 1, 2, 4], share)),
    [1, 2, 10],
  );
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

test('under contention, Tenon is compared with itself on one thread, and gives the same answer', () => {
  const suites = 'busy,two-processes,workers,many-threads';
  const { status, stdout } = bench('--suite', suites, '--workload', 'face-tiny', '--json');
  assert.equal(status, 0);
  const results = JSON.parse(stdout).suites;
  assert.equal(String(results.map(({ name }) => name)), suites);
  for (const { workloads } of results) {
    const [{ measurements, ratios }] = workloads;
    assert.match(measurements['one-thread'].description, / 1 threads/);
    assert.equal(measurements.tenon.outcome, measurements['one-thread'].outcome);
    assert.deepEqual(Object.keys(ratios), ['one-thread']);
  }
});

test('a burst gives its throughput, latencies and memory', () => {
  const { status, stdout } = bench('--workload', '40-of-nsfw-mobilenet', '--rounds', '1', '--json');
  assert.equal(status, 0);
  const { perSecond, p50, p99, peakMib } =
    JSON.parse(stdout).suites[0].workloads[0].measurements.tenon.medians;
  assert(p50 > 0 && p50 < p99 && peakMib >= 0);
  assert.ok(Math.abs((perSecond * p99) / 1000 - 40) < 1e-6);
});

test('a cold start takes one sample in each turn, however long a turn is', () => {
  const { status, stdout } = bench('--workload', 'cold-nsfw-mobilenet', '--seconds', '5', '--json');
  assert.equal(status, 0);
  const { samples, outcome } = JSON.parse(stdout).suites[0].workloads[0].measurements.tenon;
  assert.equal(samples, 2);
  assert.match(outcome, /^[A-Z][a-z]+$/);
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
