const assert = require('node:assert/strict');
const { test } = require('node:test');
const sharp = require('sharp');
const tf = require('../..');
const { avifAnimation, avifGrid } = require('../support/avif_files');
const { assertNear, assertPixels, coded, reference, take } = require('../support/image_checks');
const { picture } = require('../support/image_files');
const { resultOf } = require('../support/run_node');

const { decodeImage, decodeImageAsync, probeImage } = tf.node;
const toAvif = (image, options) => image.avif({ effort: 0, quality: 80, ...options }).toBuffer();
const squares = (count) =>
  Promise.all(
    Array.from({ length: count }, (_, index) =>
      toAvif(
        picture(3, 64, 64)
          .sharp()
          .modulate({ hue: 50 * index }),
      ),
    ),
  );

test('a lossless AVIF has the pixels that went in', async () => {
  for (const source of [picture(3), picture(4)]) {
    assertPixels(decodeImage(await toAvif(source.sharp(), { lossless: true })), source);
  }
});

test("each depth and sampling, with and without alpha, is within a level of sharp's", async () => {
  for (const bitdepth of [8, 10, 12]) {
    for (const chromaSubsampling of ['4:4:4', '4:2:0']) {
      for (const channels of [3, 4]) {
        const file = await toAvif(picture(channels).sharp(), { bitdepth, chromaSubsampling });
        const what = `${bitdepth} bits, ${chromaSubsampling}, ${channels} channels`;
        assertNear(await decodeImageAsync(file), await reference(sharp(file)), 1, what);
        assertNear(decodeImage(file, 3), await reference(sharp(file).removeAlpha()), 1, what);
      }
    }
  }
});

test('its rotation and mirroring always apply, as in browsers', async () => {
  for (let orientation = 1; orientation <= 8; orientation++) {
    const file = await toAvif(picture().sharp().withMetadata({ orientation }), { lossless: true });
    const expected = await reference(sharp(file, { ignoreIcc: true }));
    assert.deepEqual(expected.shape, orientation < 5 ? [45, 67, 3] : [67, 45, 3]);
    for (const autoOrient of [false, true])
      assertPixels(await decodeImageAsync(file, { autoOrient }), expected);
    const { height, width, orientation: stated } = probeImage(file);
    assert.deepEqual([height, width, stated], [...expected.shape.slice(0, 2), 1]);
  }
});

test('a grid of tiles is put together, and cropped', async () => {
  const grid = { tiles: await squares(6), side: 64, columns: 3, width: 150, height: 100 };
  for (const [crop, shape] of [
    [undefined, [100, 150, 3]],
    [
      [70, 30, 30, -5],
      [30, 70, 3],
    ],
  ]) {
    const file = avifGrid({ ...grid, crop });
    assertNear(decodeImage(file), { ...(await reference(sharp(file))), shape }, 1);
  }
});

test('an animation gives all its frames, or a selection', async () => {
  const frames = await squares(5);
  const file = avifAnimation({ frames, width: 64, height: 64 });
  const stacked = (...numbers) => take(tf.tidy(() => tf.stack(numbers.map((at) => decodeImage(frames[at])))));
  assert.equal(probeImage(file).frames, 5);
  assertPixels(decodeImage(file), stacked(0, 1, 2, 3, 4));
  assertPixels(await decodeImageAsync(file, { frames: 3 }), stacked(0, 2, 4));
  assertPixels(decodeImage(file, 3, 'int32', false), take(decodeImage(frames[0])));
});

test('the pixel limit holds, also for a file that understates its size', async (t) => {
  const file = await toAvif(picture(3, 300, 300).sharp());
  const { maxImagePixels } = tf.tenon.configure();
  t.after(() => tf.tenon.configure({ maxImagePixels }));
  tf.tenon.configure({ maxImagePixels: 300 * 300 - 1 });
  assert.throws(() => decodeImage(file), coded('IMAGE_TOO_LARGE', /AVIF file declares 300x300/));
  file.writeBigUInt64BE(0x10_0000_0010n, file.indexOf('ispe') + 8);
  assert.throws(() => decodeImage(file), coded('IMAGE_CORRUPT', /larger than its header says/));
});

test('damage gives an error or a picture, and leaves no memory and no thread behind', async () => {
  const files = [
    await toAvif(picture(4).sharp(), { effort: 4, chromaSubsampling: '4:2:0' }),
    await toAvif(picture(3).sharp(), { bitdepth: 10 }),
    avifGrid({ tiles: await squares(2), side: 64, columns: 2, width: 100, height: 64 }),
    avifAnimation({ frames: await squares(3), width: 64, height: 64 }),
  ];
  async function damage(tf, encoded) {
    const fs = require('node:fs');
    const { below } = require('./__test__/support/seeded_random').seededRandom(1);
    const outcomes = new Set();
    tf.tenon.configure({ maxImagePixels: 1 << 20 });
    for (let round = 0; round < 2000; round++) {
      const file = Buffer.from(encoded[round % encoded.length], 'base64');
      // Half of the damage goes to the codec's own headers.
      const at = round % 8 < 4 ? below(file.length) : file.indexOf('mdat') + 4 + below(40);
      file[at] = below(256);
      try {
        tf.node.decodeImage(round % 50 === 0 ? file.subarray(0, at) : file).dispose();
        outcomes.add('picture');
      } catch ({ code }) {
        outcomes.add(String(code).replace(/_(FORMAT|CORRUPT|TOO_LARGE)$/, ''));
      }
    }
    const tasks = process.platform === 'linux' ? fs.readdirSync('/proc/self/task') : [];
    return { outcomes: [...outcomes].sort(), liveBytes: tf.tenon.stats().liveBytes, threads: tasks.length };
  }
  const args = [files.map((file) => file.toString('base64'))];
  const { threads, ...result } = resultOf(damage, { args, env: { TENON_THREADS: '1' } });
  assert.deepEqual(result, { outcomes: ['ERR_TENON_IMAGE', 'picture'], liveBytes: 0 });
  assert.ok(threads < 16, `${threads} threads`);
});
