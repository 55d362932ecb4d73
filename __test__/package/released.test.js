// What a release has offered stays. released.json lists it, and survey.js says how that is made.

const assert = require('node:assert/strict');
const fs = require('node:fs');
const { createRequire } = require('node:module');
const path = require('node:path');
const { test } = require('node:test');
const manifest = require('../../package.json');
const { layOutPackage } = require('../support/app');
const { ROOT, runNode } = require('../support/run_node');
const released = require('./released.json');
const { membersOf, programOf } = require('./survey');

const split = (words) => words.split(' ').filter(Boolean);

function assertHasAll(found, words, what) {
  const missing = split(words).filter((name) => !found.includes(name));
  assert.deepEqual(missing, [], `${what} lacks ${missing}`);
}

test('the packed files', async (t) => {
  const installed = layOutPackage(t, [...Object.keys(manifest.dependencies), '@types/node']);
  const app = path.join(installed, '..', '..');
  const appRequire = createRequire(path.join(app, 'index.js'));

  await t.test("have the licences of the binary's crates", () => {
    assert.match(fs.readFileSync(path.join(installed, 'THIRD_PARTY_NOTICES'), 'utf8'), /dav1d authors/);
  });

  await t.test('have each released module, with its names', () => {
    for (const [name, words] of Object.entries(released.values)) {
      const exported = appRequire(`tfjs-tenon/${name}`);
      assert.equal(appRequire(`tfjs-tenon/${name}.js`), exported);
      const defined = Object.keys(exported).filter((key) => exported[key] !== undefined);
      assertHasAll(defined, words, name);
    }
  });

  await t.test('have each short path, also for a resolver that ignores `exports`', () => {
    const shortPaths = {
      '': 'dist/index',
      '/dist': 'dist/index',
      '/dist/io': 'dist/io/index',
      '/onnx': 'dist/onnx/index',
      '/onnx.js': 'dist/onnx/index',
    };
    for (const [short, name] of Object.entries(shortPaths)) {
      const expected = appRequire(`tfjs-tenon/${name}`);
      assert.equal(appRequire(`tfjs-tenon${short}`), expected, short);
      // Node reads `exports` only for a package that is asked for by name.
      assert.equal(appRequire(installed + short), expected, short);
    }
    assert.equal(appRequire('tfjs-tenon/package.json').name, 'tfjs-tenon');
  });

  await t.test('have the members of the public objects', () => {
    const members = membersOf(installed);
    for (const [name, words] of Object.entries(released.members))
      assertHasAll(split(members[name]), words, name);
  });

  await t.test('declare each released type and error code', () => {
    const lines = Object.entries(released.types).map(([name, types], index) => {
      const names = split(types).map((each) => `${each} as ${each}_${index}`);
      return `import type { ${names} } from 'tfjs-tenon/${name}';`;
    });
    lines.push(
      "import type { ErrorCode } from 'tfjs-tenon';",
      "import type { InferenceSession } from 'tfjs-tenon/onnx';",
      "import type { Hook } from './node_modules/tfjs-tenon/onnx';",
      `export const codes: ErrorCode[] = ${JSON.stringify(split(released.errorCodes))};`,
    );
    fs.writeFileSync(path.join(app, 'user.ts'), lines.join('\n'));
    const compilerOptions = { noEmit: true, strict: true, module: 'node16', types: ['node'] };
    fs.writeFileSync(
      path.join(app, 'tsconfig.json'),
      JSON.stringify({ compilerOptions, files: ['user.ts'] }),
    );
    const { stdout, stderr } = runNode([
      path.join(ROOT, 'node_modules', 'typescript', 'bin', 'tsc'),
      '-p',
      app,
    ]);
    // TF.js's own declarations have errors, and `skipLibCheck` would hide Tenon's with them.
    const errors = stdout.split('\n').filter((line) => /^\S/.test(line));
    const isForeign = (line) => /^[^(]*node_modules\/(?!tfjs-tenon\/)[^(]*\(\d/.test(line);
    assert.deepEqual([errors.filter((line) => !isForeign(line)), stderr], [[], '']);
  });

  await t.test('have the command, under its name and at its released path', () => {
    for (const [name, file] of Object.entries(released.bin)) {
      for (const script of [manifest.bin[name], file]) {
        const { status, stdout } = runNode([path.join(installed, script), '--help']);
        assert.equal(status, 0);
        assert.match(stdout, /Usage: tfjs-tenon doctor.*Usage: tfjs-tenon soak/s);
      }
    }
  });
});

test('each released npm script exists', () => {
  assertHasAll(Object.keys(manifest.scripts), released.scripts, 'package.json');
});

for (const [script, flags] of Object.entries(released.flags)) {
  test(`npm run ${script} takes its released flags`, () => {
    // Help would end the command before it reads the rest.
    const others = split(flags).filter((flag) => flag !== '-h' && flag !== '--help');
    const args = others.flatMap((flag) => (flag.endsWith('=') ? [flag.slice(0, -1), '1'] : flag));
    const program = programOf(manifest.scripts[script]);
    // The first flag that is unknown is the one that the error names.
    assert.match(runNode([...program, ...args, '--never-a-flag']).stderr, /Unknown option '--never-a-flag'/);
    for (const help of ['-h', '--help']) assert.match(runNode([...program, help]).stdout, /^Usage: /);
  });
}

test('each released environment variable is read', () => {
  for (const variable of split(released.variables)) {
    const { stderr } = runNode(['onnx.js'], { [variable]: 'nonsense' });
    assert.match(stderr, new RegExp(`Error: .*${variable} (must be|names) `));
  }
});
