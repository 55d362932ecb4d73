const assert = require('node:assert/strict');
const { execFileSync } = require('node:child_process');
const fs = require('node:fs');
const path = require('node:path');
const { test } = require('node:test');
const { layOutPackage } = require('../support/app');
const { runNode } = require('../support/run_node');
const { tempFolder } = require('../support/temp_folder');

const MAIN = 'dist/cli/main.js';
const WORKLOAD = require.resolve('../support/planted_workload');
const PLANTED = ['--workload', WORKLOAD, '--workers', '0', '--concurrency', '1'];

function soak(t, args, { plant, main = MAIN } = {}) {
  const out = tempFolder(t);
  const result = runNode([main, 'soak', '--duration', '0.5', '--seed', '7', '--out', out, ...args], {
    PLANT: plant,
  });
  const read = (name) => fs.readFileSync(path.join(out, name), 'utf8');
  return { ...result, report: JSON.parse(read('report.json')), page: read('report.html') };
}

for (const [plant, cause, detail, ...args] of [
  ['crash', 'crash', /died of SIGSEGV|exited with code 1/],
  ['exit', 'crash', /exited with code 0/],
  ['block', 'hang', /Nothing finished/, '--hang-timeout', '3'],
  ['stall', 'hang', /Nothing finished/, '--hang-timeout', '3'],
  ['answer', 'changed answer', /gave 100 at first, and now 'another'/],
  ['workersAnswer', 'changed answer', /now 'another'/, '--workers', '1', '--duration', '8'],
  ['tensors', 'leak', /from 0 handles, 0 bytes to [1-9]/],
  ['memory', 'leak', /Resident memory grew/],
]) {
  test(`the planted fault '${plant}' is reported as a ${cause}, with the seed`, (t) => {
    const { status, stdout, report } = soak(t, [...PLANTED, ...args], { plant });
    assert.equal(status, 1);
    assert.ok(stdout.includes(`Failed: ${cause} (seed 7)`), stdout);
    assert.match(report.failure.detail, detail);
    assert.ok(report.jobs >= 5, 'the healthy jobs come first');
  });
}

test('the summary has the peak memory, and only one line comes before it', (t) => {
  const { stdout, stderr, report } = soak(t, PLANTED);
  const peak = Number(/^Peak memory +([\d.]+) MiB/m.exec(stdout)[1]);
  assert.ok(
    report.rests.every(({ residentBytes }) => residentBytes / 2 ** 20 < peak + 1),
    stdout,
  );
  assert.equal(stderr, 'Soaking with seed 7\n');
});

test('job names, errors and output stay text in the page', (t) => {
  const { report, page } = soak(t, PLANTED, { plant: 'error' });
  assert.equal(report.failure.cause, 'error');
  assert.match(page, /Error: &#60;img src=x/);
  assert.doesNotMatch(page, /<img|<script|NaN/);
});

test('bad options are refused by name', () => {
  for (const [option, value, message] of [
    ['--duration', 'soon', /--duration takes a time/],
    ['--warm-up', '1h', /shorter than --duration/],
    ['--concurrency', '0', /--concurrency takes a whole number from 1/],
    ['--workload', 'nothing.js', /nothing\.js does not exist/],
    ['--engine', 'docs', /tfjs-node does not exist/],
  ]) {
    const { status, stderr } = runNode([MAIN, 'soak', option, value]);
    assert.equal(status, 2);
    assert.match(stderr, message);
  }
});

test('the packed command names the libraries that it lacks, and runs a workload without them', (t) => {
  const installed = layOutPackage(t, ['@tensorflow/tfjs', 'sharp']);
  const main = path.join(installed, require('../../package.json').bin['tfjs-tenon']);
  assert.throws(
    () => execFileSync(process.execPath, [main, 'soak'], { stdio: 'pipe', cwd: installed }),
    /npm install --no-save @vladmandic\/face-api nsfwjs tesseract\.js /,
  );
  assert.equal(soak(t, PLANTED, { main }).status, 0);
});

test('a short soak of the built-in workload passes', (t) => {
  const { status, stdout, report } = soak(t, []);
  assert.equal(status, 0, stdout);
  assert.ok(report.jobs > 20 && report.workersTerminated >= 2, stdout);
  assert.ok(report.rests.length >= 3 && report.rests.every(({ handles }) => handles > 0));
});
