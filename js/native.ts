// The addon, as src/binding defines it.

import path from 'node:path';
import { tenonError } from './errors';
import { addonFileName } from './platform';

export type NumericArray = Float32Array | Int32Array | Uint8Array;

export interface Stats {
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

/** What became of the queued ops that have run. */
export interface FusionCounts {
  passes: number;
  epilogueOps: number;
  chainedOps: number;
  foldedPads: number;
  sampledOps: number;
  reusedBuffers: number;
}

/** An array that a method writes to must be the caller's own, and not shared with another thread. */
export interface Session {
  configure(threads: number, simd: string, defer: boolean, memoryLimit: number): void;
  write(dtype: number, length: number, data: NumericArray): number;
  run(op: number, length: number, frame: Float64Array): void;
  read(handle: number, out: NumericArray): void;
  isReady(handle: number): boolean;
  dispose(handle: number): void;
  beginRead(handle: number): number;
  advanceRead(read: number): Promise<boolean> | boolean;
  finishRead(read: number, out: NumericArray): void;
  flush(): void;
  start(): void;
  trimIfIdle(): boolean;
  stats(): Stats;
  fusionCounts(): FusionCounts;
}

export interface Addon {
  Session: new () => Session;
  opNames(): string[];
  availableSimd(): string[];
  availableThreads(): number;
  /** GFLOP/s of bare multiply-adds. */
  measureFmaPeak(threads: number): number;
}

function load(): Addon {
  const file = path.join(__dirname, '..', addonFileName());
  try {
    return require(file);
  } catch (cause) {
    throw tenonError(
      'ERR_TENON_UNSUPPORTED',
      `Tenon could not load its binary for this platform, ${file}`,
      cause,
    );
  }
}

export const addon: Addon = load();
