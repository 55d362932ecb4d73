const assert = require('node:assert/strict');
const { spawnSync } = require('node:child_process');
const path = require('node:path');

const ROOT = path.join(__dirname, '..', '..');

/** Runs Node in the package's root, and gives its `status`, `signal`, `stdout` and `stderr`. */
function runNode(args, env = {}) {
  return spawnSync(process.execPath, args, { cwd: ROOT, encoding: 'utf8', env: { ...process.env, ...env } });
}

/** Runs `program(tf, ...args)` in a new process. It sees nothing of its surroundings, and `args` go as JSON. */
function runProgram(program, ...args) {
  return runNode(['-e', `(${program})(require('@tensorflow/tfjs-node'), ...${JSON.stringify(args)})`]);
}

/** Far more than any program needs. It only turns a hang into a failure. */
const HANG_MS = 600_000;

/**
 * What `program(require(module), ...args)` resolves to in a new process, which must then end cleanly.
 * `launcher` is a command to run `node` under.
 */
function resultOf(
  program,
  { module = '@tensorflow/tfjs-node', args = [], env, launcher = [], node = process.execPath } = {},
) {
  const call = `(${program})(require('${module}'), ...${JSON.stringify(args)})`;
  const script = `Promise.resolve(${call}).then((result) => console.log(JSON.stringify(result)))`;
  const [command, ...rest] = [...launcher, node, '-e', script];
  const options = { cwd: ROOT, encoding: 'utf8', env: { ...process.env, ...env }, timeout: HANG_MS };
  const { error, status, signal, stdout, stderr } = spawnSync(command, rest, options);
  assert.ifError(error);
  assert.equal(signal ?? status, 0, `${signal ?? status}: ${stderr}`);
  return JSON.parse(stdout);
}

module.exports = { HANG_MS, ROOT, resultOf, runNode, runProgram };
