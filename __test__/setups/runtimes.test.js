// One installed application, under each runtime, module system and native neighbour.

const assert = require('node:assert/strict');
const fs = require('node:fs');
const { test } = require('node:test');
const { packageFile } = require('../../build/examples/files');
const { ALIAS, App, pack } = require('../support/app');
const { toolPath } = require('../support/tool_path');
const { prepareJob } = require('./job');
const { pinned } = require('./pinned');

const TYPESCRIPT = `
  import * as tf from '${ALIAS}';
  const image: tf.Tensor3D = tf.ones([2, 3, 3], 'int32');
  tf.node.encodePng(image).then((png: Uint8Array) => console.log(tf.getBackend(), tf.node.decodeImage(png).shape.join()));`;

/** Jest runs this in a realm whose typed arrays and errors are not Node's. */
function jestSuite(tf, job) {
  test('typed arrays of both realms go in, and those of this realm come out', async () => {
    expect(Buffer.alloc(1) instanceof Object).toBe(false);
    const x = tf.tensor(new Float32Array(10_000).fill(3));
    expect(x.square().dataSync()).toStrictEqual(new Float32Array(10_000).fill(9));
    expect(await x.cast('int32').data()).toStrictEqual(new Int32Array(10_000).fill(3));
    const png = await tf.node.encodePng(tf.ones([2, 3, 3], 'int32'));
    for (const bytes of [png, Buffer.from(png), Uint8Array.from(png)]) {
      expect(tf.node.decodeImage(bytes).shape).toEqual([2, 3, 3]);
    }
    const coded = expect.objectContaining({ code: 'ERR_TENON_IMAGE_CORRUPT' });
    expect(() => tf.node.decodeImage(png.subarray(0, 40))).toThrow(coded);
  });
  test('the job', async () => {
    require('node:fs').writeFileSync(`${__filename}.json`, JSON.stringify(await job(tf)));
  });
}

/** Both libraries bring codecs of their own, whose symbols must not meet Tenon's. */
async function exchangeImages(tf, sharp, canvas) {
  const sheet = canvas.createCanvas(16, 16);
  Object.assign(sheet.getContext('2d'), { fillStyle: 'rgb(10, 200, 30)' }).fillRect(0, 0, 16, 16);
  const drawn = tf.node.decodeImage(await sheet.encode('png'), 3);
  const resized = await sharp(await tf.node.encodePng(drawn))
    .resize(8)
    .webp({ lossless: true })
    .toBuffer();
  const image = tf.node.decodeImage(resized, 3);
  const { width } = await canvas.loadImage(Buffer.from(await tf.node.encodeJpeg(image)));
  console.log(width, image.cast('float32').mean([0, 1]).dataSync().join());
}

test('an application', async (t) => {
  const job = await prepareJob(t);
  const dependencies = { [ALIAS]: pack(t), ...pinned('bun', 'jest', 'sharp', '@napi-rs/canvas') };
  const app = new App(t, { dependencies }).install();
  // Bun's install script links its binary into place.
  app.run('npm', ['rebuild', 'bun']);
  app.write('job.cjs', job.program());
  app.write('job.mjs', job.program(`import * as tf from '${ALIAS}';`));

  const runtimes = [
    ...[20, 22, 24, 26].map((major) => [`Node ${major}`, toolPath(`node-${major}`, 'node')]),
    ['Bun 1', app.path('node_modules/.bin/bun')],
  ];
  for (const [name, runtime] of runtimes) {
    await t.test(`runs on ${name}, as CommonJS and as ESM`, () => {
      const { stdout } = app.run(runtime, [app.path('node_modules/.bin/tfjs-tenon'), 'doctor']);
      assert.match(stdout, new RegExp(`^Platform .*, ${name}\\.`, 'm'));
      for (const file of ['job.cjs', 'job.mjs']) job.check(app.run(runtime, [file]).stdout);
    });
  }

  await t.test('compiles from TypeScript to both module systems', () => {
    for (const file of ['typed.cts', 'typed.mts']) app.write(file, TYPESCRIPT);
    const flags = ['--strict', '--skipLibCheck', '--module', 'node16'];
    app.run(process.execPath, [packageFile('typescript/bin/tsc'), ...flags, 'typed.cts', 'typed.mts']);
    for (const file of ['typed.cjs', 'typed.mjs']) {
      assert.equal(app.run(process.execPath, [file]).stdout, 'tensorflow 2,3,3\n');
    }
  });

  await t.test('runs under Jest, with two test files in one process', () => {
    const files = ['first.test.js', 'second.test.js'];
    for (const file of files) app.write(file, `(${jestSuite})(require('${ALIAS}'), ${job.source});`);
    const { stderr } = app.run('npx', ['--no', '--', 'jest', '--runInBand', '--no-cache', '--transform={}']);
    assert.match(stderr, /4 passed, 4 total/);
    for (const file of files) job.check(fs.readFileSync(app.path(`${file}.json`), 'utf8'));
  });

  const imports = [ALIAS, 'sharp', '@napi-rs/canvas'].map((name) => `require('${name}')`);
  for (const [when, order] of Object.entries({ after: imports, before: imports.toReversed() })) {
    await t.test(`works with sharp and @napi-rs/canvas loaded ${when} it`, () => {
      const program = `${order.join(';')}; (${exchangeImages})(${imports});`;
      assert.equal(app.runFile('neighbours.js', program), '8 10,200,30\n');
    });
  }
});
