// TIFF across its options. sharp's libtiff is the reference.

const assert = require('node:assert/strict');
const { test } = require('node:test');
const zlib = require('node:zlib');
const sharp = require('sharp');
const tf = require('../..');
const { assertNear, assertPixels, coded, reference } = require('../support/image_checks');
const { pack, picture, tiff } = require('../support/image_files');

const { decodeImage } = tf.node;
const TAGS = {
  width: 256,
  height: 257,
  bits: 258,
  compression: 259,
  photometric: 262,
  fillOrder: 266,
  samples: 277,
  rowsPerStrip: 278,
  planar: 284,
  predictor: 317,
  tileWidth: 322,
  tileHeight: 323,
  extra: 338,
};
const DEFLATE = 8;

const reversed = (byte) => Number.parseInt([...byte.toString(2).padStart(8, '0')].reverse().join(''), 2);
const range = (count) => [...Array(count).keys()];

/** `picture` in a TIFF with these tags. */
function encode({ shape: [height, width, samples], data }, options) {
  const { bits = 8, planar, predictor, fillOrder, compression, tileWidth } = options;
  const [down, across] = [options.tileHeight ?? options.rowsPerStrip ?? height, tileWidth ?? width];
  const piece = (plane, top, left) => {
    const level = (y, x, sample) =>
      y < height && x < width ? data[(y * width + x) * samples + sample] >> (8 - bits) : 0;
    const stored = (y, x, sample) =>
      (level(y, x, sample) - (predictor && x > left ? level(y, x - 1, sample) : 0)) & 255;
    const row = (y) => range(across).flatMap((x) => plane.map((sample) => stored(top + y, left + x, sample)));
    const bytes = range(tileWidth ? down : Math.min(down, height - top)).flatMap((y) => pack(row(y), bits));
    const packed = compression === DEFLATE ? [...zlib.deflateSync(Buffer.from(bytes))] : bytes;
    return fillOrder === 2 ? packed.map(reversed) : packed;
  };
  const planes = planar === 2 ? range(samples).map((sample) => [sample]) : [range(samples)];
  const strips = planes.flatMap((plane) =>
    range(Math.ceil(height / down)).flatMap((y) =>
      range(Math.ceil(width / across)).map((x) => piece(plane, y * down, x * across)),
    ),
  );
  const named = {
    width,
    height,
    samples,
    photometric: samples < 3 ? 1 : 2,
    ...options,
    bits: Array(samples).fill(bits),
  };
  return tiff({
    tags: Object.fromEntries(Object.entries(named).map(([name, value]) => [TAGS[name], [value].flat()])),
    strips,
  });
}

test('planes, tiles, predictors and bit order combine freely', async () => {
  for (const layout of [
    {},
    { rowsPerStrip: 7 },
    { tileWidth: 32, tileHeight: 16 },
    { tileWidth: 128, tileHeight: 64 },
  ]) {
    for (const coding of [
      {},
      { fillOrder: 2 },
      { compression: DEFLATE, predictor: 2 },
      { compression: DEFLATE, fillOrder: 2 },
    ]) {
      for (const planar of [1, 2]) {
        const options = { ...layout, ...coding, planar };
        assertPixels(decodeImage(encode(picture(), options)), picture(), JSON.stringify(options));
      }
    }
  }
  assertPixels(
    decodeImage(encode(picture(4), { planar: 2, extra: 2, tileWidth: 16, tileHeight: 16 })),
    picture(4),
  );
});

test('shallow grey, in either bit order and either polarity, decodes as in libtiff', async () => {
  for (const bits of [1, 2, 4, 8]) {
    for (const options of [{}, { fillOrder: 2 }, { photometric: 0 }, { tileWidth: 32, tileHeight: 16 }]) {
      const file = encode(picture(1), { bits, ...options });
      assertPixels(
        decodeImage(file, 3),
        await reference(sharp(file)),
        `${bits} bits, ${JSON.stringify(options)}`,
      );
    }
  }
});

test('premultiplied alpha gives straight colours', async () => {
  for (const channels of [2, 4]) {
    const { shape, data } = picture(channels);
    const alphaOf = (at) => data[at - (at % channels) + channels - 1];
    const premultiplied = data.map((level, at) =>
      (at + 1) % channels ? (level * alphaOf(at)) / 255 + 0.5 : level,
    );
    const file = encode({ shape, data: premultiplied }, { extra: 1 });
    assertNear(decodeImage(file, 4), await reference(sharp(file)), 0.5);
  }
});

test("flat areas decode under each of libtiff's lossless compressions", async () => {
  const [height, width] = [300, 280];
  const data = Buffer.alloc(height * width * 3).map((_, at) => (at % 50_000 < 30_000 ? 255 : at >> 12));
  for (const compression of ['lzw', 'deflate', 'packbits']) {
    for (const layout of [
      {},
      { tile: true },
      { tile: true, tileWidth: 64, tileHeight: 64, predictor: 'none' },
    ]) {
      const file = await sharp(data, { raw: { height, width, channels: 3 } })
        .tiff({ compression, ...layout })
        .toBuffer();
      assertPixels(decodeImage(file), { shape: [height, width, 3], data }, compression);
    }
  }
});

test('tiles of JPEG or WebP, and a pyramid of them, decode as in libtiff', async () => {
  for (const compression of ['jpeg', 'webp']) {
    const options = { compression, tile: true, tileWidth: 32, tileHeight: 32, pyramid: true };
    const file = await picture().sharp().tiff(options).toBuffer();
    assertNear(decodeImage(file), await reference(sharp(file)), 0.1, compression);
  }
});

test('a compression that is not read is named', () => {
  const file = encode(picture(), { compression: 34712 });
  assert.throws(() => decodeImage(file), coded('IMAGE_FORMAT', /JPEG 2000 compression/));
});
