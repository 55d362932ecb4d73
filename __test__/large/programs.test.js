// The examples and benchmark suites that need the large models.

const assert = require('node:assert/strict');
const fs = require('node:fs');
const path = require('node:path');
const { test } = require('node:test');
const sharp = require('sharp');
const { runNode } = require('../support/run_node');
const { tempFolder } = require('../support/temp_folder');
const { MODELS, onnxFile } = require('./folders');

function linesOf(program, ...args) {
  const { status, stdout, stderr } = runNode([`build/${program}/main.js`, ...args]);
  assert.deepEqual({ status, stderr }, { status: 0, stderr: '' });
  return stdout.trimEnd().split('\n');
}

test("faults in ResNet50's exponents change the top class, and those in its last bits do not", () => {
  const changes = (bit) => {
    const [, ...rows] = linesOf('examples/faults', '--trials', '4', '--flips', '200', '--bit', bit);
    return rows.map((row) => Number.parseInt(row, 10));
  };
  assert.deepEqual(changes('0'), [0, 0, 0, 0, 0, 0]);
  const counts = changes('30');
  assert(counts.length === 6 && counts.every((count) => count > 0), `${counts}`);
});

const lamp = (colour, y) => `<circle cx="150" cy="${y}" r="30" fill="${colour}"/>`;
const hour = (_, index) => `<path d="M150 40v20" transform="rotate(${30 * index} 150 150)"/>`;
const DRAWINGS = {
  'traffic light': `<rect x="105" y="25" width="90" height="230" rx="14"/><rect x="142" y="250" width="16" height="50"/>
    ${lamp('red', 68)}${lamp('orange', 140)}${lamp('limegreen', 212)}`,
  clock: `<g stroke="black" stroke-width="6" fill="white"><circle cx="150" cy="150" r="120"/>
    ${Array.from({ length: 12 }, hour).join('')}<path d="M105 120l45 30l70 -50"/></g>`,
};

test("timm's ResNet-50 recognises drawings", async (t) => {
  const names = Object.keys(DRAWINGS);
  const files = names.map((_, index) => path.join(tempFolder(t), `${index}.png`));
  for (const [index, name] of names.entries()) {
    const svg = `<svg width="300" height="300"><rect width="300" height="300" fill="skyblue"/>${DRAWINGS[name]}</svg>`;
    await sharp(Buffer.from(svg)).toFile(files[index]);
  }
  const lines = linesOf('examples/classify', ...files);
  for (const [index, name] of names.entries()) assert.match(lines[index].split('%')[0], new RegExp(name));
});

test('MiniLM ranks sentences by meaning, not by shared words', () => {
  const [query, ...rows] = linesOf('examples/similarity');
  assert.match(query, /wood/);
  assert.deepEqual(
    rows.map((row) => row.trim().split(/ +/)[1]),
    ['Glue', 'Join', 'The'],
  );
  const long = 'wood '.repeat(1000);
  assert.match(linesOf('examples/similarity', long, long)[1], /^ +1\.000 /);
});

test('the model benchmarks run, and the engines give the same answers', () => {
  const options = [
    '--models',
    MODELS,
    '--suite',
    'saved-models,onnx,onnx-text',
    '--rounds',
    '1',
    '--seconds',
    '0',
    '--json',
  ];
  const lines = linesOf('bench', ...options, '--workload', 'keras-mobilenet,onnx-mobilenet,minilm-1x16');
  const [keras, ...onnx] = JSON.parse(lines.join('\n')).suites.flatMap(({ workloads }) => workloads);
  assert.match(keras.measurements.tenon.outcome, /^class \d+$/);
  assert.equal(onnx.length, 2);
  for (const { measurements, ratios } of onnx) {
    assert.equal(measurements.tenon.outcome, measurements.onnxruntime.outcome);
    assert.deepEqual(Object.keys(ratios), ['onnxruntime']);
  }
});

function measurementsOf(workload) {
  const lines = linesOf(
    'bench',
    '--models',
    MODELS,
    '--workload',
    workload,
    '--rounds',
    '1',
    '--seconds',
    '0',
    '--json',
  );
  const { tenon, onnxruntime } = JSON.parse(lines.join('\n')).suites[0].workloads[0].measurements;
  assert.equal(tenon.outcome, onnxruntime.outcome);
  return [tenon, onnxruntime];
}

test("the engines agree on Silero VAD's scores over a stream", () => {
  const [{ outcome }] = measurementsOf('silero-vad');
  assert.match(outcome, /^mean score 0\.(?!000)/);
});

test('the resident memory that the benchmark reports holds the weights', () => {
  const fileMib = fs.statSync(onnxFile('alexnet')).size / 2 ** 20;
  for (const { medians } of measurementsOf('resident-onnx-alexnet')) {
    assert(fileMib < medians.restMib && fileMib < medians.peakMib, JSON.stringify(medians));
  }
});
