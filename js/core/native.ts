// The addon, as src/binding defines it.

import type { Job } from './jobs';
import { loadBinary } from './loader';
import type { ModelSession } from './model/native';
import { CHOICES } from './protocol';

export type { Job };

export type PendingRead = Job;

export type NumericArray = NodeJS.TypedArray;

/** By their number. */
export const NATIVE_DTYPES = CHOICES.DType;

export interface Counts {
  /** Stored tensors that JavaScript can name. A reshape shares its input's handle. */
  handles: number;
  /** Bytes of computed tensors and their packed weights. */
  liveBytes: number;
  peakBytes: number;
  /** Bytes released and kept for reuse. */
  pooledBytes: number;
  /** Ops that are waiting or running. */
  queuedOps: number;
}

export interface ProcessStats extends Counts {
  /** Asynchronous runs of SavedModels and ONNX models that have not had their turn yet. */
  waitingRuns: number;
  runningRuns: number;
}

/** This thread's counts. */
export interface Stats extends Counts {
  /** The same over all threads. Weights that workers share count once. */
  process: ProcessStats;
}

/** One pass over memory. */
export interface Profile {
  finish(): ProfileStep[];
}

export interface ProfileStep {
  /** The ops that were fused into it, in their order. */
  ops: string[];
  shapes: { inputs: number[][]; output: number[] };
  /** The loop that did most of the work. */
  kernel: string;
  ms: number;
}

/** What became of the queued ops that have run. */
export interface FusionCounts {
  passes: number;
  epilogueOps: number;
  chainedOps: number;
  foldedPads: number;
  sampledOps: number;
  reusedBuffers: number;
  streamedLayers: number;
}

export interface DecodeRequest {
  entry: 'image' | 'firstFrame' | 'still' | 'gif' | 'bmp';
  channels: number;
  autoOrient: boolean;
  maxPixels: number;
  ratio: number;
  fancyUpscaling: boolean;
  recoverTruncated: boolean;
  acceptableFraction: number;
  minSide?: number;
  frames?: number;
  /** As 0xRRGGBB. */
  background?: number;
}

export interface ImageInfo {
  format: 'jpeg' | 'png' | 'gif' | 'bmp' | 'webp' | 'tiff' | 'avif';
  /** Before `autoOrient`, which swaps the two for orientations 5 to 8. */
  width: number;
  height: number;
  channels: number;
  /** Frames or pages. */
  frames: number;
  /** EXIF's number, from 1 to 8. It is 1 for a picture that is stored upright. */
  orientation: number;
}

export interface JpegRequest {
  quality: number;
  progressive: boolean;
  optimizeSize: boolean;
  chromaDownsampling: boolean;
  perCentimetre: boolean;
  xDensity: number;
  yDensity: number;
  xmp: string;
}

export interface DecodedImage {
  handle: number;
  shape: number[];
}

/** An array that a method writes to must be the caller's own, and not shared with another thread. */
export interface Session extends ModelSession {
  configure(threads: number, simd: string, defer: boolean, memoryLimit: number, asyncReads: boolean): void;
  write(dtype: number, length: number, data: NumericArray): number;
  run(op: number, length: number, frame: Float64Array): void;
  read(handle: number, out: NumericArray): void;
  readPart(handle: number, start: number, end: number, out: NumericArray): void;
  isReady(handle: number): boolean;
  dispose(handle: number): void;
  beginRead(handle: number): PendingRead;
  finishRead(read: PendingRead): number;
  decodeImage(request: DecodeRequest, bytes: Uint8Array): DecodedImage;
  beginDecode(request: DecodeRequest, bytes: Uint8Array): Job;
  finishDecode(job: Job): DecodedImage;
  beginJpeg(handle: number, shape: number[], request: JpegRequest): Job;
  beginPng(handle: number, shape: number[], compression: number): Job;
  flush(): void;
  start(): void;
  trimIfIdle(): boolean;
  headroom(): number;
  stats(): Counts;
  beginProfile(): Profile;
  reportRuns(waiting: number, running: number): void;
  fusionCounts(): FusionCounts;
}

export interface Addon {
  Session: new () => Session;
  opNames(): string[];
  /** What protocol.ts must hold. */
  protocol(): string;
  savedModelOps(): string[];
  onnxOps(): string[];
  imageFormat(bytes: Uint8Array): string;
  probeImage(bytes: Uint8Array): ImageInfo;
  processStats(): ProcessStats;
  processMemoryLimit(): number;
  setProcessMemoryLimit(bytes: number, onlyIfUnset: boolean): void;
  availableSimd(): string[];
  availableThreads(): number;
  /** GFLOP/s of bare multiply-adds. */
  measureFmaPeak(threads: number): number;
}

export const addon: Addon = loadBinary();
