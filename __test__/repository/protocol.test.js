// What TypeScript believes of the addon.

const assert = require('node:assert/strict');
const { spawnSync } = require('node:child_process');
const fs = require('node:fs');
const path = require('node:path');
const { test } = require('node:test');
const { pathToFileURL } = require('node:url');
const { addon } = require('../../dist/native');
const { addonFileName } = require('../../dist/platform');
const { ROOT } = require('../support/run_node');
const { textOf } = require('../support/sources');
const { tempFolder } = require('../support/temp_folder');

const node = (args, cwd) => spawnSync(process.execPath, args, { cwd, encoding: 'utf8' });

/** Each has a right call, and one that differs from it in that way. */
const MISTAKES = {
  'an op that does not exist': ["b.op('Add', x, x)", "b.op('Plus', x, x)"],
  'arguments in the wrong order': ["b.op('Concat', [x], 0)", "b.op('Concat', 0, [x])"],
  'a missing argument': ["b.op('Clamp', x, 0, 6)", "b.op('Clamp', x, 0)"],
  'an extra argument': ["b.op('Abs', x)", "b.op('Abs', x, x)"],
  'a list of the wrong length': ["b.op('Pad', x, [[0, 1]], 0)", "b.op('Pad', x, [[0]], 0)"],
  'one output of two': ["b.pair('TopK', x, 1)", "b.op('TopK', x, 1)"],
  'a plain number for an enum': ["b.op('Cast', x, dtypeNumber('int32'))", "b.op('Cast', x, 5)"],
  'a dtype that does not exist': ["dtypeNumber('float32')", "dtypeNumber('float')"],
  'an option that does not exist': ["choice('Border', 'wrap')", "choice('Border', 'tile')"],
  'an option of another enum': [
    "b.op('Pool', choice('Pooling', 'max'), x, [2], by)",
    "b.op('Pool', choice('Place', 'input'), x, [2], by)",
  ],
  'fields listed by hand': ["b.op('Lrn', x, rule)", "b.op('Lrn', x, [5, 1, 1, 0.5])"],
  'another struct': ["b.op('Conv', x, x, by)", "b.op('Conv', x, x, rule)"],
  'a field that does not exist': [
    'packPartition({ numbers: x, areSplits: true })',
    'packPartition({ numbers: x, isSplit: true })',
  ],
  'an op that takes other arguments than its family': [
    "'Abs' satisfies OpTaking<[typeof x]>",
    "'Add' satisfies OpTaking<[typeof x]>",
  ],
};

test('the type checker refuses each wrong call, and no right one', (t) => {
  const folder = tempFolder(t);
  const source = (name) => JSON.stringify(path.join(ROOT, 'js', name));
  const lines = [
    `import type { FieldsOf } from ${source('core/arguments')};`,
    `import { choice, dtypeNumber, type OpTaking } from ${source('core/frame')};`,
    `import { packPartition } from ${source('core/protocol')};`,
    `import type { TenonBackend } from ${source('tfjs/backend')};`,
    "declare const b: TenonBackend, x: ReturnType<TenonBackend['tensor']>;",
    "declare const by: FieldsOf<'Sliding'>, rule: FieldsOf<'LocalResponse'>;",
    ...Object.values(MISTAKES).flat(),
  ];
  const config = {
    extends: path.join(ROOT, 'js/tsconfig.json'),
    compilerOptions: {
      noEmit: true,
      rootDir: null,
      outDir: null,
      typeRoots: [path.join(ROOT, 'node_modules/@types')],
    },
    include: ['calls.ts'],
  };
  fs.writeFileSync(path.join(folder, 'calls.ts'), lines.join(';\n'));
  fs.writeFileSync(path.join(folder, 'tsconfig.json'), JSON.stringify(config));

  const { stdout } = node([path.join(ROOT, 'node_modules/typescript/bin/tsc'), '--pretty', 'false'], folder);
  const refused = Array.from(stdout.matchAll(/^calls\.ts\((\d+),/gm), ([, line]) => lines[line - 1]);
  const wrong = Object.values(MISTAKES).map(([, call]) => call);
  assert.deepEqual([...new Set(refused)], wrong, stdout);
});

test("the build's check passes the generated file, and names the command that renews a stale one", (t) => {
  const script = `import { checkProtocol } from '${pathToFileURL(path.join(ROOT, 'scripts/protocol.mjs'))}';
    checkProtocol(process.argv[1]);`;
  const check = (cwd) => node(['--input-type=module', '-e', script, path.join(ROOT, addonFileName())], cwd);
  const fresh = check(ROOT);
  assert.equal(fresh.status, 0, fresh.stderr);

  const folder = tempFolder(t);
  const reordered = textOf('js/core/protocol.ts').replace("'floor', 'round'", "'round', 'floor'");
  fs.mkdirSync(path.join(folder, 'js/core'), { recursive: true });
  fs.writeFileSync(path.join(folder, 'js/core/protocol.ts'), reordered);
  const stale = check(folder);
  assert.equal(stale.status, 1);
  assert.match(stale.stderr, /Run `npm run protocol`/);
});

/** Each of the addon's classes, and the interfaces that describe it. */
const CLASSES = {
  Files: ['Files'],
  Job: ['Job'],
  Kept: ['Kept'],
  Model: ['NativeModel'],
  ModelRun: ['NativeRun'],
  Profile: ['Profile'],
  Session: ['Session', 'ModelSession'],
};
const declarations = ['native', 'model/native', 'jobs'].map((name) => textOf(`js/core/${name}.ts`)).join('');

function methodsOf(name) {
  const [body] = new RegExp(`^export interface ${name} .*?^}`, 'ms').exec(declarations);
  return Array.from(body.matchAll(/^ {2}(\w+)\(/gm), ([, method]) => method);
}

test('the addon exports exactly what is declared', () => {
  assert.deepEqual(Object.keys(addon).sort(), [...methodsOf('Addon'), ...Object.keys(CLASSES)].sort());
});

for (const [name, interfaces] of Object.entries(CLASSES)) {
  test(`the addon's ${name} has exactly the methods that are declared`, () => {
    const methods = Object.getOwnPropertyNames(addon[name].prototype).filter((key) => key !== 'constructor');
    assert.deepEqual(methods.sort(), interfaces.flatMap(methodsOf).sort());
  });
}
