// A binary for musl or for Windows, in that system's own Node. `.ci/platform` builds the one and runs this.

const assert = require('node:assert/strict');
const { spawn } = require('node:child_process');
const { once } = require('node:events');
const fs = require('node:fs');
const path = require('node:path');
const { test } = require('node:test');
const { assertMatches } = require('../support/largest_error');
const { HANG_MS, ROOT, runNode } = require('../support/run_node');
const { tempFolder } = require('../support/temp_folder');

const { TENON_PLATFORM, TENON_PLATFORM_NODE, TENON_PLATFORM_BINARY, TENON_PLATFORM_PACKAGES } = process.env;
assert.ok(TENON_PLATFORM, 'Run this through `.ci/platform`.');
const IS_WINDOWS = TENON_PLATFORM.startsWith('win32');
const PRELOAD = IS_WINDOWS ? [] : ['--require', require.resolve('./musl_for_sharp')];

/** The tests that need no onnxruntime-node, no npm and no other program, and that take under a minute. */
const SHARE = {
  image: 'avif decode encode formats jpeg tiff uploads',
  engine: 'cancellation handles insight settings simd',
  saved_model: 'answers api',
  // Under Debian 12's Wine, Node can open no connection, not even with its own `fetch`.
  io: IS_WINDOWS ? 'file_system' : 'file_system node_http',
  backend: 'edge_cases numerics strings specs',
};

/** Wine has this machine's root as the drive Z. */
const foreignPath = (file) => (IS_WINDOWS ? `Z:${file.replaceAll('/', '\\')}` : file);

async function runForeign(t, args) {
  const { NODE_TEST_CONTEXT, ...inherited } = process.env;
  const env = {
    ...inherited,
    TENON_BINARY: foreignPath(TENON_PLATFORM_BINARY),
    NODE_PATH: foreignPath(TENON_PLATFORM_PACKAGES),
  };
  // Under Wine, Node cannot write to a socket that it inherits, but it can to a file.
  const log = path.join(tempFolder(t), 'output');
  const output = fs.openSync(log, 'w');
  const [command, ...rest] = [...(IS_WINDOWS ? ['wine'] : []), TENON_PLATFORM_NODE, ...args];
  const child = spawn(command, rest, {
    cwd: ROOT,
    env,
    stdio: ['ignore', output, output],
    timeout: HANG_MS,
  });
  fs.closeSync(output);
  const [status, signal] = await once(child, 'exit');
  const text = fs.readFileSync(log, 'utf8');
  assert.equal(signal ?? status, 0, text);
  return text;
}

test('the doctor knows the platform, and passes', async (t) => {
  const { platform, selfTest } = JSON.parse(await runForeign(t, ['dist/cli/main.js', 'doctor', '--json']));
  assert.deepEqual([platform, selfTest], [TENON_PLATFORM, 'passed']);
});

test('face-api and nsfwjs find in the sample photos what they do on this machine', async (t) => {
  const args = ['dist/cli/main.js', 'scan', '--samples', '--json'];
  const findings = (lines) =>
    lines
      .trim()
      .split('\n')
      .map((line) => ({ ...JSON.parse(line), file: '' }));
  const expected = findings(runNode(args).stdout);
  assert.equal(expected[0].faces.length, 3);
  assertMatches(t, findings(await runForeign(t, args)), expected);
});

for (const [area, subjects] of Object.entries(SHARE)) {
  for (const subject of subjects.split(' ')) {
    test(`${area}/${subject} passes`, async (t) => {
      const report = await runForeign(t, [
        ...PRELOAD,
        '--test-reporter=tap',
        `__test__/${area}/${subject}.test.js`,
      ]);
      const [, passed] = /^# pass ([1-9]\d*)/m.exec(report);
      t.diagnostic(`${passed} tests`);
    });
  }
}
