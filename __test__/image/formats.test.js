const assert = require('node:assert/strict');
const { describe, test } = require('node:test');
const sharp = require('sharp');
const tf = require('../..');
const { assertNear, assertPixels, coded, reference, take } = require('../support/image_checks');
const { animation, bmp, gif, pack, picture, png, tiff, u16le, u32be } = require('../support/image_files');

const { decodeBmp, decodeGif, decodeImage, decodePng } = tf.node;
const [RED, GREEN, BLUE, BLACK] = [
  [255, 0, 0],
  [0, 255, 0],
  [0, 0, 255],
  [0, 0, 0],
];
const palette = [RED, GREEN, BLUE];
const row = (...pixels) => ({ shape: [1, pixels.length, pixels[0].length], data: pixels });

/** `source` with another number of channels, by tfjs-node's rules. */
function withChannels({ shape: [height, width, stored], data }, channels) {
  const pixels = Array.from({ length: height * width }, (_, at) => {
    const pixel = [...data.subarray(at * stored, (at + 1) * stored)];
    const [r, g, b, alpha = 255] = stored < 3 ? [pixel[0], pixel[0], ...pixel] : pixel;
    const grey = (9797 * r + 19234 * g + 3737 * b) >> 15;
    return { 0: pixel, 1: [grey], 3: [r, g, b], 4: [r, g, b, alpha] }[channels];
  });
  return { shape: [height, width, channels || stored], data: pixels };
}

function assertEveryChannelCount(file, source, name) {
  for (const channels of [0, 1, 3, 4]) {
    assertPixels(
      decodeImage(file, channels),
      withChannels(source, channels),
      `${name} to ${channels} channels`,
    );
  }
}

describe('PNG', () => {
  test('every colour type, plain or interlaced, converts to every channel count', async () => {
    for (const source of [1, 2, 3, 4].map((channels) => picture(channels))) {
      for (const progressive of [false, true]) {
        const file = await source.sharp().png({ progressive }).toBuffer();
        assertEveryChannelCount(file, source, `${source.shape}, interlaced ${progressive}`);
      }
    }
  });

  test('16 bits keep the high byte, and fewer than 8 are stretched', () => {
    assertPixels(
      decodePng(png({ colourType: 0, bits: 16, width: 2, rows: [[0x01ff, 0xfe00]] })),
      row([1], [254]),
    );
    assertPixels(
      decodePng(png({ colourType: 0, bits: 2, width: 3, rows: [[0, 1, 3]] })),
      row([0], [85], [255]),
    );
  });

  test("a palette's transparency adds a channel", () => {
    const image = { colourType: 3, bits: 4, width: 2, rows: [[0, 2]] };
    assertPixels(decodePng(png({ ...image, chunks: { PLTE: palette.flat() } })), row(RED, BLUE));
    const translucent = png({ ...image, chunks: { PLTE: palette.flat(), tRNS: [9] } });
    assertPixels(decodePng(translucent), row([...RED, 9], [...BLUE, 255]));
  });

  test('a colour key shows only with 4 channels', () => {
    const file = png({
      colourType: 2,
      width: 2,
      rows: [[...RED, ...BLUE]],
      chunks: { tRNS: [0, 255, 0, 0, 0, 0] },
    });
    assertPixels(decodePng(file), row(RED, BLUE));
    assertPixels(decodePng(file, 4), row([...RED, 0], [...BLUE, 255]));
  });

  test('gamma leaves colour alone, and makes grey mix in linear light', () => {
    const expected = Math.round(255 * (Math.round(0.299 * 255) / 255) ** 0.45455);
    for (const chunks of [{ gAMA: u32be(45455) }, { sRGB: [0] }]) {
      const file = png({ colourType: 2, width: 2, rows: [[...RED, 7, 7, 7]], chunks });
      assertPixels(decodePng(file), row(RED, [7, 7, 7]));
      assertPixels(decodePng(file, 1), row([expected], [7]));
    }
  });
});

describe('GIF', () => {
  const background = { rows: [[0, 0, 0]] };
  const strip = (...frames) => gif({ width: 3, height: 1, palette, frames });
  const frames = (...rows) => ({ shape: [rows.length, 1, 3, 3], data: rows });

  test('each disposal mode decides what the next frame is drawn on', () => {
    for (const [disposal, left] of [
      [0, GREEN],
      [1, GREEN],
      [2, BLACK],
      [3, RED],
    ]) {
      const file = strip(background, { rows: [[1]], disposal }, { rows: [[2]], left: 2 });
      const expected = frames([RED, RED, RED], [GREEN, RED, RED], [left, RED, BLUE]);
      assertPixels(decodeGif(file), expected, `disposal ${disposal}`);
    }
  });

  test('transparency shows the frame before, or black', () => {
    const file = strip({ rows: [[0, 1, 1]], transparent: 0 }, { rows: [[0, 0, 2]], transparent: 0 });
    assertPixels(decodeGif(file), frames([BLACK, GREEN, GREEN], [BLACK, GREEN, BLUE]));
  });

  test('a frame may have its own palette, and is clipped to the screen', () => {
    const file = strip(background, {
      rows: [
        [0, 0],
        [0, 0],
      ],
      left: 2,
      palette: [[1, 2, 3]],
    });
    assertPixels(decodeGif(file), frames([RED, RED, RED], [RED, RED, [1, 2, 3]]));
  });

  test('there is a frame axis unless expandAnimations is false, and channels is ignored', () => {
    assertPixels(decodeImage(strip(background), 1), frames([RED, RED, RED]));
    assertPixels(decodeImage(strip(background, { rows: [[1]] }), 4, 'int32', false), row(RED, RED, RED));
  });

  test('the trailer may be missing', () => {
    assertPixels(decodeGif(strip(background).subarray(0, -1)), frames([RED, RED, RED]));
  });

  test("an interlaced animation matches sharp's decoding", async () => {
    const file = await animation().gif({ progressive: true }).toBuffer();
    const { data } = await reference(sharp(file, { animated: true }).removeAlpha());
    assertPixels(decodeImage(file), { shape: [3, 15, 67, 3], data });
  });
});

describe('BMP', () => {
  test('rows run bottom-up or top-down, under any header', () => {
    const rows = [
      [1, 2, 3],
      [4, 5, 6],
    ];
    for (const headerLength of [12, 40, 108, 124]) {
      const file = bmp({ width: 1, height: 2, bits: 24, rows, headerLength });
      assertPixels(decodeBmp(file), { shape: [2, 1, 3], data: [6, 5, 4, 3, 2, 1] });
    }
    const topDown = bmp({ width: 1, height: -2, bits: 24, rows });
    assertPixels(decodeImage(topDown, 4), { shape: [2, 1, 4], data: [3, 2, 1, 255, 6, 5, 4, 255] });
  });

  test('32 bits have alpha, and bit fields are scaled', () => {
    const pixel = (bits, bytes, masks) => bmp({ width: 1, height: 1, bits, rows: [bytes], masks });
    assertPixels(decodeBmp(pixel(32, [1, 2, 3, 4])), row([3, 2, 1, 4]));
    assertPixels(decodeBmp(pixel(32, [1, 2, 3, 4]), 3), row([3, 2, 1]));
    assertPixels(decodeBmp(pixel(32, [1, 2, 3, 4], [0xff, 0xff00, 0xff0000])), row([1, 2, 3, 255]));
    assertPixels(decodeBmp(pixel(16, u16le(0x7c10))), row([255, 0, 132]));
    assertPixels(decodeBmp(pixel(16, u16le(0x07e0), [0xf800, 0x07e0, 0x001f])), row(GREEN));
  });

  test('a palette is applied, and a grey one gives one channel', () => {
    for (const [bits, headerLength] of [
      [1, 40],
      [4, 40],
      [8, 40],
      [8, 12],
    ]) {
      const image = { width: 3, height: 1, bits, headerLength, rows: [pack([1, 0, 1], bits)] };
      assertPixels(decodeBmp(bmp({ ...image, palette: [RED, BLUE] })), row(BLUE, RED, BLUE));
      assertPixels(decodeBmp(bmp({ ...image, palette: [BLACK, [9, 9, 9]] })), row([9], [0], [9]));
    }
  });

  test('run-length codes repeat, quote and skip', () => {
    const [endLine, endImage, skipTwo] = [
      [0, 0],
      [0, 1],
      [0, 2, 2, 0],
    ];
    const expected = { shape: [2, 3, 3], data: [RED, RED, BLUE, GREEN, BLUE, GREEN] };
    const image = { width: 3, height: 2, palette };
    const eight = [0, 3, 1, 2, 1, 0, ...endLine, ...skipTwo, 1, 2, ...endImage];
    const four = [3, 0x12, ...endLine, 0, 3, 0x00, 0x20, ...endImage];
    assertPixels(decodeBmp(bmp({ ...image, bits: 8, coded: eight })), expected);
    assertPixels(decodeBmp(bmp({ ...image, bits: 4, coded: four })), expected);
    const cut = bmp({ ...image, bits: 8, coded: eight.slice(0, 8) });
    assert.throws(() => decodeBmp(cut), coded('IMAGE_CORRUPT', /cut off/));
  });

  test('one channel cannot be asked for', () => {
    const file = bmp({ width: 1, height: 1, bits: 24, rows: [RED] });
    assert.throws(() => decodeBmp(file, 1), coded('INVALID_ARGUMENT', /must be 0, 3 or 4 for BMP/));
  });
});

describe('WebP', () => {
  test('lossless files convert to every channel count', async () => {
    for (const source of [picture(3), picture(4)]) {
      assertEveryChannelCount(await source.sharp().webp({ lossless: true }).toBuffer(), source, source.shape);
    }
  });

  test('lossy files decode as in libwebp', async () => {
    for (const channels of [3, 4]) {
      const file = await picture(channels).sharp().webp().toBuffer();
      assertPixels(decodeImage(file), await reference(sharp(file)));
    }
  });

  test('an animation has a frame axis', async () => {
    const file = await animation().webp({ lossless: true }).toBuffer();
    const { data } = picture();
    assertPixels(decodeImage(file, 3), { shape: [3, 15, 67, 3], data });
    const first = { shape: [15, 67, 3], data: data.subarray(0, 15 * 67 * 3) };
    assertPixels(decodeImage(file, 3, 'int32', false), first);
  });
});

describe('TIFF', () => {
  const [WIDTH, HEIGHT, BITS, PHOTOMETRIC, SAMPLES, PLANAR, COLOUR_MAP, SAMPLE_FORMAT] = [
    256, 257, 258, 262, 277, 284, 320, 339,
  ];
  const twoPixels = (tags, ...strips) => tiff({ tags: { [WIDTH]: [2], [HEIGHT]: [1], ...tags }, strips });

  test('every colour type converts to every channel count', async () => {
    for (const source of [1, 2, 3, 4].map((channels) => picture(channels))) {
      assertEveryChannelCount(
        await source.sharp().tiff({ compression: 'lzw' }).toBuffer(),
        source,
        source.shape,
      );
    }
  });

  test('strips, tiles and BigTIFF decode under each lossless compression', async () => {
    for (const compression of ['none', 'lzw', 'deflate', 'packbits']) {
      for (const layout of [{}, { tile: true, tileWidth: 32, tileHeight: 16 }, { bigtiff: true }]) {
        const file = await picture()
          .sharp()
          .tiff({ compression, ...layout })
          .toBuffer();
        assertPixels(decodeImage(file), picture(), `${compression} ${JSON.stringify(layout)}`);
      }
    }
  });

  test('JPEG and fax compression decode as in libtiff', async () => {
    for (const quality of [80, 95]) {
      const file = await picture().sharp().tiff({ compression: 'jpeg', quality }).toBuffer();
      assertNear(decodeImage(file), await reference(sharp(file)), 0, `quality ${quality}`);
    }
    const fax = await picture(1)
      .sharp()
      .tiff({ compression: 'ccittfax4', bitdepth: 1, miniswhite: true })
      .toBuffer();
    assertPixels(decodeImage(fax, 3), await reference(sharp(fax)));
  });

  test('16 bits, palettes, planes and CMYK', () => {
    const deep = twoPixels({ [BITS]: [16], [PHOTOMETRIC]: [1] }, u16le(0x01ff, 0xfe00));
    assertPixels(decodeImage(deep), row([1], [254]));
    const colourMap = [0xffff, 0, 0, 0, 0, 0xffff];
    const indexed = twoPixels({ [BITS]: [1], [PHOTOMETRIC]: [3], [COLOUR_MAP]: colourMap }, pack([1, 0], 1));
    assertPixels(decodeImage(indexed), row(BLUE, RED));
    const planar = twoPixels(
      { [BITS]: [8, 8, 8], [PHOTOMETRIC]: [2], [SAMPLES]: [3], [PLANAR]: [2] },
      [1, 2],
      [3, 4],
      [5, 6],
    );
    assertPixels(decodeImage(planar), row([1, 3, 5], [2, 4, 6]));
    const cmyk = twoPixels(
      { [BITS]: [8, 8, 8, 8], [PHOTOMETRIC]: [5], [SAMPLES]: [4] },
      [0, 255, 255, 0, 0, 0, 0, 55],
    );
    assertPixels(decodeImage(cmyk), row(RED, [200, 200, 200]));
  });

  test('signed samples are refused', () => {
    const file = twoPixels({ [BITS]: [8], [PHOTOMETRIC]: [1], [SAMPLE_FORMAT]: [2] }, [1, 2]);
    assert.throws(() => decodeImage(file), coded('IMAGE_FORMAT', /TIFF: signed/));
  });
});

test('EXIF orientation is applied only on request', async () => {
  for (const [format, options] of [
    ['jpeg'],
    ['png'],
    ['webp', { lossless: true }],
    ['tiff', { compression: 'lzw' }],
  ]) {
    for (let orientation = 1; orientation <= 8; orientation++) {
      const file = await picture().sharp().withMetadata({ orientation }).toFormat(format, options).toBuffer();
      const upright = await reference(sharp(file, { ignoreIcc: true }).autoOrient());
      const name = `${format} in orientation ${orientation}`;
      assertPixels(decodeImage(file, 3, 'int32', true, { autoOrient: true }), upright, name);
      assertPixels(await tf.node.decodeImageAsync(file, { autoOrient: true }), upright, name);
      assert.deepEqual(take(decodeImage(file)).shape, [45, 67, 3], name);
    }
  }
});
