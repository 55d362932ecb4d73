import type { TNetInput } from '@vladmandic/face-api';
import type { FaceApi, FaceNet, NsfwModelName } from '../../examples/models';
import type { Engine } from '../engine';
import { models } from '../models';
import { PHOTO, timedOnPhoto } from '../photo';
import { MILLISECONDS, type Probe, type Suite, type Workload } from '../suite';

export async function classifyPhoto(engine: Engine, name: NsfwModelName, file: string): Promise<Probe> {
  const model = await models().loadNsfw(name);
  return timedOnPhoto(engine, file, async (image) => (await model.classify(image))[0].className);
}

function nsfw(name: string, model: NsfwModelName): Workload {
  return { name, prepare: (engine) => classifyPhoto(engine, model, PHOTO) };
}

function faces(
  name: string,
  nets: FaceNet[],
  detect: (faceapi: FaceApi, input: TNetInput) => { run(): Promise<unknown[]> },
): Workload {
  return {
    name,
    async prepare(engine) {
      const { loadFaceApi, asFaceInput } = models();
      const faceapi = await loadFaceApi(nets);
      return timedOnPhoto(engine, PHOTO, async (image) => {
        const found = await detect(faceapi, asFaceInput(image)).run();
        return `${found.length} faces`;
      });
    },
  };
}

export const photos: Suite = {
  name: 'photos',
  title: "decode a 1920×1280 JPEG, then make the library's public call",
  figures: [MILLISECONDS],
  compare: 'ms',
  workloads: [
    nsfw('nsfw-mobilenet', 'MobileNetV2'),
    nsfw('nsfw-mobilenet-mid', 'MobileNetV2Mid'),
    nsfw('nsfw-inception', 'InceptionV3'),
    faces('face-ssd', ['ssdMobilenetv1'], (faceapi, input) => faceapi.detectAllFaces(input)),
    faces('face-tiny', ['tinyFaceDetector'], (faceapi, input) =>
      faceapi.detectAllFaces(input, new faceapi.TinyFaceDetectorOptions()),
    ),
    faces(
      'face-full',
      ['ssdMobilenetv1', 'faceLandmark68Net', 'faceExpressionNet', 'ageGenderNet', 'faceRecognitionNet'],
      (faceapi, input) =>
        faceapi
          .detectAllFaces(input)
          .withFaceLandmarks()
          .withFaceExpressions()
          .withAgeAndGender()
          .withFaceDescriptors(),
    ),
  ],
};
