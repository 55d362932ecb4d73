// Lists the names that a built copy of Tenon offers. released.json is the output of this for the last release:
// node __test__/package/survey.js CHECKOUT > __test__/package/released.json

const { execFileSync } = require('node:child_process');
const fs = require('node:fs');
const { createRequire } = require('node:module');
const path = require('node:path');

const words = (names) => [...new Set(names)].sort().join(' ');
const matches = (text, pattern) => Array.from(text.matchAll(pattern), ([, found]) => found);
const namesIn = (object) => words(Object.getOwnPropertyNames(object));

/** The members of the public objects, each by the expression that reaches it. */
function membersOf(folder) {
  const load = (name) => require(path.join(folder, name));
  const [tf, onnx] = [load('dist/index'), load('onnx')];
  return {
    'tf.node': namesIn(tf.node),
    'tf.tenon': namesIn(tf.tenon),
    'tf.tenon.info()': namesIn(tf.tenon.info()),
    'tf.tenon.stats()': namesIn(tf.tenon.stats()),
    'tf.tenon.configure()': namesIn(tf.tenon.configure()),
    'TFSavedModel.prototype': namesIn(load('dist/saved_model').TFSavedModel.prototype),
    'onnx.tenon': namesIn(onnx.tenon),
    InferenceSession: namesIn(onnx.InferenceSession),
    'InferenceSession.prototype': namesIn(onnx.InferenceSession.prototype),
  };
}

function typesIn(declarations) {
  const declared = matches(declarations, /^export (?:interface|type) (\w+)/gm);
  const typeLists = matches(declarations, /^export type \{(.*?)\}/gm).join();
  const mixedLists = matches(declarations, /^export \{(.*?)\}/gm).join();
  return [...declared, ...matches(typeLists, /(\w+)/g), ...matches(mixedLists, /type (\w+)/g)];
}

/** What each script of dist/ exports, less what it passes on from TF.js. */
function modulesOf(folder) {
  const tfjs = createRequire(path.join(folder, 'package.json'))('@tensorflow/tfjs');
  const scripts = fs
    .readdirSync(path.join(folder, 'dist'), { recursive: true })
    .filter((file) => file.endsWith('.js'));
  const names = scripts.map((file) => `dist/${file.slice(0, -'.js'.length).replaceAll(path.sep, '/')}`);
  const [values, types] = [{}, {}];
  // The command's scripts start work as they load.
  for (const name of names.filter((each) => !each.startsWith('dist/cli/')).sort()) {
    const declarations = path.join(folder, `${name}.d.ts`);
    // A file without declarations is one of the bundler's chunks, whose names are the bundler's choice.
    values[name] = '';
    if (!fs.existsSync(declarations)) continue;
    const exported = require(path.join(folder, name));
    values[name] = words(Object.keys(exported).filter((key) => exported[key] !== tfjs[key]));
    types[name] = words(typesIn(fs.readFileSync(declarations, 'utf8')));
  }
  return { values, types };
}

/** The arguments with which an npm script starts its program. */
const programOf = (script) => /&& node ((?:build|dist)\/.*)$/.exec(script)?.[1].split(' ');

/** By npm script. One that takes a value ends in `=`. */
function flagsOf(folder, scripts) {
  const flags = {};
  for (const [name, script] of Object.entries(scripts).filter(([, each]) => programOf(each))) {
    const usage = execFileSync(process.execPath, [...programOf(script), '--help'], {
      cwd: folder,
      encoding: 'utf8',
    });
    const found = usage.matchAll(/[ [](?:(-\w), )?(--[a-z][a-z-]*)( [A-Z]+\b)?/g);
    const spellings = Array.from(found, ([, short, long, value]) =>
      [short, long].filter(Boolean).map((flag) => (value ? `${flag}=` : flag)),
    );
    flags[name] = words(['-h', '--help', ...spellings.flat()]);
  }
  return flags;
}

function survey(folder) {
  const { bin, scripts } = require(path.join(folder, 'package.json'));
  const read = (file) => fs.readFileSync(path.join(folder, file), 'utf8');
  return {
    bin,
    scripts: words(Object.keys(scripts)),
    flags: flagsOf(folder, scripts),
    variables: words(
      matches(read('dist/tenon-loader.js') + read('dist/tenon-engine.js'), /\b(TENON_[A-Z_]+)/g),
    ),
    errorCodes: words(matches(read('dist/errors.d.ts'), /'([A-Z_]+)'/g)),
    members: membersOf(folder),
    ...modulesOf(folder),
  };
}

if (require.main === module) console.log(JSON.stringify(survey(path.resolve(process.argv[2])), null, 2));

module.exports = { membersOf, programOf };
