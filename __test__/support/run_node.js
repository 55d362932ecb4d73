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

module.exports = { ROOT, runNode, runProgram };
