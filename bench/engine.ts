// Starts one engine in this process, and makes every library use it.

import assert from 'node:assert/strict';
import type * as tfjs from '@tensorflow/tfjs';
import {
  backendCheck,
  type NativeEngine,
  redirect,
  startTenon,
  startTfjsNode,
} from 'tfjs-tenon/dist/cli/engine';

export const TFJS_ENGINES = ['tenon', 'tfjs-node', 'wasm'] as const;
/** `one-thread` is Tenon with `TENON_THREADS=1`, which it should never be much slower than. */
export const ENGINES = [...TFJS_ENGINES, 'onnxruntime', 'one-thread'] as const;
export type EngineName = (typeof ENGINES)[number];

export const isTenon = (name: EngineName): boolean => name === 'tenon' || name === 'one-thread';

export interface Engine extends Pick<NativeEngine, 'description' | 'verify'> {
  tf: typeof tfjs;
  decode(bytes: Uint8Array): Promise<tfjs.Tensor3D>;
}

export interface TenonControls {
  info(): { version: string; simd: string; threads: number };
  configure(options: { threads?: number; asyncReads?: boolean }): void;
  flush(): void;
}

export async function startEngine(name: EngineName, tfjsNodeFolder?: string): Promise<Engine> {
  if (isTenon(name)) return withDecoder(startTenon());
  if (name === 'wasm') return startWasm();
  assert.equal(name, 'tfjs-node', `${name} is not a TF.js backend`);
  assert(tfjsNodeFolder, 'tfjs-node needs a folder');
  return withDecoder(startTfjsNode(tfjsNodeFolder));
}

function withDecoder(engine: NativeEngine): Engine {
  return { ...engine, decode: async (bytes) => engine.tf.node.decodeImage(bytes, 3) as tfjs.Tensor3D };
}

/** The WASM backend has no decoder and no `file://`, so it borrows sharp's and Tenon's. */
async function startWasm(): Promise<Engine> {
  redirect({ '@tensorflow/tfjs-node': require.resolve('@tensorflow/tfjs') });
  const tf: typeof tfjs = require('@tensorflow/tfjs');
  const sharp: typeof import('sharp') = require('sharp');
  const {
    version_wasm,
  }: typeof import('@tensorflow/tfjs-backend-wasm') = require('@tensorflow/tfjs-backend-wasm');
  require('tfjs-tenon/dist/io').registerRouters();
  await tf.setBackend('wasm');
  const simd = await tf.env().getAsync('WASM_HAS_SIMD_SUPPORT');
  return {
    tf,
    description: `${version_wasm}, ${simd ? 'SIMD' : 'no SIMD'}, decoding with sharp`,
    async decode(bytes) {
      const { data, info } = await sharp(bytes).raw().toBuffer({ resolveWithObject: true });
      return tf.tensor3d(new Int32Array(data), [info.height, info.width, info.channels]);
    },
    verify: backendCheck(tf, 'wasm'),
  };
}
