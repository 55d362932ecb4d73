// What only `decodeImageAsync` and `probeImage` do.

const assert = require('node:assert/strict');
const { getEventListeners } = require('node:events');
const { test } = require('node:test');
const { setImmediate: nextTurn } = require('node:timers/promises');
const zlib = require('node:zlib');
const sharp = require('sharp');
const tf = require('../..');
const { runtime } = require('../../dist/runtime');
const { eventually } = require('../support/engine_checks');
const { assertNear, assertPixels, coded, reference, take } = require('../support/image_checks');
const { ascii, bmp, gif, picture, png, pngChunk, u16le, u32be, u32le } = require('../support/image_files');

const { decodeImage, decodeImageAsync, decodeJpeg, probeImage } = tf.node;
const shapeOf = async (file, options) => take(await decodeImageAsync(file, options)).shape;
const [RED, BLUE, WHITE, CLEAR] = [
  [255, 0, 0, 255],
  [0, 0, 255, 255],
  [255, 255, 255, 255],
  [0, 0, 0, 0],
];

/** Nine frames of 5 by 67 pixels. */
const nineFrames = () =>
  sharp(picture().data, { raw: { height: 45, width: 67, channels: 3, pageHeight: 5 } });

/** One row of three RGBA pixels. Without `poster`, the first frame is the picture for viewers that cannot animate. */
function apng(frames, poster) {
  const deflated = (row) => zlib.deflateSync(Buffer.from([0, ...row.flat()]));
  const chunks = frames.flatMap(({ row, left = 0, disposal = 0, blends = 0 }, index) => [
    ['fcTL', [...u32be(2 * index, row.length, 1, left, 0, 0), disposal, blends]],
    index === 0 && !poster ? ['IDAT', deflated(row)] : ['fdAT', [...u32be(2 * index + 1), ...deflated(row)]],
  ]);
  const start = [
    ['IHDR', [...u32be(3, 1), 8, 6, 0, 0, 0]],
    ['acTL', u32be(frames.length, 0)],
  ];
  const all = [...start, ...(poster ? [['IDAT', deflated(poster)]] : []), ...chunks, ['IEND', []]];
  return Buffer.from([...ascii('\x89PNG\r\n\x1a\n'), ...all.flatMap(pngChunk)]);
}

/** Pages of one grey row each. The last leads back to the first. */
function pagedTiff(pages) {
  const file = [...ascii('II*\0'), ...u32le(8)];
  for (const [index, { row, kind = 0 }] of pages.entries()) {
    const pixelsAt = file.length + 2 + 6 * 12 + 4;
    const tags = { 254: kind, 256: row.length, 257: 1, 258: 8, 262: 1, 273: pixelsAt };
    const entries = Object.entries(tags).flatMap(([tag, value]) => [
      ...u16le(Number(tag), 4),
      ...u32le(1, value),
    ]);
    file.push(
      ...u16le(6),
      ...entries,
      ...u32le(index + 1 < pages.length ? pixelsAt + row.length : 8),
      ...row,
    );
  }
  return Buffer.from(file);
}

test('minSide takes the smallest scale of a JPEG that keeps both sides long enough', async () => {
  for (const options of [{}, { chromaSubsampling: '4:4:4' }, { progressive: true }]) {
    const file = await picture(3, 401, 650).sharp().jpeg(options).toBuffer();
    for (const [minSide, ratio] of [
      [1, 8],
      [51, 8],
      [52, 4],
      [101, 4],
      [102, 2],
      [202, 1],
      [5000, 1],
    ]) {
      assertPixels(await decodeImageAsync(file, { minSide }), take(decodeJpeg(file, 3, ratio)));
    }
  }
  const sideways = await picture(3, 400, 640).sharp().withMetadata({ orientation: 6 }).jpeg().toBuffer();
  assert.deepEqual(await shapeOf(sideways, { minSide: 50, autoOrient: true }), [80, 50, 3]);
  assert.deepEqual(await shapeOf(await picture().sharp().png().toBuffer(), { minSide: 2 }), [45, 67, 3]);
});

test('frames are evenly spaced from the first to the last, in each animated format', async () => {
  for (const image of [
    nineFrames().gif(),
    nineFrames().webp({ lossless: true }),
    nineFrames().tiff({ compression: 'lzw' }),
  ]) {
    const file = await image.toBuffer();
    const { data } = await reference(sharp(file, { pages: -1 }).removeAlpha());
    const frame = (number) => [...data.subarray(number * 5 * 67 * 3, (number + 1) * 5 * 67 * 3)];
    for (const [frames, numbers] of [
      [1, [0]],
      [2, [0, 8]],
      [4, [0, 3, 5, 8]],
      [Infinity, [0, 1, 2, 3, 4, 5, 6, 7, 8]],
    ]) {
      const expected = { shape: [numbers.length, 5, 67, 3], data: numbers.map(frame) };
      assertPixels(await decodeImageAsync(file, { frames, channels: 3 }), expected);
    }
    assert.equal(probeImage(file).frames, 9);
  }
  assert.deepEqual(await shapeOf(await picture().sharp().jpeg().toBuffer(), { frames: 4 }), [1, 45, 67, 3]);
});

test('only the frames that are taken count against maxImagePixels', async (t) => {
  const file = await nineFrames().gif().toBuffer();
  const { maxImagePixels } = tf.tenon.configure();
  t.after(() => tf.tenon.configure({ maxImagePixels }));
  tf.tenon.configure({ maxImagePixels: 2 * 5 * 67 });
  assert.deepEqual(await shapeOf(file, { frames: 2 }), [2, 5, 67, 3]);
  await assert.rejects(decodeImageAsync(file, { frames: 3 }), coded('IMAGE_TOO_LARGE'));
});

test('an animation that would take too long to get through is refused', async () => {
  const hugeFrame = [0x2c, ...u16le(0, 0, 8000, 8000), 0, 2, 1, 0x2c, 0];
  const file = Buffer.from([
    ...ascii('GIF89a'),
    ...u16le(8000, 8000),
    0,
    0,
    0,
    ...Array(20).fill(hugeFrame).flat(),
  ]);
  await assert.rejects(decodeImageAsync(file, { frames: 2 }), coded('IMAGE_TOO_LARGE', /pixels in all/));
});

test("an APNG's frames are blended and disposed of, and a separate still picture comes first", async () => {
  const frames = [
    { row: [RED, RED, RED] },
    { row: [BLUE, CLEAR], left: 1, disposal: 2, blends: 1 },
    { row: [WHITE], disposal: 1 },
    { row: [CLEAR], left: 2 },
  ];
  const data = [
    [RED, RED, RED],
    [RED, BLUE, RED],
    [WHITE, RED, RED],
    [CLEAR, RED, CLEAR],
  ];
  assertPixels(await decodeImageAsync(apng(frames), { frames: 9 }), { shape: [4, 1, 3, 4], data });
  assertPixels(await decodeImageAsync(apng(frames), { frames: 2 }), {
    shape: [2, 1, 3, 4],
    data: [data[0], data[3]],
  });
  assertPixels(await decodeImageAsync(apng(frames)), { shape: [1, 3, 4], data: data[0] });
  assert.deepEqual(await shapeOf(apng(frames).subarray(0, -20), { frames: 9 }), [3, 1, 3, 4]);

  const poster = [BLUE, BLUE, BLUE];
  assertPixels(await decodeImageAsync(apng(frames, poster), { frames: 9 }), {
    shape: [5, 1, 3, 4],
    data: [poster, ...data],
  });
  const overhanging = apng([frames[0], { row: [RED, RED], left: 2 }]);
  await assert.rejects(decodeImageAsync(overhanging, { frames: 2 }), coded('IMAGE_CORRUPT', /does not fit/));
});

test("a TIFF's pages may differ in size, and its thumbnails are no pages", async () => {
  const file = pagedTiff([{ row: [1, 2] }, { row: [9], kind: 1 }, { row: [3, 4, 5] }]);
  assertPixels(await decodeImageAsync(file, { frames: 9 }), {
    shape: [2, 1, 3, 1],
    data: [1, 2, 0, 3, 4, 5],
  });
  const onWhite = await decodeImageAsync(file, { frames: 9, channels: 1, background: 'white' });
  assertPixels(onWhite, { shape: [2, 1, 3, 1], data: [1, 2, 255, 3, 4, 5] });
  assertPixels(await decodeImageAsync(file), { shape: [1, 2, 1], data: [1, 2] });
});

test('a background shows through transparency, as in sharp', async () => {
  const source = () => picture(4).sharp();
  const images = [
    source().png(),
    source().webp(),
    source().tiff({ compression: 'lzw' }),
    source().avif({ effort: 0 }),
    picture(2).sharp().png(),
  ];
  for (const image of images) {
    const file = await image.toBuffer();
    const rgba = await sharp(file).toColourspace('srgb').png().toBuffer();
    const expected = await reference(sharp(rgba).flatten({ background: '#ff8800' }));
    for (const background of ['#f80', '#FF8800', [255, 136, 0]]) {
      assertNear(await decodeImageAsync(file, { background }), expected, 1, probeImage(file).format);
    }
  }
});

test('a background also shows through a colour key, and leaves opaque pictures alone', async () => {
  const background = [7, 8, 9];
  const keyed = png({
    colourType: 2,
    width: 2,
    rows: [[1, 2, 3, 4, 5, 6]],
    chunks: { tRNS: [0, 1, 0, 2, 0, 3] },
  });
  assertPixels(await decodeImageAsync(keyed, { background }), { shape: [1, 2, 3], data: [7, 8, 9, 4, 5, 6] });
  const holed = gif({
    width: 2,
    height: 1,
    palette: [
      [1, 2, 3],
      [4, 5, 6],
    ],
    frames: [{ rows: [[0, 1]], transparent: 0 }],
  });
  assertPixels(await decodeImageAsync(holed, { background }), {
    shape: [1, 1, 2, 3],
    data: [7, 8, 9, 4, 5, 6],
  });
  const unusedAlpha = bmp({ width: 1, height: 1, bits: 32, rows: [[3, 2, 1, 0]] });
  assertPixels(await decodeImageAsync(unusedAlpha, { background }), { shape: [1, 1, 3], data: [1, 2, 3] });
  const grey = await picture(1).sharp().jpeg().toBuffer();
  assertPixels(await decodeImageAsync(grey, { background }), take(decodeImage(grey)));
});

test('an unknown or a bad option is an error that names it', async () => {
  const file = await picture().sharp().png().toBuffer();
  for (const options of [
    { minside: 299 },
    ...[0, 1.5, '299', Number.NaN, null].flatMap((count) => [{ minSide: count }, { frames: count }]),
    ...['red', '#12345', [1, 2], [0, 0, 256], 0, null].map((background) => ({ background })),
    { signal: {} },
    { frames: 2, expandAnimations: false },
  ]) {
    await assert.rejects(
      decodeImageAsync(file, options),
      coded('INVALID_ARGUMENT', new RegExp(Object.keys(options)[0])),
    );
  }
});

test('probeImage needs only the headers, and ignores the pixel limit', async () => {
  const source = (channels) => picture(channels, 300, 200).sharp();
  for (const [format, channels, orientation, image] of [
    ['jpeg', 3, 6, source(3).withMetadata({ orientation: 6 })],
    ['png', 2, 1, source(2)],
    ['gif', 3, 1, source(3)],
    ['webp', 4, 1, source(4)],
    ['avif', 3, 1, source(3)],
  ]) {
    const file = await image.toFormat(format, format === 'avif' ? { effort: 0 } : {}).toBuffer();
    const expected = { format, width: 200, height: 300, channels, frames: 1, orientation };
    assert.deepEqual([probeImage(file), probeImage(file.subarray(0, -200))], [expected, expected]);
  }
  const expected = { width: 90_000, height: 80_000, channels: 3, frames: 1, orientation: 1 };
  assert.deepEqual(probeImage(png({ colourType: 2, ...expected, rows: [] })), { format: 'png', ...expected });
  assert.deepEqual(probeImage(bmp({ bits: 24, ...expected })), { format: 'bmp', ...expected });
  assert.throws(() => probeImage(Buffer.from('<svg/>')), coded('IMAGE_FORMAT', /SVG/));
  assert.throws(() => probeImage('photo.png'), coded('INVALID_ARGUMENT'));
});

test('an aborted decode rejects and frees its memory, whether it waits, runs or has not begun', async () => {
  const large = () => sharp({ create: { width: 2500, height: 2500, channels: 3, background: 'teal' } });
  const reason = new Error('the client has gone');
  const aborted = { name: 'AbortError', code: 'ABORT_ERR', cause: reason };
  const { liveBytes } = tf.tenon.stats();
  const headroom = () => runtime.session.headroom();
  const room = headroom();
  for (const image of [large().jpeg(), large().png(), large().webp({ effort: 0 }), large().tiff()]) {
    const file = await image.toBuffer();
    await assert.rejects(decodeImageAsync(file, { signal: AbortSignal.abort(reason) }), aborted);
    const controller = new AbortController();
    const decodes = Array.from({ length: 6 }, () => decodeImageAsync(file, { signal: controller.signal }));
    // No result can arrive before the event loop turns, so all six are still open.
    while (tf.tenon.stats().liveBytes === liveBytes);
    controller.abort(reason);
    await Promise.all(decodes.map((decode) => assert.rejects(decode, aborted)));
    await eventually(() => headroom() === room);
  }
});

test('a signal that does not fire changes nothing, and keeps no listener', async () => {
  const { signal } = new AbortController();
  assertPixels(await decodeImageAsync(await picture().sharp().png().toBuffer(), { signal }), picture());
  await assert.rejects(decodeImageAsync(Buffer.from('text'), { signal }), coded('IMAGE_FORMAT'));
  await nextTurn();
  assert.deepEqual(getEventListeners(signal, 'abort'), []);
});
