const assert = require('node:assert/strict');
const { test } = require('node:test');
const sharp = require('sharp');
const tf = require('../..');
const { assertPixels, coded, meanDifference, reference } = require('../support/image_checks');
const { jpegSegment, picture } = require('../support/image_files');

const { decodeJpeg, decodePng, encodeJpeg, encodePng } = tf.node;
const tensorOf = ({ data, shape }) => tf.tensor3d(Int32Array.from(data), shape);
const read = (file, channels) => reference(sharp(file).toColourspace(channels < 3 ? 'b-w' : 'srgb'));
const [BASELINE, PROGRESSIVE, JFIF] = [0xc0, 0xc2, 0xe0];

test('a PNG of 1 to 4 channels holds the exact pixels', async () => {
  for (const channels of [1, 2, 3, 4]) {
    const source = picture(channels);
    const file = await encodePng(tensorOf(source));
    assert.equal(Object.getPrototypeOf(file), Uint8Array.prototype);
    assertPixels(decodePng(file), source);
    assertPixels(decodePng(file, 4), await reference(sharp(file).ensureAlpha()));
  }
});

test('every PNG compression level works, and higher ones are smaller', async () => {
  const lengths = [];
  for (let level = -1; level <= 9; level++) {
    const file = await encodePng(tensorOf(picture()), level);
    assertPixels(decodePng(file), picture());
    lengths[level] = file.length;
  }
  assert.ok(lengths[0] > lengths[1] && lengths[1] > lengths[9], String(lengths));
});

test('values of any numeric dtype are truncated and wrap', async () => {
  for (const [values, dtype, data] of [
    [[0.9, 1.5, 255.9, 256, 300, -1, Number.NaN], 'float32', [0, 1, 255, 0, 44, 255, 0]],
    [[256, 300, -1], 'int32', [0, 44, 255]],
    [[true, false], 'bool', [1, 0]],
  ]) {
    const shape = [1, values.length, 1];
    assertPixels(decodePng(await encodePng(tf.tensor3d(values, shape, dtype))), { shape, data });
  }
});

test('encodePng takes the first image of a batch', async () => {
  const batch = tf.tensor4d([1, 2, 3, 4], [2, 1, 2, 1]);
  assertPixels(decodePng(await encodePng(batch)), { shape: [1, 2, 1], data: [1, 2] });
});

test('a tensor may be disposed while it is being encoded', async () => {
  const tensor = tf.tidy(() => tensorOf(picture()).add(0));
  const pending = encodePng(tensor);
  tensor.dispose();
  assertPixels(decodePng(await pending), picture());
});

test('the default JPEG is baseline 4:2:0 at 300 dpi', async () => {
  const file = await encodeJpeg(tensorOf(picture()));
  assert.equal(Object.getPrototypeOf(file), Uint8Array.prototype);
  const { isProgressive, chromaSubsampling, density } = await sharp(file).metadata();
  assert.deepEqual([isProgressive, chromaSubsampling, density], [false, '4:2:0', 300]);
});

test("in every mode, a JPEG is about as faithful as libjpeg's", async () => {
  for (const source of [picture(1), picture(3)]) {
    const channels = source.shape[2];
    for (let mode = 0; mode < 8; mode++) {
      const [progressive, optimize, downsample] = [1, 2, 4].map((bit) => Boolean(mode & bit));
      const file = await encodeJpeg(tensorOf(source), '', 95, progressive, optimize, downsample);
      const chromaSubsampling = downsample && channels === 3 ? '4:2:0' : '4:4:4';
      const metadata = await sharp(file).metadata();
      assert.equal(metadata.channels, channels);
      assert.equal(file[jpegSegment(Buffer.from(file), progressive ? PROGRESSIVE : BASELINE) + 9], channels);
      if (channels === 3) assert.equal(metadata.chromaSubsampling, chromaSubsampling);

      const theirs = await source.sharp().jpeg({ quality: 95, chromaSubsampling }).toBuffer();
      const decoded = await read(file, channels);
      const [loss, theirLoss] = [decoded, await read(theirs, channels)].map((image) =>
        meanDifference(image, source),
      );
      assert.ok(loss <= theirLoss * 1.1, `mode ${mode} loses ${loss} levels against ${theirLoss}`);
      assertPixels(decodeJpeg(file), decoded);
    }
  }
});

test('lower quality and optimizeSize make a JPEG smaller', async () => {
  const image = tensorOf(picture());
  const length = async (...args) => (await encodeJpeg(image, 'rgb', ...args)).length;
  assert.ok((await length(0)) < (await length(50)));
  assert.ok((await length(50)) < (await length(100)));
  assert.ok((await length(50, false, true)) < (await length(50)));
});

test('density and XMP are written', async () => {
  const xmp = '<x:xmpmeta xmlns:x="adobe:ns:meta/">é</x:xmpmeta>';
  const file = Buffer.from(
    await encodeJpeg(tensorOf(picture()), '', 95, false, false, true, 'cm', 40, 50, xmp),
  );
  const unit = jpegSegment(file, JFIF) + 11;
  assert.deepEqual([...file.subarray(unit, unit + 5)], [2, 0, 40, 0, 50]);
  assert.equal((await sharp(file).metadata()).xmp.toString(), xmp);
});

test('bad arguments reject with a code', async () => {
  const image = tf.zeros([2, 2, 3]);
  const defaults = ['', 95, false, false, true];
  for (const [expected, encode] of [
    [coded('SHAPE'), () => encodePng(tf.zeros([0, 4, 3]))],
    [coded('SHAPE'), () => encodePng(tf.zeros([0, 4, 4, 3]))],
    [coded('SHAPE'), () => encodePng(tf.zeros([4, 4]))],
    [coded('SHAPE', /1 to 4 channels/), () => encodePng(tf.zeros([2, 2, 5]))],
    [coded('SHAPE'), () => encodeJpeg(tf.zeros([0, 4, 3]))],
    [coded('SHAPE'), () => encodeJpeg(tf.zeros([1, 2, 2, 3]))],
    [coded('SHAPE', /65500/), () => encodeJpeg(tf.zeros([1, 70000, 1]))],
    [coded('SHAPE', /1 or 3 channels/), () => encodeJpeg(tf.zeros([2, 2, 4]))],
    [coded('SHAPE', /grayscale/), () => encodeJpeg(image, 'grayscale')],
    [coded('DTYPE'), () => encodePng(tf.tensor3d(['a'], [1, 1, 1]))],
    [coded('INVALID_ARGUMENT', /tensor/), () => encodePng([[[1]]])],
    [coded('INVALID_ARGUMENT', /compression/), () => encodePng(image, 10)],
    [coded('INVALID_ARGUMENT', /format/), () => encodeJpeg(image, 'cmyk')],
    [coded('INVALID_ARGUMENT', /quality/), () => encodeJpeg(image, '', 101)],
    [coded('INVALID_ARGUMENT', /densityUnit/), () => encodeJpeg(image, ...defaults, 'mm')],
    [coded('INVALID_ARGUMENT', /xDensity/), () => encodeJpeg(image, ...defaults, 'in', 70000)],
    [
      coded('INVALID_ARGUMENT', /xmpMetadata/),
      () => encodeJpeg(image, ...defaults, 'in', 1, 1, 'x'.repeat(70000)),
    ],
  ]) {
    await assert.rejects(encode(), expected, String(encode));
  }
});
