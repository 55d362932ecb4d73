// Damage outside the pixels never refuses a picture, and odd but valid files decode as in sharp.

const assert = require('node:assert/strict');
const { describe, test } = require('node:test');
const sharp = require('sharp');
const tf = require('../..');
const { assertNear, assertPixels, coded, reference, take } = require('../support/image_checks');
const {
  animation,
  ascii,
  gif,
  inserted,
  jpeg,
  jpegSegment,
  picture,
  pngChunk,
  u16le,
  u32le,
} = require('../support/image_files');

const { decodeImage } = tf.node;
const leniently = (file) => reference(sharp(file, { failOn: 'none', ignoreIcc: true }));
const edited = (file, at, ...bytes) => Buffer.from(file).fill(Buffer.from(bytes), at, at + bytes.length);
const segment = (marker, body) => [0xff, marker, ...u16le(body.length + 2).reverse(), ...body];

function assertAllLike(clean, damaged) {
  const expected = take(decodeImage(clean));
  for (const [fault, file] of Object.entries(damaged)) assertPixels(decodeImage(file), expected, fault);
}

describe('JPEG', () => {
  const oddSegments = {
    'short extended XMP': segment(0xe1, ascii('http://ns.adobe.com/xmp/extension/\0abc')),
    'short EXIF': segment(0xe1, ascii('Exif\0\0II')),
    'short JFIF': segment(0xe0, ascii('JF')),
    'short colour profile': segment(0xe2, ascii('ICC_PROFILE\0')),
    'short Adobe segment': segment(0xee, ascii('Adobe')),
    'short Photoshop segment': segment(0xed, ascii('Photoshop 3.0\0' + '8BIM')),
    'empty comment': segment(0xfe, []),
    'fill bytes': [0xff, 0xff, 0xff],
  };

  for (const progressive of [false, true]) {
    test(`odd metadata changes no pixel of a ${progressive ? 'progressive' : 'baseline'} file`, async () => {
      const file = await picture().sharp().jpeg({ progressive }).toBuffer();
      for (const at of [2, jpegSegment(file, 0xda), file.length - 2]) {
        const entries = Object.entries(oddSegments).map(([name, odd]) => [
          `${name} at ${at}`,
          inserted(file, at, odd),
        ]);
        assertAllLike(file, Object.fromEntries(entries));
      }
    });
  }

  test('components may have any ids, even the same one', () => {
    const sampling = [
      [2, 2],
      [1, 1],
      [1, 1],
    ];
    const withIds = (...ids) => [ids, jpeg({ sampling, ids })];
    const files = [withIds(0, 0, 0), withIds(1, 2, 2), withIds(0, 1, 2), withIds(89, 67, 99)];
    assertAllLike(jpeg({ sampling }), Object.fromEntries(files));
  });

  test('every sampling that libjpeg decodes gives its pixels', async () => {
    const lumas = [1, 2, 3, 4].flatMap((across) => [1, 2, 3, 4].map((down) => [across, down]));
    const samplings = [
      ...lumas.filter(([across, down]) => across * down <= 8).map((luma) => [luma, [1, 1], [1, 1]]),
      [
        [2, 2],
        [2, 1],
        [1, 2],
      ],
      [
        [1, 1],
        [2, 2],
        [2, 2],
      ],
      [
        [3, 1],
        [3, 1],
        [3, 1],
      ],
      [
        [1, 1],
        [3, 1],
        [1, 1],
      ],
      [
        [4, 1],
        [2, 1],
        [1, 1],
      ],
    ];
    for (const sampling of samplings) {
      const file = jpeg({ sampling });
      assertNear(decodeImage(file), await leniently(file), 0.5, sampling.join(' '));
    }
  });

  describe('with restart markers', () => {
    const file = jpeg({
      sampling: [
        [2, 1],
        [1, 1],
        [1, 1],
      ],
      height: 96,
      hasRestarts: true,
    });
    const markers = [...file.keys()].filter((at) => file[at] === 0xff && file[at + 1] >> 3 === 0xd0 >> 3);
    const without = (from, to) => Buffer.concat([file.subarray(0, from), file.subarray(to)]);

    for (const [fault, damaged] of Object.entries({
      'a lost interval': without(markers[2], markers[3]),
      'two lost intervals': without(markers[6], markers[8]),
      'a lost marker': without(markers[4], markers[4] + 2),
      'a marker with a wrong number': edited(file, markers[1] + 1, 0xd5),
      'a repeated interval': inserted(file, markers[3], ...file.subarray(markers[2], markers[3])),
      'stray bytes before a marker': inserted(file, markers[5], 1, 2, 3, 4, 5, 6, 7, 8, 9, 10),
    })) {
      test(`${fault} leaves the other rows in place, as in libjpeg`, async () => {
        assertNear(decodeImage(damaged), await leniently(damaged), 0.5);
      });
    }
  });
});

describe('EXIF orientation', () => {
  const [BYTE, SHORT, LONG] = [1, 3, 4];
  const exif = (...entries) =>
    segment(0xe1, [
      ...ascii('Exif\0\0II*\0'),
      ...u32le(8),
      ...u16le(entries.length),
      ...entries.flat(),
      ...u32le(0),
    ]);
  const entry = (tag, type, value, count = 1) => [...u16le(tag, type), ...u32le(count, value)];
  const turned = (type = SHORT) => entry(0x112, type, 6);

  for (const [kind, segments] of Object.entries({
    'as a byte': [exif(turned(BYTE))],
    'as a long': [exif(turned(LONG))],
    'before a second EXIF segment': [exif(turned()), exif(entry(0x131, SHORT, 0))],
    'after XMP': [segment(0xe1, ascii('http://ns.adobe.com/xap/1.0/\0<x/>')), exif(turned())],
    'after a tag that points outside the segment': [exif(entry(0x10f, 2, 60_000, 20), turned())],
  })) {
    test(`is read ${kind}`, async () => {
      const plain = await picture().sharp().jpeg().toBuffer();
      const file = inserted(plain, 2, ...segments);
      assertPixels(
        await tf.node.decodeImageAsync(file, { autoOrient: true }),
        await reference(sharp(plain).rotate(90)),
      );
    });
  }
});

describe('PNG', () => {
  const AFTER_HEADER = 33;
  const badChecksum = (chunk) => [...chunk.slice(0, -1), chunk.at(-1) ^ 1];

  test('a fault outside the pixels changes none of them', async () => {
    const file = await picture().sharp().png().toBuffer();
    const end = file.length - 12;
    const odd = [
      badChecksum(pngChunk(['tEXt', ascii('a\0b')])),
      ...[
        ['iCCP', ascii('p\0\0junk')],
        ['zTXt', ascii('k\0\0junk')],
        ['gAMA', [0]],
        ['pHYs', [1]],
        ['sBIT', [99]],
      ].map(pngChunk),
      ...[
        ['tRNS', [1]],
        ['acTL', [0]],
        ['fcTL', [0]],
        ['eXIf', [0]],
        ['PLTE', [1, 2]],
        ['sRGB', [9]],
      ].map(pngChunk),
    ];
    const chunks = odd.flatMap((chunk) =>
      [AFTER_HEADER, end].map((at) => [
        `${Buffer.from(chunk.slice(4, 8))} at ${at}`,
        inserted(file, at, chunk),
      ]),
    );
    assertAllLike(file, {
      ...Object.fromEntries(chunks),
      'a wrong checksum on the end': edited(file, file.length - 1, 0),
      'a wrong checksum on the pixels': edited(file, end - 4, 1, 2, 3, 4),
      'no end': file.subarray(0, end),
      'bytes after the end': inserted(file, file.length, ascii('PK\x03\x04')),
    });
  });

  test('damaged pixels are refused', async () => {
    const file = await picture().sharp().png({ compressionLevel: 0 }).toBuffer();
    assert.throws(() => decodeImage(edited(file, 500, file[500] ^ 1)), coded('IMAGE_CORRUPT'));
  });
});

describe('GIF', () => {
  const frames = [{ rows: [[0, 1]] }, { rows: [[1, 0]] }];
  const file = gif({
    width: 2,
    height: 1,
    palette: [
      [255, 0, 0],
      [0, 0, 255],
    ],
    frames,
  });
  const FIRST_BLOCK = 13 + 3 * 128;

  test('odd blocks are passed over', () => {
    const blocks = {
      'an unknown extension': [0x21, 0x42, 2, 1, 2, 0],
      'an empty comment': [0x21, 0xfe, 0],
      'a short loop count': [0x21, 0xff, 11, ...ascii('NETSCAPE2.0'), 1, 1, 0],
      'a short application name': [0x21, 0xff, 3, ...ascii('abc'), 0],
      'a long graphic control': [0x21, 0xf9, 5, 0, 0, 0, 0, 0, 0],
      'plain text': [0x21, 0x01, 12, ...Array(12).fill(0), 1, 65, 0],
      'a spare terminator': [0],
    };
    for (const at of [FIRST_BLOCK, file.length - 1]) {
      const entries = Object.entries(blocks).map(([name, block]) => [name, inserted(file, at, block)]);
      assertAllLike(file, Object.fromEntries(entries));
    }
  });

  test('an animation that is cut off keeps its whole frames', () => {
    assertPixels(decodeImage(file.subarray(0, -8)), { shape: [1, 1, 2, 3], data: [255, 0, 0, 0, 0, 255] });
  });
});

describe('WebP', () => {
  const FLAGS = 20;

  for (const [kind, source, options] of [
    ['lossy', picture(), {}],
    ['lossy with alpha', picture(4), {}],
    ['lossless', picture(4), { lossless: true }],
    ['animated', { sharp: animation }, {}],
  ]) {
    test(`wrong flags, lengths and chunks change no pixel: ${kind}`, async () => {
      const file = await source
        .sharp()
        .withExif({ IFD0: { Artist: 'Tenon' } })
        .webp(options)
        .toBuffer();
      const withLength = (bytes) => edited(bytes, 4, ...u32le(bytes.length - 8));
      assertAllLike(file, {
        'EXIF that is announced and absent': withLength(file.subarray(0, file.indexOf('EXIF'))),
        'XMP and a profile that are announced and absent': edited(file, FLAGS, file[FLAGS] | 0x24),
        'EXIF that is cut off': file.subarray(0, -9),
        'an unknown chunk of odd length': withLength(inserted(file, 30, ascii('abcd'), u32le(1), 7, 0)),
        'bytes after the end': inserted(file, file.length, 1, 2, 3),
      });
    });
  }

  test('frames with alpha are blended as in libwebp', async () => {
    for (const options of [{}, { lossless: true }, { minSize: true, mixed: true }]) {
      const file = await animation(4).webp(options).toBuffer();
      const { data } = await reference(sharp(file, { animated: true }));
      assertPixels(decodeImage(file), { shape: [3, 15, 67, 4], data });
    }
  });
});
