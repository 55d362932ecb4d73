// What the examples do to one photo. This is plain tfjs-node code.

import * as tf from '@tensorflow/tfjs-node';
import type { NSFWJS } from 'nsfwjs';
import { asFaceInput, type FaceApi } from './models';

/** In pixels, from the top left corner of the upright photo. */
export interface Face {
  score: number;
  x: number;
  y: number;
  width: number;
  height: number;
}

export interface Content {
  /** The probability of Porn or Hentai. */
  nsfw: number;
  /** The most probable first. */
  classes: { className: string; probability: number }[];
}

/** Decodes a photo, or the first frame of an animation, for as long as `use` needs it. */
export async function withPhoto<T>(bytes: Uint8Array, use: (image: tf.Tensor3D) => Promise<T>): Promise<T> {
  const decoded = await decode(bytes);
  const image = tf.tidy(() =>
    decoded.rank === 4 ? decoded.slice(0, 1).squeeze([0]) : decoded.clone(),
  ) as tf.Tensor3D;
  decoded.dispose();
  try {
    return await use(image);
  } finally {
    image.dispose();
  }
}

/** Only Tenon can decode off the event loop, and turn a phone's photo upright. */
async function decode(bytes: Uint8Array): Promise<tf.Tensor> {
  return (
    tf.node.decodeImageAsync?.(bytes, { channels: 3, autoOrient: true }) ?? tf.node.decodeImage(bytes, 3)
  );
}

export async function classifyContent(model: NSFWJS, image: tf.Tensor3D): Promise<Content> {
  const classes = await model.classify(image);
  const explicit = classes.filter(({ className }) => className === 'Porn' || className === 'Hentai');
  return { nsfw: explicit.reduce((sum, { probability }) => sum + probability, 0), classes };
}

/** Blocks the thread: face-api's SSD detector reads its results with `dataSync`. */
export async function findFaces(faceapi: FaceApi, image: tf.Tensor3D): Promise<Face[]> {
  const detections = await faceapi.detectAllFaces(asFaceInput(image));
  return detections.map(({ score, box }) => {
    const { x, y, width, height } = box.round();
    return { score, x, y, width, height };
  });
}
