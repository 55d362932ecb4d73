// Runs in a worker thread, which has its own TF.js, its own Tenon engine and its own copy of the model.

import { tenon } from '@tensorflow/tfjs-node';
import { workerData } from 'piscina';
import { loadFaceApi } from '../models';
import { type Face, findFaces, withPhoto } from '../photo';

/** An error loses its `code` on the way between threads, so a failure travels as a value. */
export type FaceReply = { faces: Face[] } | { failure: { message: string; code?: string } };

async function start(): Promise<(bytes: Uint8Array) => Promise<FaceReply>> {
  tenon.configure({ maxImagePixels: workerData.maxPixels });
  const faceapi = await loadFaceApi(['ssdMobilenetv1']);
  return async (bytes) => {
    try {
      return { faces: await withPhoto(bytes, (image) => findFaces(faceapi, image)) };
    } catch (error) {
      const { message, code } = error as NodeJS.ErrnoException;
      return { failure: { message, code } };
    }
  };
}

/** piscina waits for this promise before it gives the worker a task. */
export const detect = start();
