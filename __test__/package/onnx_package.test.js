// onnxruntime-tenon as a user gets it: packed, and installed in another folder under onnxruntime-node's name.

const assert = require('node:assert/strict');
const fs = require('node:fs');
const path = require('node:path');
const { test } = require('node:test');
const reference = require('onnxruntime-node');
const { version } = require('../../package.json');
const { App, megabytesIn, packBoth } = require('../support/app');
const { model, node } = require('../support/onnx_models');
const { ROOT } = require('../support/run_node');

const negate = (options = {}) => `
  const session = await ort.InferenceSession.create('negate.onnx', ${JSON.stringify(options)});
  const { y } = await session.run({ x: new ort.Tensor('float32', [1, 2]) });`;

const USERS_TYPESCRIPT = `
import * as ort from 'onnxruntime-node';
export async function run(options: ort.InferenceSession.SessionOptions): Promise<ort.Tensor.DataType> {
  const session: ort.InferenceSession = await ort.InferenceSession.create('negate.onnx', options);
  const provider: ort.InferenceSession.CpuExecutionProviderOption = { name: 'cpu' };
  console.log(provider, ort.listSupportedBackends()[0].name, ort.env.versions.node);
  // @ts-expect-error: this fails only if the types are more than any.
  await session.run({ x: 1 });
  return (await session.run({ x: new ort.Tensor('float32', [1, 2]) })).y.data;
}`;

test('the tarball of onnxruntime-tenon', async (t) => {
  const tarballs = packBoth(t);
  const app = new App(t, { dependencies: { 'onnxruntime-node': tarballs['onnxruntime-tenon'] } }).install();
  app.write('negate.onnx', model([node('Neg', ['x'])]));
  /** What an ES module prints as JSON. It must print nothing else. */
  const printed = (source) =>
    JSON.parse(
      app.runFile(
        'program.mjs',
        `import { createRequire } from 'node:module';
         import * as ort from 'onnxruntime-node';
         const require = createRequire(import.meta.url);
         const print = (...values) => console.log(JSON.stringify(values));
         ${source}`,
      ),
    );

  await t.test('installs in under 15 MB, with no TF.js and no script', (t) => {
    assert.deepEqual(Object.keys(tarballs), ['onnxruntime-tenon', 'tfjs-tenon']);
    const megabytes = megabytesIn(app.path('node_modules'));
    t.diagnostic(`${megabytes.toFixed(1)} MB installed`);
    assert.ok(megabytes < 15, `${megabytes} MB`);
    const { '': _, ...packages } = require(app.path('package-lock.json')).packages;
    assert.deepEqual(Object.keys(packages), [
      'node_modules/onnxruntime-common',
      'node_modules/onnxruntime-node',
    ]);
    assert(Object.values(packages).every(({ hasInstallScript }) => !hasInstallScript));
  });

  await t.test('has the licences of the crates in its binary, and of no others', () => {
    const notices = fs.readFileSync(app.path('node_modules/onnxruntime-node/THIRD_PARTY_NOTICES'), 'utf8');
    for (const crate of ['napi', 'rusty_av1d', 'zune-core'])
      assert.match(notices, RegExp(`^${crate} \\d`, 'm'));
    assert.doesNotMatch(notices, /^(jpeg-encoder|napi-build|syn) \d/m);
  });

  await t.test("has onnxruntime-node's version and exports, through require and import", () => {
    const [required, imported, ...versions] = printed(`
      const versions = [ort.env.versions.node, require('onnxruntime-node/package.json').version, ort.tenon.info().version];
      print(Object.keys(require('onnxruntime-node')), Object.keys(ort), ...versions);`);
    for (const names of [required, imported]) {
      assert.deepEqual(
        Object.keys(reference).filter((name) => !names.includes(name)),
        [],
      );
    }
    assert.deepEqual(versions, [reference.env.versions.node, reference.env.versions.node, version]);
  });

  await t.test("takes onnxruntime's options, and any providers that include the CPU", () => {
    const options = {
      executionProviders: ['cuda', { name: 'cpu', useArena: false }],
      graphOptimizationLevel: 'all',
      logSeverityLevel: 3,
      executionMode: 'parallel',
      interOpNumThreads: 2,
      intraOpNumThreads: 1,
      enableCpuMemArena: false,
      enableMemPattern: false,
    };
    const results = printed(`${negate(options)}
      const refusal = await ort.InferenceSession.create('negate.onnx', { executionProviders: ['cuda'] }).catch((error) => error);
      print([...y.data], session instanceof ort.InferenceSession, refusal.code, /cuda.*cpu/.test(refusal.message));`);
    assert.deepEqual(results, [[-1, -2], true, 'ERR_TENON_UNSUPPORTED', true]);
  });

  await t.test("has onnxruntime-common's tensors, with their data as an own property", () => {
    const results = printed(`${negate()}
      const common = require('onnxruntime-common');
      const [own, foreign] = [ort, common].map(({ Tensor }) => new Tensor('int32', [7]));
      class Labelled extends ort.Tensor {}
      print([y, own].map((tensor) => ({ ...tensor }).data[0]), y instanceof common.Tensor, foreign instanceof ort.Tensor,
        new Labelled('int32', [7]) instanceof Labelled);`);
    assert.deepEqual(results, [[-1, 7], true, true, true]);
  });

  await t.test('is a backend of onnxruntime-common, and runs backends that others register', () => {
    const results = printed(`
      const common = require('onnxruntime-common');
      const viaCommon = await (async (ort) => { ${negate()} await session.release(); return [...y.data]; })(common);
      const handler = { inputNames: ['x'], outputNames: ['y'], run: async ({ x }) => ({ y: x }) };
      ort.registerBackend('mirror', { async init() {}, createInferenceSessionHandler: async () => handler }, 1);
      ${negate({ executionProviders: ['mirror', 'cpu'] })}
      print(viaCommon, [...y.data]);`);
    assert.deepEqual(results, [
      [-1, -2],
      [1, 2],
    ]);
  });

  await t.test("has types that check a user's file", () => {
    app.write('user.ts', USERS_TYPESCRIPT);
    const tsc = path.join(ROOT, 'node_modules', 'typescript', 'bin', 'tsc');
    app.run(process.execPath, [tsc, '--noEmit', '--strict', '--module', 'node16', 'user.ts']);
  });

  await t.test('shares one engine with tfjs-tenon, whichever loads first', () => {
    const entries = ['onnxruntime-node', ROOT];
    for (const order of [entries, entries.toReversed()]) {
      const program = `
        ${JSON.stringify(order)}.forEach((name) => require(name));
        const [ort, tf] = ${JSON.stringify(entries)}.map((name) => require(name));
        (async () => { ${negate()}
          console.log(String(await tf.tensor(y.data).mul(3).data()), ort.tenon.stats().handles === tf.tenon.stats().handles);
        })();`;
      assert.equal(app.runFile('both.js', program), '-3,-6 true\n');
    }
  });

  await t.test("names the platforms' packages when it is staged without a binary", async (t) => {
    const { stageOnnxPackage } = await import('../../scripts/pack.mjs');
    const stage = new App(t);
    stageOnnxPackage(stage.folder);
    const { optionalDependencies } = require(stage.path('package.json'));
    assert.equal(optionalDependencies['tfjs-tenon-linux-x64-gnu'], version);
    assert.equal(Object.keys(optionalDependencies).length, fs.readdirSync(path.join(ROOT, 'npm')).length - 1);
    assert(megabytesIn(stage.folder) < 1);
  });
});
