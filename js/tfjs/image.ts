// The image functions of `tf.node`. docs/images.md is their manual.

import { types } from 'node:util';
import * as tf from '@tensorflow/tfjs';
import { tenonError } from '../core/errors';
import { dtypeNumber } from '../core/frame';
import { runJob, runJobUntil } from '../core/jobs';
import { addon, type DecodedImage, type DecodeRequest, type ImageInfo, type Job } from '../core/native';
import { runtime } from '../core/runtime';
import type { TenonBackend } from './backend';
import { isInScope, mustReadAtOnce } from './backend';
import {
  badArgument,
  checkBoolean,
  checkChoice,
  checkInteger,
  checkObject,
  type DecodeOptions,
  extrasOf,
} from './image_options';
import { currentBackend } from './register';

export enum ImageType {
  JPEG = 'jpeg',
  PNG = 'png',
  GIF = 'gif',
  BMP = 'BMP',
  WEBP = 'webp',
  TIFF = 'tiff',
  AVIF = 'avif',
}

export type { DecodeOptions, ImageInfo };

/** One of {@link ImageType}, judged by the first bytes. For anything else it throws, naming what it found. */
export function getImageType(content: Uint8Array): string {
  return ImageType[addon.imageFormat(checkBytes(content)).toUpperCase() as keyof typeof ImageType];
}

/** Decodes a JPEG, PNG, GIF, BMP, WebP, TIFF or AVIF to int32 `[height, width, channels]`, after any frame axis. */
export function decodeImage(
  content: Uint8Array,
  channels = 0,
  dtype = 'int32',
  expandAnimations = true,
  options: Pick<DecodeOptions, 'autoOrient'> = {},
): tf.Tensor3D | tf.Tensor4D {
  checkDtype(dtype);
  return decode(content, anyImageRequest({ ...checkObject(options), channels, expandAnimations }));
}

/** {@link decodeImage} off the event loop. `content` is copied during the call. */
export async function decodeImageAsync(
  content: Uint8Array,
  options: DecodeOptions = {},
): Promise<tf.Tensor3D | tf.Tensor4D> {
  const backend = currentBackend();
  const extras = extrasOf(options);
  const request = { ...anyImageRequest(options), ...extras };
  const { signal } = options;
  const throwIfAborted = () => {
    if (!signal?.aborted) return;
    throw Object.assign(tenonError('ABORT_ERR', 'The decode was aborted', signal.reason), {
      name: 'AbortError',
    });
  };
  throwIfAborted();
  const job = runtime.session.beginDecode(request, checkBytes(content));
  await (signal ? runJobUntil(job, signal) : runJob(job, isInScope()));
  runtime.noteActivity();
  if (signal?.aborted) job.abort();
  throwIfAborted();
  return toTensor(backend, runtime.session.finishDecode(job));
}

/** What a file's headers say. It decodes nothing, and so `maxImagePixels` does not apply. */
export function probeImage(content: Uint8Array): ImageInfo {
  return addon.probeImage(checkBytes(content));
}

export function decodeJpeg(
  contents: Uint8Array,
  channels = 0,
  ratio = 1,
  fancyUpscaling = true,
  tryRecoverTruncated = false,
  acceptableFraction = 1,
  dctMethod = '',
): tf.Tensor3D {
  checkChoice('dctMethod', dctMethod, ['', 'INTEGER_FAST', 'INTEGER_ACCURATE']);
  if (typeof acceptableFraction !== 'number' || Number.isNaN(acceptableFraction)) {
    throw badArgument('acceptableFraction', 'a number', acceptableFraction);
  }
  return decode(contents, {
    ...request('still', channels),
    ratio: checkInteger('ratio', ratio, 1, 8),
    fancyUpscaling: checkBoolean('fancyUpscaling', fancyUpscaling),
    recoverTruncated: checkBoolean('tryRecoverTruncated', tryRecoverTruncated),
    acceptableFraction,
  });
}

export function decodePng(contents: Uint8Array, channels = 0, dtype = 'int32'): tf.Tensor3D {
  checkDtype(dtype);
  return decode(contents, request('still', channels));
}

export function decodeBmp(contents: Uint8Array, channels = 0): tf.Tensor3D {
  return decode(contents, request('bmp', channels));
}

/** Gives `[frames, height, width, 3]`. */
export function decodeGif(contents: Uint8Array): tf.Tensor4D {
  return decode(contents, request('gif', 3));
}

/** Encodes `[height, width, 1 or 3]`. Values are truncated, and wrap outside 0 to 255. */
export async function encodeJpeg(
  image: tf.Tensor3D,
  format: '' | 'grayscale' | 'rgb' = '',
  quality = 95,
  progressive = false,
  optimizeSize = false,
  chromaDownsampling = true,
  densityUnit: 'in' | 'cm' = 'in',
  xDensity = 300,
  yDensity = 300,
  xmpMetadata = '',
): Promise<Uint8Array> {
  const handle = handleOf(image);
  checkChoice('format', format, ['', 'grayscale', 'rgb']);
  const channels = format === 'rgb' ? 3 : 1;
  if (format !== '' && image.shape.at(-1) !== channels) {
    throw tenonError(
      'ERR_TENON_SHAPE',
      `format ${format} expects ${channels} channels, got [${image.shape}]`,
    );
  }
  checkChoice('densityUnit', densityUnit, ['in', 'cm']);
  if (typeof xmpMetadata !== 'string') throw badArgument('xmpMetadata', 'a string', xmpMetadata);
  const job = runtime.session.beginJpeg(handle, image.shape, {
    quality: checkInteger('quality', quality, 0, 100),
    progressive: checkBoolean('progressive', progressive),
    optimizeSize: checkBoolean('optimizeSize', optimizeSize),
    chromaDownsampling: checkBoolean('chromaDownsampling', chromaDownsampling),
    perCentimetre: densityUnit === 'cm',
    xDensity: checkInteger('xDensity', xDensity, 0, 0xffff),
    yDensity: checkInteger('yDensity', yDensity, 0, 0xffff),
    xmp: xmpMetadata,
  });
  return encode(job);
}

/** Encodes `[height, width, 1 to 4]`. Values are truncated, and wrap outside 0 to 255. */
export async function encodePng(image: tf.Tensor3D, compression = 1): Promise<Uint8Array> {
  const handle = handleOf(image);
  // As in tfjs-node, a batch gives its first image.
  const shape = image.size > 0 ? image.shape.slice(-3) : image.shape;
  return encode(runtime.session.beginPng(handle, shape, checkInteger('compression', compression, -1, 9)));
}

function request(entry: DecodeRequest['entry'], channels: number): DecodeRequest {
  return {
    entry,
    channels: checkInteger('channels', channels, 0, 4),
    autoOrient: false,
    maxPixels: runtime.settings.maxImagePixels,
    ratio: 1,
    fancyUpscaling: true,
    recoverTruncated: false,
    acceptableFraction: 1,
  };
}

function anyImageRequest({
  channels = 0,
  autoOrient = false,
  expandAnimations = true,
}: DecodeOptions): DecodeRequest {
  return {
    ...request(expandAnimations ? 'image' : 'firstFrame', channels),
    autoOrient: checkBoolean('autoOrient', autoOrient),
  };
}

function decode<T extends tf.Tensor>(content: Uint8Array, what: DecodeRequest): T {
  const backend = currentBackend();
  return toTensor(backend, runtime.session.decodeImage(what, checkBytes(content)));
}

function toTensor<T extends tf.Tensor>(backend: TenonBackend, { handle, shape }: DecodedImage): T {
  return tf
    .engine()
    .makeTensorFromTensorInfo(backend.adopt({ handle, shape, dtype: dtypeNumber('uint8') }), backend) as T;
}

async function encode(job: Job): Promise<Uint8Array> {
  await runJob(job, mustReadAtOnce(runtime));
  runtime.noteActivity();
  const file = new Uint8Array(job.fileLength());
  job.takeFile(file);
  return file;
}

function handleOf(image: tf.Tensor): number {
  const backend = currentBackend();
  if (!(image instanceof tf.Tensor)) throw badArgument('image', 'a tensor', image);
  return backend.handleOf(image);
}

function checkBytes(content: Uint8Array): Uint8Array {
  if (!types.isUint8Array(content)) throw badArgument('content', 'a Uint8Array or a Buffer', content);
  // Rust relies on the bytes staying as they are while it reads, and another thread could change shared ones.
  return types.isSharedArrayBuffer(content.buffer) ? new Uint8Array(content) : content;
}

function checkDtype(dtype: string): void {
  if (dtype !== 'int32') {
    throw tenonError('ERR_TENON_DTYPE', 'decodeImage could only return Tensor of type `int32` for now.');
  }
}
