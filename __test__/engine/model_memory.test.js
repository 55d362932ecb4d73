// What the queue does with real models: fusion, memory, and overlapping calls.

const assert = require('node:assert/strict');
const fs = require('node:fs');
const { test } = require('node:test');
const { setImmediate: turn } = require('node:timers/promises');
const sharp = require('sharp');
const tf = require('../..');
const models = require('../../build/examples/models');
const { watchFusion } = require('../support/engine_checks');
const { runNode, runProgram } = require('../support/run_node');
const { tempFolder } = require('../support/temp_folder');

// nsfwjs greets on stdout.
console.info = () => {};
tf.tenon.configure({ defer: true, asyncReads: true });

const [PHOTO] = models.SAMPLE_PHOTOS;
const smallPhoto = (width) => sharp(PHOTO).resize(width).jpeg().toBuffer();

test('fusion fires on the real models', async (t) => {
  const image = tf.node.decodeImage(fs.readFileSync(PHOTO));
  const faceapi = await models.loadFaceApi(['ssdMobilenetv1', 'tinyFaceDetector', 'faceRecognitionNet']);
  const classify = async (name) => {
    const model = await models.loadNsfw(name);
    return () => model.classify(image);
  };
  // The least numbers follow from the layers. MobileNetV2 has 52 convolutions, each with a batch norm.
  const cases = [
    ['MobileNetV2', await classify('MobileNetV2'), { epilogueOps: 104, foldedPads: 4, sampledOps: 2 }],
    ['MobileNetV2Mid', await classify('MobileNetV2Mid'), { epilogueOps: 52, sampledOps: 2 }],
    ['SSD', () => faceapi.detectAllFaces(image), { epilogueOps: 70, sampledOps: 1 }],
    ['tiny detector', () => faceapi.tinyFaceDetector(image, {}), { epilogueOps: 28, sampledOps: 1 }],
    ['recognition', () => faceapi.computeFaceDescriptor(image), { epilogueOps: 87 }],
  ];
  for (const [name, run, least] of cases) {
    const fused = watchFusion();
    await run();
    const counts = fused();
    t.diagnostic(`${name}: ${JSON.stringify(counts)}`);
    for (const kind of Object.keys(least))
      assert(counts[kind] >= least[kind], `${name}: ${counts[kind]} ${kind}`);
  }
  image.dispose();
});

test('a photo never becomes full-size floats', async (t) => {
  const [width, height] = [6000, 4000];
  const file = `${tempFolder(t)}/large.jpg`;
  await sharp(PHOTO).resize(width, height).toFile(file);
  const program = async (tf, file) => {
    console.info = () => {};
    tf.tenon.configure({ defer: true });
    const models = require('./build/examples/models');
    const [nsfw, faceapi] = [
      await models.loadNsfw(),
      await models.loadFaceApi(['ssdMobilenetv1', 'tinyFaceDetector']),
    ];
    const loaded = tf.tenon.stats().liveBytes;
    const image = tf.node.decodeImage(require('node:fs').readFileSync(file));
    await nsfw.classify(image);
    await faceapi.detectAllFaces(image);
    await faceapi.tinyFaceDetector(image, {});
    console.log(String(tf.tenon.stats().peakBytes - loaded));
  };
  const { stdout, stderr } = runProgram(program, file);
  const bytesPerSample = Number(stdout) / (width * height * 3);
  assert(bytesPerSample >= 1 && bytesPerSample < 2, `${bytesPerSample} bytes a sample ${stderr}`);
});

test('after 1,000 photos, liveBytes and handles are back where they began', async () => {
  const faceapi = await models.loadFaceApi(['tinyFaceDetector']);
  const photos = await Promise.all([64, 90, 121].map(smallPhoto));
  const scan = async (count) => {
    for (let index = 0; index < count; index++) {
      const bytes = photos[index % photos.length];
      const image = index % 2 ? tf.node.decodeImage(bytes) : await tf.node.decodeImageAsync(bytes);
      await faceapi.tinyFaceDetector(image, { inputSize: 64 });
      image.dispose();
    }
    tf.tenon.flush();
    const { liveBytes, handles } = tf.tenon.stats();
    return { liveBytes, handles, tensors: tf.memory().numTensors };
  };
  // The first run packs the weights.
  const before = await scan(1);
  assert.deepEqual(await scan(1000), before);
});

test('overlapping handlers that await inside startScope() and endScope() all succeed', async () => {
  const model = await models.loadNsfw();
  const photos = await Promise.all([300, 320, 340, 360].map(smallPhoto));
  const handle = async (bytes, index) => {
    tf.engine().startScope();
    try {
      const image = tf.node.decodeImage(bytes);
      // Later handlers take longer, so an earlier one would end their scope while they still need the image.
      for (let round = 0; round < index; round++) await model.classify(image);
      return await model.classify(image);
    } finally {
      tf.engine().endScope();
    }
  };
  const expected = [];
  for (const bytes of photos) expected.push(await handle(bytes, 0));
  const { numTensors } = tf.memory();
  // As in a server, each request arrives in a callback of its own, whether or not the others have ended.
  const answers = await Promise.all(photos.map((bytes, index) => turn().then(() => handle(bytes, index))));
  assert.deepEqual(answers, expected);
  assert.equal(tf.memory().numTensors, numTensors);
});

test('InceptionV3 runs 100 times under the sampling profiler, and prints nothing', (t) => {
  const folder = tempFolder(t);
  const program = async (tf, url) => {
    const model = await tf.loadLayersModel(url);
    const input = tf.randomUniform([1, 299, 299, 3]);
    for (let run = 0; run < 100; run++) {
      const scores = model.predict(input);
      if (!(await scores.data()).every(Number.isFinite)) process.exitCode = 1;
      scores.dispose();
    }
  };
  const source = `(${program})(require('.'), ${JSON.stringify(models.nsfwModelUrl('InceptionV3'))})`;
  const { status, stdout, stderr } = runNode(['--cpu-prof', '--cpu-prof-dir', folder, '-e', source]);
  assert.deepEqual({ status, stdout, stderr }, { status: 0, stdout: '', stderr: '' });
  assert.equal(fs.readdirSync(folder).length, 1);
});
