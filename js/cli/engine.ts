// Starts Tenon or a real tfjs-node in this thread, and makes every library use it.

import assert from 'node:assert/strict';
import Module, { createRequire } from 'node:module';
import path from 'node:path';
import type * as tfjs from '@tensorflow/tfjs';
import type * as tenon from '../tfjs/index';
import { PACKAGE_ROOT } from './package_files';

/** Only Tenon has `tenon` and `node.decodeImageAsync`. */
export type TfjsNode = typeof tfjs & {
  node: Pick<typeof tenon.node, 'decodeImage'> & Partial<typeof tenon.node>;
  tenon?: typeof tenon.tenon;
};

export interface NativeEngine {
  tf: TfjsNode;
  /** The version, and whatever else decides the speed. */
  description: string;
  /** Throws unless the intended backend is the one running. */
  verify(): void;
}

export function startTenon(): NativeEngine {
  const tf = loadAsTfjsNode(require.resolve(PACKAGE_ROOT));
  assert(tf.tenon, `${PACKAGE_ROOT} does not export \`tenon\``);
  const { version, simd, threads } = tf.tenon.info();
  return {
    tf,
    description: `${version}, ${simd}, ${threads} threads`,
    verify: backendCheck(tf, 'tensorflow'),
  };
}

export function startTfjsNode(folder: string): NativeEngine {
  const tf = loadAsTfjsNode(createRequire(path.join(folder, 'index.js')).resolve('@tensorflow/tfjs-node'));
  assert(!tf.tenon, `@tensorflow/tfjs-node in ${folder} is Tenon, not the real one`);
  const { binding } = tf.backend() as unknown as { binding: { TF_Version: string } };
  const description = `${tf.version.tfjs}, libtensorflow ${binding.TF_Version}`;
  return { tf, description, verify: backendCheck(tf, 'tensorflow') };
}

function loadAsTfjsNode(entry: string): TfjsNode {
  const { resolve } = createRequire(entry);
  redirect({
    '@tensorflow/tfjs-node': entry,
    '@tensorflow/tfjs': resolve('@tensorflow/tfjs'),
    '@tensorflow/tfjs-core': createRequire(resolve('@tensorflow/tfjs')).resolve('@tensorflow/tfjs-core'),
  });
  return require(entry);
}

/** Node 20 has no public hook for `require`. */
export function redirect(files: Record<string, string>): void {
  const loader = Module as unknown as { _resolveFilename(request: string, ...rest: unknown[]): string };
  const resolve = loader._resolveFilename;
  loader._resolveFilename = (request, ...rest) =>
    Object.hasOwn(files, request) ? files[request] : resolve.call(loader, request, ...rest);
}

export function backendCheck(tf: typeof tfjs, name: string): () => void {
  const backend = tf.backend();
  return () => {
    assert.equal(tf.getBackend(), name, `the backend is '${tf.getBackend()}', not '${name}'`);
    assert(tf.backend() === backend, `another '${name}' backend took over`);
    const loaded = (pattern: RegExp) => Object.keys(require.cache).filter((file) => pattern.test(file));
    assert.equal(loaded(/tf-core\.node\.js$/).length, 1, 'a library loaded a second TF.js');
  };
}
