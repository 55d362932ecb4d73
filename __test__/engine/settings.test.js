const assert = require('node:assert/strict');
const { spawnSync } = require('node:child_process');
const fs = require('node:fs');
const { test } = require('node:test');
const { setTimeout: sleep } = require('node:timers/promises');
const tf = require('../..');
const { settingsFromEnvironment } = require('../../dist/settings');
const { engineTest, eventually, stored } = require('../support/engine_checks');
const { ROOT, runNode } = require('../support/run_node');

const { configure, info, stats } = tf.tenon;
const INVALID = 'ERR_TENON_INVALID_ARGUMENT';
const LINUX_ONLY = { skip: process.platform !== 'linux' && 'needs taskset and /proc' };

for (const name of Object.keys(process.env))
  if (/^(TENON_(?!BINARY)|TF_NUM_)/.test(name)) delete process.env[name];

/** Starting a process for each case would take seconds. */
function settingsWith(variables) {
  Object.assign(process.env, variables);
  try {
    return settingsFromEnvironment();
  } finally {
    for (const name of Object.keys(variables)) delete process.env[name];
  }
}

engineTest('configure changes what it is given, and nothing else', async () => {
  const before = configure();
  const [simd] = info().availableSimd;
  assert.deepEqual(configure({ threads: 3, simd, defer: undefined }), { ...before, threads: 3, simd });
  assert.deepEqual([info().threads, info().simd], [3, simd]);

  const png = await tf.node.encodePng(stored(0, [4, 4, 3]));
  configure({ maxImagePixels: 15, memoryLimit: 1000 });
  assert.throws(() => tf.node.decodeImage(png), { code: 'ERR_TENON_IMAGE_TOO_LARGE' });
  assert.throws(() => stored(1), { code: 'ERR_TENON_OUT_OF_MEMORY' });
  configure({ maxImagePixels: 16, memoryLimit: Number.POSITIVE_INFINITY });
  assert.deepEqual([tf.node.decodeImage(png).size, stored(1).rank], [48, 1]);
});

test('a bad setting is named, and none of the changes is made', () => {
  const before = configure();
  const bad = {
    threads: [0, -1, 1.5, 1025, '2', Number.NaN, null],
    simd: ['mmx', '', 1],
    defer: [0, 'false'],
    asyncReads: [1, 'true'],
    memoryLimit: [0, -1, Number.NaN, '1 gallon'],
    processMemoryLimit: [0, Number.NaN, 'all'],
    traceLeaks: [1],
    maxImagePixels: [0, Number.NaN, '5'],
    thread: [1],
    constructor: [1],
  };
  for (const [name, values] of Object.entries(bad)) {
    for (const value of values) {
      const change = () => configure({ threads: 7, defer: false, [name]: value });
      assert.throws(change, { code: INVALID, message: new RegExp(name) }, `${name}: ${value}`);
    }
  }
  for (const changes of [null, 4, 'threads']) assert.throws(() => configure(changes), { code: INVALID });
  assert.deepEqual(configure(), before);
});

test('the environment sets everything at import', () => {
  const [simd] = info().availableSimd;
  const { stdout } = runNode(['-p', "JSON.stringify(require('.').tenon.configure())"], {
    TENON_THREADS: '3',
    TENON_SIMD: simd.toUpperCase(),
    TENON_DEFER: 'off',
    TENON_ASYNC_READS: '1',
    TENON_MEMORY_LIMIT: '1.5G',
    TENON_MAX_IMAGE_PIXELS: '1e6',
    TENON_PROCESS_MEMORY_LIMIT: '2G',
    TENON_TRACE_LEAKS: '1',
  });
  const expected = {
    threads: 3,
    simd,
    defer: false,
    asyncReads: true,
    memoryLimit: 1.5 * 2 ** 30,
    maxImagePixels: 1e6,
    processMemoryLimit: 2 ** 31,
    traceLeaks: true,
  };
  assert.deepEqual(JSON.parse(stdout), expected);
});

test('variables take the usual spellings, and an empty one is unset', () => {
  const limits = ['4096', '4k', '4 KiB', '4KB'].map(
    (text) => settingsWith({ TENON_MEMORY_LIMIT: text }).memoryLimit,
  );
  assert.deepEqual(limits, [4096, 4096, 4096, 4096]);
  const switches = ['0', 'False', '1', 'ON'].map((text) => settingsWith({ TENON_DEFER: text }).defer);
  assert.deepEqual(switches, [false, false, true, true]);
  assert.deepEqual(settingsWith({ TENON_THREADS: '', TENON_SIMD: ' ' }), settingsWith({}));
});

test('a bad variable is named, with its value', () => {
  const bad = {
    TENON_THREADS: ['0', 'many', '1.5', '9999'],
    TENON_SIMD: ['mmx'],
    TENON_DEFER: ['2', 'constructor'],
    TENON_ASYNC_READS: ['maybe'],
    TENON_MEMORY_LIMIT: ['-1', '1X', '1.2.3G', '0'],
    TENON_MAX_IMAGE_PIXELS: ['0', 'big'],
  };
  for (const [name, texts] of Object.entries(bad)) {
    for (const text of texts) {
      assert.throws(() => settingsWith({ [name]: text }), {
        code: INVALID,
        message: new RegExp(`${name}.*'${text}'`),
      });
    }
  }
});

test('TF_NUM_INTRAOP_THREADS sets the default number of threads', () => {
  assert.equal(settingsWith({ TF_NUM_INTRAOP_THREADS: '37' }).threads, 37);
  assert.equal(settingsWith({ TF_NUM_INTRAOP_THREADS: '37', TENON_THREADS: '5' }).threads, 5);
  for (const text of ['0', '-1', 'auto']) {
    assert.equal(settingsWith({ TF_NUM_INTRAOP_THREADS: text }).threads, settingsWith({}).threads);
  }
});

test('CPU affinity lowers the default number of threads', LINUX_ONLY, () => {
  const [, core] = /Cpus_allowed_list:\s*(\d+)/.exec(fs.readFileSync('/proc/self/status', 'utf8'));
  const args = ['-c', core, process.execPath, '-p', "String(require('.').tenon.info().threads)"];
  assert.equal(spawnSync('taskset', args, { cwd: ROOT, encoding: 'utf8' }).stdout, '1\n');
});

/** The state of each of Tenon's threads, and how often it has been given a core. */
function threadActivity() {
  const statuses = fs
    .readdirSync('/proc/self/task')
    .map((id) => fs.readFileSync(`/proc/self/task/${id}/status`, 'utf8'));
  return statuses
    .filter((status) => /^Name:\s*tenon-/.test(status))
    .map((status) => status.match(/^(Name|State|\w*voluntary_ctxt_switches):.*/gm).join(' '));
}

test('an idle process empties its pool, and its threads sleep', LINUX_ONLY, async () => {
  configure({ threads: 3 });
  const result = tf.tidy(() => tf.matMul(stored(1, [512, 512]), stored(1, [512, 512])));
  await result.data();
  result.dispose();
  assert(stats().pooledBytes > 0);
  await eventually(() => stats().pooledBytes === 0);

  const before = threadActivity();
  await sleep(300);
  assert(before.length >= 2 && before.every((thread) => thread.includes('sleeping')), `${before}`);
  assert.deepEqual(threadActivity(), before);
});
