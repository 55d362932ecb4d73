// Prints, as JSON, what real models answer on one engine: `node model_answers.js ENGINE PNG PNG_WITH_A_HAND`.
// Each engine needs a process of its own, because the libraries keep their models in globals.

const fs = require('node:fs');
const { startEngine } = require('../../build/bench/engine');

const point = ({ x, y }) => [x, y];

async function nsfwAnswers(models, image) {
  const answers = {};
  for (const name of models.NSFW_MODELS) {
    const classes = await (await models.loadNsfw(name)).classify(image);
    answers[`nsfwjs ${name}`] = Object.fromEntries(classes.map((item) => [item.className, item.probability]));
  }
  return answers;
}

async function faceApiAnswers(models, image) {
  const faceapi = await models.loadFaceApi();
  const located = ({ detection: { score, relativeBox: box }, landmarks }) => ({
    score,
    box: [box.x, box.y, box.width, box.height],
    landmarks: landmarks.relativePositions.map(point),
  });
  const full = await faceapi
    .detectAllFaces(image, new faceapi.SsdMobilenetv1Options())
    .withFaceLandmarks()
    .withFaceExpressions()
    .withAgeAndGender()
    .withFaceDescriptors();
  const tiny = await faceapi
    .detectAllFaces(image, new faceapi.TinyFaceDetectorOptions())
    .withFaceLandmarks(true);
  return {
    'face-api SSD and landmarks': full.map(located),
    'face-api tiny detector and tiny landmarks': tiny.map(located),
    'face-api expressions': full.map((face) => face.expressions),
    'face-api age and gender': full.map((face) => [face.age, face.gender, face.genderProbability]),
    'face-api descriptors': full.map((face) => Array.from(face.descriptor)),
  };
}

/** Human rounds its other fields to whole pixels. */
const HUMAN_FIELDS = {
  face: ({ score, boxRaw, meshRaw, embedding, emotion, age }) => ({
    score,
    boxRaw,
    meshRaw,
    embedding,
    emotion,
    age,
  }),
  body: ({ score, boxRaw, keypoints }) => ({
    score,
    boxRaw,
    keypoints: keypoints.map(({ part, score, positionRaw }) => [part, score, positionRaw]),
  }),
  hand: ({ score, boxRaw, label, keypoints }) => ({ score, boxRaw, label, keypoints }),
  object: ({ score, boxRaw, label }) => ({ score, boxRaw, label }),
};

async function humanAnswers(models, image, imageWithHand) {
  const answers = {};
  for (const task of models.HUMAN_TASKS) {
    const result = await (await models.loadHuman(task)).detect(task === 'hand' ? imageWithHand : image);
    if (result.error) throw new Error(result.error);
    answers[`Human ${task}`] = result[task].map(HUMAN_FIELDS[task]);
  }
  return answers;
}

async function upscalerAnswers(models, image) {
  const enlarged = await (await models.loadUpscaler()).upscale(image.slice([300, 800], [64, 64]), {
    output: 'tensor',
  });
  return { upscaler: Array.from(await enlarged.data()) };
}

async function main(name, photo, photoWithHand, tfjsNodeFolder) {
  // Some of the libraries greet on stdout.
  console.log = console.info = () => {};
  const engine = await startEngine(name, tfjsNodeFolder);
  const models = require('../../build/examples/models');
  const images = [
    await engine.decode(fs.readFileSync(photo)),
    await engine.decode(fs.readFileSync(photoWithHand)),
  ];
  const answers = {};
  for (const run of [nsfwAnswers, faceApiAnswers, upscalerAnswers, humanAnswers]) {
    Object.assign(answers, await run(models, ...images));
    engine.verify();
  }
  process.stdout.write(JSON.stringify(answers));
}

main(...process.argv.slice(2));
