// Requests that overlap, as in a server, must get the answers that they get alone.

const assert = require('node:assert/strict');
const fs = require('node:fs');
const { test } = require('node:test');
const { setImmediate: turn } = require('node:timers/promises');
const tf = require('../..');
const models = require('../../build/examples/models');
const { engineTest, settlesWithoutTheEventLoop, stored } = require('../support/engine_checks');

// nsfwjs greets on stdout.
console.info = () => {};

const READS = {
  data: (image) => image.data(),
  array: (image) => image.array(),
  encodeJpeg: (image) => tf.node.encodeJpeg(image),
  encodePng: (image) => tf.node.encodePng(image),
};

for (const [name, read] of Object.entries(READS)) {
  engineTest(`${name}() lets the event loop turn only with asyncReads, and gives the same`, async () => {
    const results = [];
    for (const asyncReads of [false, true]) {
      tf.tenon.configure({ asyncReads });
      const reading = read(stored(9, [64, 64, 3]).square());
      assert.equal(await settlesWithoutTheEventLoop(reading), !asyncReads);
      results.push(await reading);
    }
    assert.deepEqual(results[0], results[1]);
  });
}

engineTest('decodeImageAsync is off the event loop without asyncReads too', async () => {
  tf.tenon.configure({ asyncReads: false });
  const decoding = tf.node.decodeImageAsync(await tf.node.encodePng(stored(9, [8, 8, 3])));
  assert(!(await settlesWithoutTheEventLoop(decoding)));
  assert.deepEqual((await decoding).shape, [8, 8, 3]);
});

const PHOTOS = models.SAMPLE_PHOTOS.slice(0, 3).map((file) => fs.readFileSync(file));
const REQUESTS = 20;

const LIBRARIES = {
  async Human() {
    const human = await models.loadHuman('face');
    const off = { enabled: false };
    const config = { face: { detector: { maxDetected: 5 }, iris: off, emotion: off, description: off } };
    return async (image) => (await human.detect(image, config)).face.map(({ box, score }) => [...box, score]);
  },
  async 'face-api'() {
    const faceapi = await models.loadFaceApi(['tinyFaceDetector', 'faceLandmark68Net']);
    return async (image) => {
      const faces = await faceapi
        .detectAllFaces(image, new faceapi.TinyFaceDetectorOptions())
        .withFaceLandmarks();
      return faces.map(({ landmarks }) => landmarks.positions);
    };
  },
  async nsfwjs() {
    const model = await models.loadNsfw();
    return (image) => model.classify(image);
  },
};

for (const [name, load] of Object.entries(LIBRARIES)) {
  test(`${name} gives ${REQUESTS} overlapping requests the answers that each gets alone`, async () => {
    const use = await load();
    const handle = async (bytes) => {
      const image = tf.node.decodeImage(bytes, 3);
      return use(image).finally(() => image.dispose());
    };
    const alone = [];
    for (const photo of PHOTOS) alone.push(await handle(photo));
    assert(alone.every((answer) => answer.length > 0));
    assert.equal(new Set(alone.map((answer) => JSON.stringify(answer))).size, PHOTOS.length);

    const order = Array.from({ length: REQUESTS }, (_, request) => request % PHOTOS.length);
    const together = await Promise.all(order.map((photo) => turn().then(() => handle(PHOTOS[photo]))));
    assert.deepEqual(
      together,
      order.map((photo) => alone[photo]),
    );
  });
}
