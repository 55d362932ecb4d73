// Prints what `require` of Tenon adds to loading TF.js, over a number of new processes.

import { execFileSync } from 'node:child_process';
import { fileURLToPath } from 'node:url';

const RUNS = 21;
const MODULES = { 'TF.js': '@tensorflow/tfjs', 'Tenon, after it': '@tensorflow/tfjs-node' };
const PROGRAM = `JSON.stringify(${JSON.stringify(Object.values(MODULES))}.map((name) => {
  const start = performance.now();
  require(name);
  return performance.now() - start;
}))`;

const cwd = fileURLToPath(new URL('..', import.meta.url));
/** @type {number[][]} */
const runs = Array.from({ length: RUNS }, () =>
  JSON.parse(execFileSync(process.execPath, ['-p', PROGRAM], { cwd, encoding: 'utf8' })),
);
for (const [column, label] of Object.keys(MODULES).entries()) {
  const times = runs.map((run) => run[column]).sort((a, b) => a - b);
  const [least, median, most] = [0, RUNS >> 1, RUNS - 1].map((rank) => times[rank].toFixed(1));
  console.log(`${label}: median ${median} ms (${least} to ${most})`);
}
