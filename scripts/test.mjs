// Runs tests: node scripts/test.mjs [AREA | AREA/SUBJECT]...
// Node 20 takes no glob, and later versions no folder.

import { spawnSync } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import { fileURLToPath } from 'node:url';

/** These need more than a build, and run only when they are named. */
const ON_REQUEST = ['large', 'qemu', 'redis', 'setups'];
const SUFFIX = '.test.js';

const root = fileURLToPath(new URL('../__test__', import.meta.url));
const tests = fs
  .readdirSync(root, { recursive: true, encoding: 'utf8' })
  .filter((file) => file.endsWith(SUFFIX))
  .map((file) => file.slice(0, -SUFFIX.length).replaceAll(path.sep, '/'))
  .sort();

/** @type {(wanted: string) => string[]} */
function select(wanted) {
  const found = tests.filter((name) => name === wanted || name.startsWith(`${wanted}/`));
  if (found.length > 0) return found;
  console.error(
    `No test is named '${wanted}'. Give an area such as onnx, or a subject such as onnx/session.`,
  );
  process.exit(2);
}

const named = process.argv.slice(2).flatMap(select);
const chosen = named.length > 0 ? named : tests.filter((name) => !ON_REQUEST.includes(name.split('/')[0]));
const args = ['--test', '--test-reporter=spec', ...chosen.map((name) => path.join(root, name + SUFFIX))];
process.exit(spawnSync(process.execPath, args, { stdio: 'inherit' }).status ?? 1);
