// The main job of tfjs-node's users: face-api finds the faces in a photo.

const assert = require('node:assert/strict');
const { packageFile, SAMPLE_PHOTOS } = require('../../build/examples/files');

const FACE_MODELS = packageFile('@vladmandic/face-api/model');
const [PHOTO] = SAMPLE_PHOTOS;

/** A program that takes the models' folder and a photo, and prints the backend and the number of faces. */
const faceProgram = (library = '@vladmandic/face-api') => `
  const tf = require('@tensorflow/tfjs-node');
  const faceapi = require('${library}');
  (async () => {
    await faceapi.nets.ssdMobilenetv1.loadFromDisk(process.argv[2]);
    const image = tf.node.decodeImage(require('node:fs').readFileSync(process.argv[3]), 3);
    console.log(tf.getBackend(), (await faceapi.detectAllFaces(image)).length);
  })();`;

function assertFoundFaces({ stdout, stderr }) {
  assert.equal(stdout + stderr, 'tensorflow 3\n');
}

function assertFindsFaces(app, library) {
  app.write('faces.js', faceProgram(library));
  assertFoundFaces(app.run(process.execPath, ['faces.js', FACE_MODELS, PHOTO]));
}

module.exports = { assertFindsFaces, assertFoundFaces, FACE_MODELS, faceProgram, PHOTO };
