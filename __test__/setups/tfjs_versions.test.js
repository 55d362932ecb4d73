// Applications whose TF.js is not the one newest copy.

const assert = require('node:assert/strict');
const { test } = require('node:test');
const { ALIAS, App, pack } = require('../support/app');
const { assertFindsFaces, FACE_MODELS } = require('./faces');
const { prepareJob } = require('./job');
const { pinned } = require('./pinned');

const OLDEST = '4.0.0';

test('TF.js', async (t) => {
  const job = await prepareJob(t);
  const tenon = { [ALIAS]: pack(t) };

  await t.test(`pinned to ${OLDEST} is the one that Tenon uses`, (t) => {
    const app = new App(t, { dependencies: { ...tenon, '@tensorflow/tfjs': OLDEST } }).install();
    job.check(app.runFile('job.js', job.program()));
    const { status, stdout } = app.doctor();
    assert.equal(status, 0, stdout);
    assert.deepEqual(stdout.match(/(?<=^TF\.js +)[\d.]+/gm), [OLDEST]);
  });

  await t.test('in two copies shares the backend, and the doctor lists both', (t) => {
    const dependencies = {
      ...tenon,
      '@tensorflow/tfjs': '4.22.0',
      'other-tfjs': 'npm:@tensorflow/tfjs@4.11.0',
    };
    const app = new App(t, { dependencies }).install();
    const imports = [`const tf = require('${ALIAS}');`, "const other = require('other-tfjs');"];
    // The other copy computes, on tensors and with a model that come from Tenon's.
    const mixed =
      'Object.assign(globalThis, { mixed: { ...other, node: tf.node, loadLayersModel: tf.loadLayersModel } });';
    for (const order of [imports, imports.toReversed()]) {
      app.write('job.js', `${order.join('')} ${mixed} { ${job.program('const tf = mixed;')} }`);
      job.check(app.run(process.execPath, ['job.js']).stdout);
    }
    const { status, stdout } = app.doctor();
    assert.equal(status, 0, stdout);
    assert.match(stdout, /^TF\.js +4\.11\.0, from other-tfjs > /m);
    assert.match(stdout, /^Warning +2 copies of TF\.js/m);
  });

  await t.test('1.7, from face-api.js 0.22, gives one message, whose remedy works', (t) => {
    const app = new App(t, { dependencies: { ...tenon, ...pinned('face-api.js') } }).install();
    const imports = [`const tf = require('${ALIAS}');`, "const faceapi = require('face-api.js');"];
    const messages = [imports, imports.toReversed()].map((order) => {
      const program = `(async () => {
        ${order.join('')}
        await faceapi.nets.ssdMobilenetv1.loadFromDisk(${JSON.stringify(FACE_MODELS)});
        await faceapi.detectAllFaces(tf.zeros([64, 64, 3]));
      })();`;
      app.write('clash.js', program);
      const { stderr } = app.attempt(process.execPath, ['clash.js']);
      assert.match(stderr, /code: 'ERR_TENON_UNSUPPORTED'/);
      return stderr.match(/^\w*Error: .*/gm).join('\n');
    });
    assert.match(messages[0], /^Error: An old TF\.js .*face-api\.js 0\.22.*$/);
    assert.equal(messages[1], messages[0]);
    const { status, stdout } = app.doctor();
    assert.equal(status, 1);
    assert.match(stdout, /^Problem +TF\.js 1\.7\.0 .*Replace face-api\.js/m);

    const [, replacement] = /"face-api\.js": "(.+?)"/.exec(messages[0]);
    app.write('package.json', JSON.stringify({ dependencies: { ...tenon, 'face-api.js': replacement } }));
    assertFindsFaces(app.install(), 'face-api.js');
  });
});
