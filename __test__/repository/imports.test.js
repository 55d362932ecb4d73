// Which TypeScript may import which. An import of types, or one that waits for its first use, counts like any other.

const assert = require('node:assert/strict');
const { posix } = require('node:path');
const { test } = require('node:test');
const { filesIn, textOf } = require('../support/sources');

const sources = ['js', 'examples', 'bench'].flatMap((folder) => filesIn(folder, /\.ts$/));
const codeOf = (file) => textOf(file).replace(/^\s*(\/\/|\/?\*).*$/gm, '');

/** Packages by their specifiers, and files by their paths. */
function importsOf(file) {
  const found = codeOf(file).matchAll(/(?:\bfrom |^import |\b(?:import|require)\(\s*)'([^']+)'/gm);
  return Array.from(found, ([, specifier]) => {
    if (!specifier.startsWith('.')) return specifier;
    const target = posix.join(posix.dirname(file), specifier).replace(/\.js$/, '');
    return [`${target}.ts`, `${target}/index.ts`].find((each) => sources.includes(each)) ?? target;
  });
}

const imports = new Map(sources.map((file) => [file, importsOf(file)]));

const BUILT_IN = /^node:/;
const TFJS = /^@tensorflow\/tfjs$/;
const SOAK_LIBRARIES = /^(@vladmandic\/face-api|nsfwjs|sharp|tesseract\.js|@datadog\/pprof)$/;
const PUBLIC_API = /^(@tensorflow\/tfjs-node|tfjs-tenon(\/onnx)?)$/;
const DEV_PACKAGES = Object.keys(require('../../scripts/dev/package.json').devDependencies).filter(
  (name) => !PUBLIC_API.test(name),
);
const DEV_PACKAGE = new RegExp(`^(${DEV_PACKAGES.join('|')})(/|$)`);

const ALLOWED = {
  'js/core': [/^js\/core\//, /^package\.json$/],
  'js/onnx': [/^js\/(core|onnx)\//, /^onnxruntime-common$/],
  'js/tfjs': [/^js\/(core|tfjs)\//, TFJS],
  'js/cli': [/^js\/(core|cli)\//, /^js\/(tfjs|onnx)\/index\.ts$/, TFJS, SOAK_LIBRARIES],
  examples: [/^examples\//, PUBLIC_API, TFJS, DEV_PACKAGE],
  bench: [/^(bench|examples)\//, /^tfjs-tenon(\/|$)/, /^onnxruntime-common$/, TFJS, DEV_PACKAGE],
};

test('each source is in a folder that has a rule', () => {
  const isRuled = (file) => Object.keys(ALLOWED).some((folder) => file.startsWith(`${folder}/`));
  assert.deepEqual(
    sources.filter((file) => !isRuled(file)),
    [],
  );
});

for (const [folder, allowed] of Object.entries(ALLOWED)) {
  test(`${folder} imports only what it may`, () => {
    const isAllowed = (target) => [BUILT_IN, ...allowed].some((pattern) => pattern.test(target));
    const edges = filesIn(folder, /\.ts$/).flatMap((file) => imports.get(file).map((to) => [file, to]));
    assert.notEqual(edges.length, 0);
    assert.deepEqual(
      edges.filter(([, target]) => !isAllowed(target)),
      [],
    );
  });
}

test('no file imports itself, by however long a way', () => {
  const cleared = new Set();
  function visit(file, way) {
    if (cleared.has(file)) return;
    assert(!way.includes(file), [...way.slice(way.indexOf(file)), file].join(' > '));
    for (const target of imports.get(file) ?? []) visit(target, [...way, file]);
    cleared.add(file);
  }
  for (const file of sources) visit(file, []);
});

test('no two types have one name', () => {
  const homes = new Map();
  for (const file of sources) {
    const declared = codeOf(file).matchAll(
      /^(?:export )?(?:abstract )?(?:class|enum|interface|type) (\w+)/gm,
    );
    for (const [, name] of declared) homes.set(name, [...(homes.get(name) ?? []), file]);
  }
  assert.deepEqual(homes.get('TenonBackend'), ['js/tfjs/backend.ts']);
  assert.deepEqual(
    [...homes].filter(([, files]) => files.length > 1),
    [],
  );
});
