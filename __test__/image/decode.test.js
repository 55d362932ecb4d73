const assert = require('node:assert/strict');
const { once } = require('node:events');
const { test } = require('node:test');
const { setImmediate: nextTurn } = require('node:timers/promises');
const { Worker } = require('node:worker_threads');
const tf = require('../..');
const { getImageType, ImageType } = require('../../dist/image.js');
const { addon } = require('../../dist/native');
const { assertPixels, coded, take } = require('../support/image_checks');
const { animation, bmp, gif, jpegSegment, picture, png, tiff, u32be } = require('../support/image_files');
const { seededRandom } = require('../support/seeded_random');

const { decodeBmp, decodeGif, decodeImage, decodeImageAsync, decodeJpeg, decodePng } = tf.node;
const DEFAULT_MAX_PIXELS = 2 ** 28;

/** One still picture of 45 by 67 pixels in each format. */
async function stills() {
  const { data, sharp } = picture();
  const rows = Array.from({ length: 45 }, (_, y) => data.subarray(y * 67 * 3, (y + 1) * 67 * 3));
  const files = { bmp: bmp({ width: 67, height: 45, bits: 24, rows }) };
  for (const format of ['jpeg', 'png', 'gif', 'webp', 'tiff'])
    files[format] = await sharp().toFormat(format).toBuffer();
  return files;
}

function usage() {
  tf.tenon.flush();
  const { handles, liveBytes } = tf.tenon.stats();
  return { handles, liveBytes, tensors: tf.memory().numTensors };
}

test('getImageType tells the formats apart', async () => {
  const { BMP, JPEG, PNG, GIF, WEBP, TIFF } = ImageType;
  assert.deepEqual([BMP, JPEG, PNG, GIF], ['BMP', 'jpeg', 'png', 'gif']);
  assert.deepEqual(Object.values(await stills()).map(getImageType), [BMP, JPEG, PNG, GIF, WEBP, TIFF]);
});

test('the named decoders go by content, except for BMP', async () => {
  const { bmp: bitmap, ...others } = await stills();
  for (const file of Object.values(others)) {
    const { shape, data } = take(decodeImage(file, 0, 'int32', false));
    assertPixels(decodeJpeg(file), { shape, data });
    assertPixels(decodePng(file), { shape, data });
    assertPixels(decodeGif(file), { shape: [1, ...shape], data });
    assert.throws(() => decodeBmp(file), coded('IMAGE_FORMAT', /use decodeImage/));
  }
  for (const decode of [decodeJpeg, decodePng, decodeGif]) {
    assert.throws(() => decode(bitmap), coded('IMAGE_FORMAT', /use decodeBmp/));
  }
  const animated = await animation().gif().toBuffer();
  assert.throws(() => decodePng(animated), coded('IMAGE_FORMAT', /Got 3 frames/));
  assert.deepEqual(take(decodeGif(await picture(4).sharp().png().toBuffer())).shape, [1, 45, 67, 3]);
});

test('a decoded image takes a byte a sample, computes as int32 and obeys tidy', async () => {
  const { png: file } = await stills();
  const before = usage();
  const values = tf.tidy(() => {
    const image = decodeImage(file);
    assert.equal(usage().liveBytes - before.liveBytes, image.size);
    return image.mul(tf.scalar(-1000, 'int32')).dataSync();
  });
  assert.deepEqual(
    values,
    Int32Array.from(picture().data, (level) => level * -1000),
  );
  assert.deepEqual(usage(), before);
});

test('what is not a supported image is named', async () => {
  const container = (...brands) =>
    Buffer.from([
      ...u32be(12 + 4 * brands.length),
      ...Buffer.from(`ftyp${brands[0]}\0\0\0\0${brands.slice(1).join('')}`),
    ]);
  for (const [name, content] of [
    ['empty input', ''],
    ['HEIC', container('heic', 'mif1')],
    ['an MP4', container('isom', 'mp41')],
    ['SVG', '\ufeff<?xml version="1.0"?>\n<svg xmlns="http://www.w3.org/2000/svg"/>'],
    ['an HTML page', '\n<!DOCTYPE html><title>404</title><svg/>'],
    ['JSON', '{"error":"not found"}'],
    ['PDF', '%PDF-1.7'],
    ['a data URL', 'data:image/png;base64,AAAA'],
    ['base64', (await stills()).jpeg.toString('base64')],
    ['data that starts with \\[01, 02\\]', [1, 2]],
  ]) {
    const expected = coded('IMAGE_FORMAT', new RegExp(`unsupported image type: ${name}`));
    assert.throws(() => decodeImage(Buffer.from(content)), expected);
    assert.throws(() => getImageType(Buffer.from(content)), expected);
    await assert.rejects(decodeImageAsync(Buffer.from(content)), expected);
  }
});

test('arguments are checked', async () => {
  const { png: file } = await stills();
  for (const input of [new ArrayBuffer(8), [...file], new Uint8ClampedArray(file), 'photo.png', null]) {
    assert.throws(() => decodeImage(input), coded('INVALID_ARGUMENT', /Uint8Array/));
    await assert.rejects(decodeImageAsync(input), coded('INVALID_ARGUMENT', /Uint8Array/));
  }
  assert.throws(
    () => decodeImage(file, 2),
    coded('INVALID_ARGUMENT', /`channels` must be 0, 1, 3 or 4 but got 2/),
  );
  for (const channels of [null, -1, '3', 2 ** 32 + 3]) {
    assert.throws(() => decodeImage(file, channels), coded('INVALID_ARGUMENT', /channels/));
  }
  const onlyInt32 = coded('DTYPE', /could only return Tensor of type `int32`/);
  assert.throws(() => decodeImage(file, 3, false), onlyInt32);
  assert.throws(() => decodePng(file, 3, 'float32'), onlyInt32);
  await assert.rejects(decodeImageAsync(file, 3), coded('INVALID_ARGUMENT', /options/));
  await assert.rejects(
    decodeImageAsync(file, { autoOrient: 'yes' }),
    coded('INVALID_ARGUMENT', /autoOrient/),
  );
});

test('another backend is refused', async (context) => {
  const { png: file } = await stills();
  context.after(() => tf.setBackend('tensorflow'));
  await tf.setBackend('cpu');
  const expected = coded('BACKEND', /Expect the current backend to be "tensorflow", but got "cpu"/);
  assert.throws(() => decodeImage(file), expected);
  await assert.rejects(decodeImageAsync(file), expected);
});

test('a cut-off file throws in every format', async () => {
  for (const [format, file] of Object.entries(await stills())) {
    for (const length of [20, file.length >> 1, file.length - 40]) {
      assert.throws(
        () => decodeImage(file.subarray(0, length)),
        coded('IMAGE_CORRUPT'),
        `${format} at ${length}`,
      );
    }
  }
});

test('a huge header is refused before anything is allocated', async () => {
  const side = 60000;
  const { jpeg } = await stills();
  for (const offset of [5, 7]) jpeg.writeUInt16BE(side, jpegSegment(jpeg, 0xc0) + offset);
  const webp = await animation(4).webp().toBuffer();
  for (const offset of [24, 27]) webp.writeUIntLE(side - 1, offset, 3);
  const peak = tf.tenon.stats().peakBytes;
  for (const file of [
    jpeg,
    webp,
    png({ colourType: 0, width: side, height: side, rows: [[0]] }),
    gif({ width: side, height: side, palette: [], frames: [{ rows: [[0]] }] }),
    bmp({ width: side, height: -side, bits: 24 }),
    tiff({ tags: { 256: [side], 257: [side], 258: [8], 262: [1] }, strips: [[0]] }),
  ]) {
    assert.throws(() => decodeImage(file), coded('IMAGE_TOO_LARGE', /60000x60000.*268435456/));
  }
  assert.equal(tf.tenon.stats().peakBytes, peak);
});

test('maxImagePixels counts every frame', async (context) => {
  context.after(() => tf.tenon.configure({ maxImagePixels: DEFAULT_MAX_PIXELS }));
  for (const file of [await animation().gif().toBuffer(), await animation().webp().toBuffer()]) {
    tf.tenon.configure({ maxImagePixels: 45 * 67 });
    assert.deepEqual(take(decodeImage(file, 3)).shape, [3, 15, 67, 3]);
    tf.tenon.configure({ maxImagePixels: 45 * 67 - 1 });
    await assert.rejects(decodeImageAsync(file), coded('IMAGE_TOO_LARGE', /3 frames of 67x15/));
    assert.deepEqual(take(decodeImage(file, 3, 'int32', false)).shape, [15, 67, 3]);
  }
});

test('decodeImageAsync gives what decodeImage gives, whatever happens to the input meanwhile', async () => {
  const files = Object.values(await stills());
  const expected = files.map((file) => take(decodeImage(file, 3)));
  const before = usage();
  const pending = files.map((file) => decodeImageAsync(file, { channels: 3 }));
  for (const file of files) file.fill(0);
  for (const [index, image] of (await Promise.all(pending)).entries()) assertPixels(image, expected[index]);
  assert.deepEqual(usage(), before);
});

test('a burst of jobs runs two at a time, and survives failures', async (context) => {
  const { png: file } = await stills();
  const { runLater } = addon.Job.prototype;
  let [running, most] = [0, 0];
  context.mock.method(addon.Job.prototype, 'runLater', function (done) {
    most = Math.max(most, ++running);
    runLater.call(this, () => {
      running--;
      done();
    });
  });
  tf.tenon.configure({ asyncReads: true });
  context.after(() => tf.tenon.configure({ asyncReads: false }));
  const image = decodeImage(file);
  const jobs = Array.from({ length: 20 }, () => [
    decodeImageAsync(file).then(tf.dispose),
    decodeImageAsync(file.subarray(0, -100)),
    tf.node.encodeJpeg(image),
  ]);
  image.dispose();
  const outcomes = await Promise.allSettled(jobs.flat());
  assert.equal(outcomes.filter(({ status }) => status === 'rejected').length, 20);
  assert.equal(most, 2);
});

test('overlapping handlers that await inside a scope keep their own tensors', async () => {
  const { png: file } = await stills();
  const before = usage();
  const handle = async () => {
    await nextTurn();
    tf.engine().startScope();
    const image = await decodeImageAsync(file);
    const encoded = await tf.node.encodePng(image.add(0));
    const { isDisposed } = image;
    tf.engine().endScope();
    assert.deepEqual([isDisposed, image.isDisposed], [false, true]);
    assertPixels(decodePng(encoded), picture());
  };
  await Promise.all([handle(), handle(), handle()]);
  assert.deepEqual(usage(), before);
});

test('an image that would pass the memory limit is refused', async (context) => {
  const { jpeg } = await stills();
  const { memoryLimit } = tf.tenon.configure();
  context.after(() => tf.tenon.configure({ memoryLimit }));
  tf.tenon.configure({ memoryLimit: usage().liveBytes + 1000 });
  assert.throws(() => decodeImage(jpeg), coded('OUT_OF_MEMORY'));
  await assert.rejects(decodeImageAsync(jpeg), coded('OUT_OF_MEMORY'));
});

test('a worker that ends in the middle of its decodes gives the threads back', async () => {
  const photo = await picture(3, 600, 800).sharp().png().toBuffer();
  const source = `
    const { parentPort, workerData: { entry, photo } } = require('node:worker_threads');
    for (let count = 0; count < 200; count++) require(entry).node.decodeImageAsync(photo);
    parentPort.postMessage('busy');`;
  const worker = new Worker(source, { eval: true, workerData: { entry: require.resolve('../..'), photo } });
  await once(worker, 'message');
  await worker.terminate();
  assert.deepEqual(take(await decodeImageAsync(photo)).shape, [600, 800, 3]);
});

test('mutated files decode or give a coded error, and leak nothing', async () => {
  const random = seededRandom(1).below;
  const originals = [
    ...Object.values(await stills()),
    await picture().sharp().jpeg({ progressive: true }).withMetadata({ orientation: 6 }).toBuffer(),
    await picture().sharp().toColourspace('cmyk').jpeg().toBuffer(),
    await picture(4).sharp().png({ palette: true, progressive: true }).toBuffer(),
    await picture(4).sharp().webp({ lossless: true }).toBuffer(),
    await picture(4)
      .sharp()
      .tiff({ compression: 'lzw', tile: true, tileWidth: 32, tileHeight: 32 })
      .toBuffer(),
    await animation(4).webp().toBuffer(),
    await animation(4).gif().toBuffer(),
    bmp({
      width: 4,
      height: 2,
      bits: 4,
      palette: [[1, 2, 3]],
      coded: [4, 1, 0, 0, 0, 2, 1, 0, 0, 3, 1, 2, 0, 1],
    }),
  ];
  const expectedCodes = /^ERR_TENON_IMAGE_(FORMAT|CORRUPT|TOO_LARGE)$/;
  const counts = { decoded: 0, refused: 0 };
  const before = usage();
  tf.tenon.configure({ maxImagePixels: 2 ** 20 });
  try {
    for (const [index, original] of originals.entries()) {
      for (let round = 0; round < 300; round++) {
        const file = Buffer.from(round % 10 ? original : original.subarray(0, random(original.length)));
        for (let edits = 1 + random(4); edits > 0; edits--) {
          // Sizes and offsets are near the start, or in a TIFF near the end.
          const at = [random(file.length), random(64), file.length - random(256)][random(3)];
          file[at] = [0, 255, random(256)][random(3)];
        }
        const options = { channels: round % 2 ? 3 : 0, autoOrient: true };
        try {
          const isAsync = round % 7 === 0;
          (isAsync
            ? await decodeImageAsync(file, options)
            : decodeImage(file, options.channels, 'int32', true, options)
          ).dispose();
          counts.decoded++;
        } catch (error) {
          assert.match(String(error.code), expectedCodes, `file ${index}, round ${round}: ${error.message}`);
          counts.refused++;
        }
      }
    }
  } finally {
    tf.tenon.configure({ maxImagePixels: DEFAULT_MAX_PIXELS });
  }
  assert.ok(counts.decoded > 400 && counts.refused > 400, JSON.stringify(counts));
  assert.deepEqual(usage(), before);
});
