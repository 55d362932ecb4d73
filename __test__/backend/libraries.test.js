// Real libraries give the same answers on Tenon as on TF.js's WASM backend.

const { execFile } = require('node:child_process');
const path = require('node:path');
const { test } = require('node:test');
const { promisify } = require('node:util');
const sharp = require('sharp');
const { SAMPLE_PHOTOS } = require('../../build/examples/files');
const { assertMatches } = require('../support/largest_error');
const { tempFolder } = require('../support/temp_folder');

async function answersOn(engine, photos) {
  const args = [require.resolve('../support/model_answers'), engine, ...photos];
  const { stdout } = await promisify(execFile)(process.execPath, args, { maxBuffer: 1 << 26 });
  return JSON.parse(stdout);
}

test('real models are within 1e-3 of the WASM backend', async (t) => {
  // As PNG, so that both engines decode the same pixels.
  const folder = tempFolder(t);
  const photos = [0, 1].map((index) => path.join(folder, `${index}.png`));
  await Promise.all(
    photos.map((file, index) => sharp(SAMPLE_PHOTOS[index]).png({ compressionLevel: 1 }).toFile(file)),
  );
  const [actual, expected] = await Promise.all([answersOn('tenon', photos), answersOn('wasm', photos)]);
  for (const name of Object.keys(expected))
    await t.test(name, (t) => assertMatches(t, actual[name], expected[name]));
});
