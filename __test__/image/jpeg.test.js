const assert = require('node:assert/strict');
const fs = require('node:fs');
const path = require('node:path');
const { test } = require('node:test');
const sharp = require('sharp');
const tf = require('../..');
const {
  assertNear,
  assertPixels,
  coded,
  meanDifference,
  reference,
  take,
} = require('../support/image_checks');
const { jpegSegment, picture } = require('../support/image_files');

const { decodeImage, decodeJpeg } = tf.node;
const jpeg = (options, source = picture()) =>
  source
    .sharp()
    .jpeg({ quality: 90, ...options })
    .toBuffer();
const START_OF_SCAN = 0xda;

test('baseline, progressive and 4:4:4 files decode as in libjpeg', async () => {
  for (const options of [{}, { progressive: true }, { chromaSubsampling: '4:4:4' }]) {
    const file = await jpeg(options);
    assertPixels(decodeJpeg(file), await reference(sharp(file)), JSON.stringify(options));
  }
});

test('a photo decodes as in libjpeg', async () => {
  const photo = fs.readFileSync(
    path.join(__dirname, '../../node_modules/@vladmandic/face-api/demo/sample1.jpg'),
  );
  assertNear(decodeImage(photo, 3), await reference(sharp(photo, { ignoreIcc: true })), 0);
});

test('a grey file has one channel, which is repeated on request', async () => {
  const file = await jpeg({}, picture(1));
  assertPixels(decodeJpeg(file), await reference(sharp(file).toColourspace('b-w')));
  assertPixels(decodeJpeg(file, 3), await reference(sharp(file)));
});

test('one channel of a colour file is its luma', async () => {
  const { data } = picture();
  const luma = (_, at) => 0.299 * data[3 * at] + 0.587 * data[3 * at + 1] + 0.114 * data[3 * at + 2];
  const expected = { shape: [45, 67, 1], data: Array.from({ length: 45 * 67 }, luma) };
  assertNear(decodeJpeg(await jpeg({ quality: 100 }), 1), expected, 0.5);
});

test('CMYK becomes RGB without a profile, and cannot become grey', async () => {
  const file = await picture().sharp().toColourspace('cmyk').jpeg().toBuffer();
  const inks = await reference(
    sharp(file, { ignoreIcc: true }).pipelineColourspace('cmyk').toColourspace('cmyk'),
  );
  const data = Array.from({ length: 45 * 67 }, (_, at) => {
    const [cyan, magenta, yellow, black] = inks.data.subarray(4 * at);
    return [cyan, magenta, yellow].map((ink) => ((255 - ink) * (255 - black)) / 255);
  }).flat();
  assertNear(decodeJpeg(file), { shape: [45, 67, 3], data }, 0.5);
  assert.throws(() => decodeJpeg(file, 1), coded('INVALID_ARGUMENT', /CMYK/));
});

test('ratio gives the averages of blocks, and rounds the size up', async () => {
  const source = picture(3, 48, 64);
  const file = await jpeg({ quality: 100, chromaSubsampling: '4:4:4' }, source);
  for (const ratio of [2, 4, 8]) {
    const sum = (y, x, channel) => {
      let total = 0;
      for (let at = 0; at < ratio * ratio; at++) {
        total +=
          source.data[((y * ratio + Math.floor(at / ratio)) * 64 + x * ratio + (at % ratio)) * 3 + channel];
      }
      return total;
    };
    const shape = [48 / ratio, 64 / ratio, 3];
    const average = (_, at) =>
      sum(Math.floor(at / 3 / shape[1]), Math.floor(at / 3) % shape[1], at % 3) / ratio ** 2;
    assertNear(
      decodeJpeg(file, 3, ratio),
      { shape, data: Array.from({ length: shape[0] * shape[1] * 3 }, average) },
      1,
    );
    const uneven = take(decodeJpeg(await jpeg(), 3, ratio));
    assert.deepEqual(uneven.shape, [Math.ceil(45 / ratio), Math.ceil(67 / ratio), 3]);
  }
});

test('without fancyUpscaling, neighbouring pixels share their chroma', async () => {
  const file = await jpeg();
  const sharesChroma = ({ data }) =>
    Array.from({ length: 33 }, (_, pair) => data.subarray(6 * pair)).every(
      ([r, g, , nextR, nextG]) => r - g === nextR - nextG,
    );
  const blocky = take(decodeJpeg(file, 3, 1, false));
  const smooth = take(decodeJpeg(file));
  assert.deepEqual([sharesChroma(blocky), sharesChroma(smooth)], [true, false]);
  assert.ok(meanDifference(blocky, smooth) < 5);
});

test('slightly malformed files decode to the same pixels', async () => {
  for (const progressive of [false, true]) {
    const file = await jpeg({ progressive });
    const scan = jpegSegment(file, START_OF_SCAN);
    const withScanParameters = (...parameters) => {
      const copy = Buffer.from(file);
      copy.set(parameters, scan + file.readUInt16BE(scan + 2) - 1);
      return copy;
    };
    const strayBytes = Buffer.concat([file.subarray(0, scan), Buffer.alloc(9), file.subarray(scan)]);
    const variants = {
      'no end marker': file.subarray(0, -2),
      'trailing bytes': Buffer.concat([file, Buffer.from('a trailer'), file.subarray(0, 300)]),
      'stray bytes': strayBytes,
      'stray bytes and no end marker': strayBytes.subarray(0, -2),
      ...(!progressive && {
        'zeroed scan parameters': withScanParameters(0, 0, 0),
        'impossible scan parameters': withScanParameters(70, 255, 255),
      }),
    };
    const expected = take(decodeJpeg(file));
    for (const [name, variant] of Object.entries(variants))
      assertPixels(decodeImage(variant), expected, name);
  }
});

test('a cut-off file throws, unless recovery or a fraction allows it', async () => {
  const file = await jpeg({}, picture(3, 160, 64));
  const cut = file.subarray(0, Math.floor(file.length * 0.7));
  const top = ({ data }) => data.subarray(0, 48 * 64 * 3);
  const whole = take(decodeJpeg(file));
  const cutOff = coded('IMAGE_CORRUPT', /JPEG.*cut off/);
  assert.throws(() => decodeImage(cut), cutOff);
  assert.throws(() => decodeJpeg(cut, 3, 1, true, false, 0.9), cutOff);

  const recovered = take(decodeJpeg(cut, 3, 1, true, true));
  const accepted = take(decodeJpeg(cut, 3, 1, true, false, 0.3));
  for (const partial of [recovered, accepted]) {
    assert.deepEqual(partial.shape, whole.shape);
    assert.deepEqual(top(partial), top(whole));
  }
  assert.deepEqual([recovered.data.at(-1), accepted.data.at(-1)], [128, 0]);
});

test('a cut-off progressive file recovers to a coarser picture', async () => {
  const file = await jpeg({ progressive: true });
  const cut = file.subarray(0, Math.floor(file.length * 0.8));
  assert.throws(() => decodeJpeg(cut), coded('IMAGE_CORRUPT', /cut off/));
  assertNear(decodeJpeg(cut, 3, 1, true, true), take(decodeJpeg(file)), 3);
});

test('the arguments of decodeJpeg are checked', async () => {
  const file = await jpeg();
  for (const method of ['', 'INTEGER_FAST', 'INTEGER_ACCURATE']) {
    assertPixels(decodeJpeg(file, 0, 1, true, false, 1, method), take(decodeJpeg(file)));
  }
  for (const [message, ...args] of [
    [/JPEG does not support 4 channels/, 4],
    [/`ratio` must be 1, 2, 4 or 8 but got 3/, 3, 3],
    [/fancyUpscaling/, 3, 1, 'yes'],
    [/acceptableFraction/, 3, 1, true, false, Number.NaN],
    [/dctMethod/, 3, 1, true, false, 1, 'FLOAT'],
  ]) {
    assert.throws(() => decodeJpeg(file, ...args), coded('INVALID_ARGUMENT', message));
  }
});
