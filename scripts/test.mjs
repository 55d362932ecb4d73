// Runs tests: node scripts/test.mjs [AREA | AREA/SUBJECT]...
// TENON_TEST_WITHOUT names a package that this platform has no build of. Tests that load it are listed, and left out.
// Node 20 takes no glob, and later versions no folder.

import { spawnSync } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import { fileURLToPath } from 'node:url';

/** These need more than a build, and run only when they are named. */
const ON_REQUEST = ['clients', 'large', 'platforms', 'qemu', 'redis', 'rehearsal', 'setups'];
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

/**
 * Whether a test, or a helper of the tests that it loads, requires a package.
 * @type {(test: string, name: string) => boolean}
 */
function needs(test, name) {
  const files = new Set([path.join(root, test + SUFFIX)]);
  for (const file of files) {
    for (const [, specifier] of fs.readFileSync(file, 'utf8').matchAll(/require\('([^']+)'\)/g)) {
      if (specifier === name) return true;
      const helper = path.resolve(path.dirname(file), `${specifier}.js`);
      if (helper.startsWith(root) && fs.existsSync(helper)) files.add(helper);
    }
  }
  return false;
}

const named = process.argv.slice(2).flatMap(select);
const chosen = named.length > 0 ? named : tests.filter((name) => !ON_REQUEST.includes(name.split('/')[0]));
const lacking = process.env.TENON_TEST_WITHOUT;
const leftOut = lacking ? chosen.filter((name) => needs(name, lacking)) : [];
if (leftOut.length > 0) console.log(`Left out, for lack of ${lacking}: ${leftOut.join(', ')}`);
const files = chosen.filter((name) => !leftOut.includes(name)).map((name) => path.join(root, name + SUFFIX));
if (files.length === 0) process.exit(2);
const args = ['--test', '--test-reporter=spec', ...files];
process.exit(spawnSync(process.execPath, args, { stdio: 'inherit' }).status ?? 1);
