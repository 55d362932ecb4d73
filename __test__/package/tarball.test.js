// The package as a user gets it: packed, and installed in another folder under tfjs-node's name.

const assert = require('node:assert/strict');
const fs = require('node:fs');
const path = require('node:path');
const { test } = require('node:test');
const { addonFileName, platformName } = require('../../dist/platform');
const { ALIAS, App, megabytesIn, pack } = require('../support/app');
const { deadLinksIn } = require('../support/doc_snippets');
const { ROOT } = require('../support/run_node');

const USERS_TYPESCRIPT = `
import * as tf from '@tensorflow/tfjs-node';
export async function run(bytes: Uint8Array): Promise<number> {
  const image: tf.Tensor3D | tf.Tensor4D = tf.node.decodeImage(bytes, 3);
  const upright: tf.Tensor = await tf.node.decodeImageAsync(bytes, { autoOrient: true });
  const handler = tf.io.fileSystem('model');
  const model: tf.LayersModel = await tf.loadLayersModel(handler);
  await model.fit(image, upright, { callbacks: tf.node.tensorBoard('logs') });
  tf.node.summaryFileWriter('logs').scalar(tf.version['tfjs-node'], 1, 1);
  // @ts-expect-error: this fails only if the types are more than any.
  tf.tenon.configure({ threads: 'two' });
  return tf.tenon.stats().liveBytes;
}`;

test('the tarball', async (t) => {
  const tarball = pack(t);
  const app = new App(t).install(`${ALIAS}@${tarball}`, `tfjs-tenon@${tarball}`);
  const installed = app.path('node_modules', ALIAS);

  await t.test('is under 15 MB, and has no install script', (t) => {
    const megabytes = megabytesIn(installed);
    t.diagnostic(`${megabytes.toFixed(1)} MB installed`);
    assert.ok(megabytes < 15, `${megabytes} MB`);
    const { packages } = require(app.path('package-lock.json'));
    assert.equal(packages[`node_modules/${ALIAS}`].hasInstallScript, undefined);
  });

  await t.test("has tfjs-node's deep imports", () => {
    const program = `
      const deep = (name) => require('@tensorflow/tfjs-node/dist/' + name);
      const found = [deep('index.js').tensor, deep('io/file_system').fileSystem, deep('image.js').decodeJpeg, deep('saved_model.js').loadSavedModel];
      console.log(...found.map((value) => typeof value));`;
    assert.equal(app.runFile('deep.js', program), 'function function function function\n');
  });

  await t.test('has named ESM exports, and prints nothing of its own', () => {
    const program = `
      import { getBackend, io, layers, node, ones, tenon, version } from '@tensorflow/tfjs-node';
      const image = node.decodeImage(await node.encodePng(ones([90, 90, 3])));
      const [sum] = await image.sum().data();
      console.log(getBackend(), sum, typeof io.fileSystem, typeof layers.dense, typeof tenon.flush, 'tfjs-node' in version);`;
    assert.equal(app.runFile('named.mjs', program), 'tensorflow 24300 function function function true\n');
  });

  await t.test('works beside a second copy of itself, on one engine', () => {
    const program = `
      const first = require('@tensorflow/tfjs-node');
      const pending = first.ones([90, 90, 3]).mul(2);
      const second = require('tfjs-tenon');
      (async () => {
        const image = await second.node.decodeImageAsync(await second.node.encodePng(pending));
        const again = second.node.decodeImage(await first.node.encodePng(image));
        const [sum] = await first.add(again, pending).sum().data();
        console.log(first.tenon !== second.tenon, sum, first.tenon.stats().handles === second.tenon.stats().handles);
      })();`;
    assert.equal(app.runFile('twice.js', program), 'true 97200 true\n');
  });

  await t.test("has types that check a user's file", () => {
    app.write('user.ts', USERS_TYPESCRIPT);
    const tsc = path.join(ROOT, 'node_modules', 'typescript', 'bin', 'tsc');
    // TF.js's own declarations need `skipLibCheck`.
    app.run(process.execPath, [
      tsc,
      '--noEmit',
      '--strict',
      '--skipLibCheck',
      '--module',
      'node16',
      'user.ts',
    ]);
  });

  await t.test('passes the doctor, which names what it found', () => {
    const { status, stdout, stderr } = app.doctor();
    assert.deepEqual([status, stderr], [0, ''], stdout);
    const { simd, threads } = require('../..').tenon.info();
    const facts = [
      `Platform +${platformName()},`,
      `SIMD +${simd} `,
      `Threads +${threads}$`,
      'Self-test +passed',
    ];
    for (const fact of facts) assert.match(stdout, new RegExp(`^${fact}`, 'm'));
    assert.equal(stdout.match(/^TF\.js +4\./gm).length, 1);
  });

  await t.test('tells its version, and its health as JSON', () => {
    const { version } = require('../../package.json');
    const command = (...args) =>
      app.run(process.execPath, [path.join(installed, 'dist/cli/main.js'), ...args]).stdout;
    assert.equal(command('--version'), `${version}\n`);
    const { ok, selfTest, problems, platform, tfjs } = JSON.parse(command('doctor', '--json'));
    assert.deepEqual(
      [ok, selfTest, problems, platform, tfjs.length],
      [true, 'passed', [], platformName(), 1],
    );
  });

  await t.test('says what to install for a scan', () => {
    const { status, stderr } = app.attempt('npx', ['--no', 'tfjs-tenon', 'scan', '.']);
    assert.equal(status, 2);
    assert.match(stderr, /npm install @vladmandic\/face-api nsfwjs/);
  });

  await t.test('has every page and heading that its pages link to', () => {
    const pages = fs.readdirSync(installed, { recursive: true }).filter((name) => name.endsWith('.md'));
    assert.ok(pages.includes('README.md'));
    assert.deepEqual(
      pages.flatMap((page) => deadLinksIn(path.join(installed, page))),
      [],
    );
  });

  await t.test('has a doctor who misses a dependency', (t) => {
    const folder = app.path('node_modules', 'onnxruntime-common');
    fs.renameSync(folder, `${folder}-away`);
    t.after(() => fs.renameSync(`${folder}-away`, folder));
    const { status, stdout } = app.doctor();
    assert.equal(status, 1);
    assert.match(stdout, /^Problem +Tenon needs onnxruntime-common/m);
  });

  const binary = fs.readFileSync(path.join(installed, addonFileName()));
  await t.test('has a doctor who outlives a binary that kills its process', () => {
    // Its headers and its length are right, and much of its code is gone.
    app.write(
      'hollow.node',
      Buffer.from(binary).fill(0xff, binary.length >> 2, binary.length - (binary.length >> 3)),
    );
    const env = { TENON_BINARY: app.path('hollow.node') };
    const { status, stdout } = app.attempt('npx', ['--no', 'tfjs-tenon', 'doctor', '--json'], { env });
    const { ok, selfTest, problems } = JSON.parse(stdout);
    assert.deepEqual([status, ok, selfTest], [1, false, 'failed']);
    assert.match(problems[0], /hollow\.node.*If it is damaged, install again/);
  });

  for (const [damage, contents, remedy] of [
    ['missing', undefined, /install again here.*git URL/],
    ['not a library', 'some text', /If it is damaged, install again/],
    ['cut short', binary.subarray(0, binary.length / 2), /If it is damaged, install again/],
  ]) {
    await t.test(
      `with a binary that is ${damage}, throws an error that names the platform and the remedy`,
      () => {
        for (const name of [ALIAS, 'tfjs-tenon']) {
          const file = app.path('node_modules', name, addonFileName());
          fs.rmSync(file, { force: true });
          if (contents) fs.writeFileSync(file, contents);
        }
        const program = `try { require('${ALIAS}'); } catch (error) { console.log(error.code, error.message); }`;
        const caught = app.runFile('catch.js', program);
        assert.match(caught, new RegExp(`^ERR_TENON_UNSUPPORTED .*(for|on) ${platformName()}`));
        assert.match(caught, remedy);
        const { status, stdout } = app.doctor();
        assert.equal(status, 1);
        assert.match(stdout, remedy);
      },
    );
  }
});
