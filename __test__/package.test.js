// The package as a user gets it: packed, and installed in another folder under tfjs-node's name.

const assert = require('node:assert/strict');
const { spawnSync } = require('node:child_process');
const fs = require('node:fs');
const path = require('node:path');
const { test } = require('node:test');
const { ROOT } = require('./support/run_node');
const { tempFolder } = require('./support/temp_folder');

const USERS_TYPESCRIPT = `
import * as tf from '@tensorflow/tfjs-node';
export async function run(bytes: Uint8Array): Promise<number> {
  const image: tf.Tensor3D | tf.Tensor4D = tf.node.decodeImage(bytes, 3);
  const upright: tf.Tensor = await tf.node.decodeImageAsync(bytes, { autoOrient: true });
  const handler = tf.io.fileSystem('model');
  const model: tf.LayersModel = await tf.loadLayersModel(handler);
  await model.fit(image, upright, { callbacks: tf.node.tensorBoard('logs') });
  tf.node.summaryFileWriter('logs').scalar(tf.version['tfjs-node'], 1, 1);
  // @ts-expect-error: this fails only if the types are more than any.
  tf.tenon.configure({ threads: 'two' });
  return tf.tenon.stats().liveBytes;
}`;

test('the tarball', async (t) => {
  const folder = tempFolder(t);
  const run = (command, args, cwd = folder) => {
    const shell = process.platform === 'win32' && command === 'npm';
    const { status, stdout, stderr } = spawnSync(command, args, { cwd, shell, encoding: 'utf8' });
    assert.equal(status, 0, stdout + stderr);
    return stdout + stderr;
  };
  const runFile = (name, source) => {
    fs.writeFileSync(path.join(folder, name), source);
    return run(process.execPath, [name]);
  };

  // Packed from a copy without scripts: some versions of npm would rebuild under the feet of the other tests.
  const { scripts, ...manifest } = require('../package.json');
  const source = path.join(folder, 'source');
  const isBuilt = (name) => /^(dist|index\.d\.ts|.*\.node)$/.test(name);
  for (const name of fs.readdirSync(ROOT).filter(isBuilt)) {
    fs.cpSync(path.join(ROOT, name), path.join(source, name), { recursive: true });
  }
  fs.writeFileSync(path.join(source, 'package.json'), JSON.stringify(manifest));
  run('npm', ['pack', '--pack-destination', folder], source);
  fs.rmSync(source, { recursive: true });
  const [tarball] = fs.readdirSync(folder);
  fs.writeFileSync(path.join(folder, 'package.json'), '{}');
  const names = ['@tensorflow/tfjs-node', 'tfjs-tenon'].map((name) => `${name}@file:${tarball}`);
  run('npm', ['install', '--ignore-scripts', '--prefer-offline', '--no-audit', '--no-fund', ...names]);

  await t.test('has named ESM exports, and prints nothing of its own', () => {
    const program = `
      import { getBackend, io, layers, node, ones, tenon, version } from '@tensorflow/tfjs-node';
      const image = node.decodeImage(await node.encodePng(ones([90, 90, 3])));
      const [sum] = await image.sum().data();
      console.log(getBackend(), sum, typeof io.fileSystem, typeof layers.dense, typeof tenon.flush, 'tfjs-node' in version);`;
    assert.equal(runFile('named.mjs', program), 'tensorflow 24300 function function function true\n');
  });

  await t.test('works beside a second copy of itself, on one engine', () => {
    const program = `
      const first = require('@tensorflow/tfjs-node');
      const pending = first.ones([90, 90, 3]).mul(2);
      const second = require('tfjs-tenon');
      (async () => {
        const image = await second.node.decodeImageAsync(await second.node.encodePng(pending));
        const again = second.node.decodeImage(await first.node.encodePng(image));
        const [sum] = await first.add(again, pending).sum().data();
        console.log(first.tenon !== second.tenon, sum, first.tenon.stats().handles === second.tenon.stats().handles);
      })();`;
    assert.equal(runFile('twice.js', program), 'true 97200 true\n');
  });

  await t.test("has types that check a user's file", () => {
    fs.writeFileSync(path.join(folder, 'user.ts'), USERS_TYPESCRIPT);
    const tsc = path.join(ROOT, 'node_modules', 'typescript', 'bin', 'tsc');
    // TF.js's own declarations need `skipLibCheck`.
    assert.equal(
      run(process.execPath, [tsc, '--noEmit', '--strict', '--skipLibCheck', '--module', 'node16', 'user.ts']),
      '',
    );
  });
});
