// Small encoders for the kinds of image file that sharp does not write.

const zlib = require('node:zlib');
const sharp = require('sharp');

const u16le = (...values) => values.flatMap((value) => [value & 255, (value >> 8) & 255]);
const u32le = (...values) => values.flatMap((value) => u16le(value, value >> 16));
const u32be = (...values) => values.flatMap((value) => u32le(value).reverse());
const ascii = (text) => [...Buffer.from(text, 'latin1')];

/** Packs values of up to 16 bits into bytes, high bits first. */
function pack(values, bits) {
  const digits = values.map((value) => value.toString(2).padStart(bits, '0')).join('');
  return (digits.match(/.{1,8}/g) ?? []).map((byte) => Number.parseInt(byte.padEnd(8, '0'), 2));
}

/** Smooth waves with one hard coloured edge, at a size that fills no block evenly. */
function picture(channels = 3, height = 45, width = 67) {
  const data = Buffer.alloc(height * width * channels).map((_, at) => {
    const [channel, pixel] = [at % channels, Math.floor(at / channels)];
    const [x, y] = [pixel % width, Math.floor(pixel / width)];
    const edge = x > width / 2 && channel === 0 ? 80 : 0;
    return 90 + 80 * Math.sin(x / (5 + 2 * channel) + y / (9 - channel)) + edge;
  });
  const toSharp = () => {
    const image = sharp(data, { raw: { height, width, channels } });
    return channels < 3 ? image.toColourspace('b-w') : image;
  };
  return { shape: [height, width, channels], data, sharp: toSharp };
}

function crc32(bytes) {
  let crc = -1;
  for (const byte of bytes) {
    crc ^= byte;
    for (let bit = 0; bit < 8; bit++) crc = (crc >>> 1) ^ (crc & 1 ? 0xedb88320 : 0);
  }
  return ~crc;
}

function pngChunk([name, data]) {
  const body = [...ascii(name), ...data];
  return [...u32be(data.length), ...body, ...u32be(crc32(body))];
}

/** `rows` holds samples, and `chunks` maps a name to the bytes of a chunk that goes before the pixels. */
function png({ colourType, bits = 8, rows, width, height = rows.length, chunks = {} }) {
  const contents = {
    IHDR: [...u32be(width, height), bits, colourType, 0, 0, 0],
    ...chunks,
    IDAT: zlib.deflateSync(Buffer.from(rows.flatMap((row) => [0, ...pack(row, bits)]))),
    IEND: [],
  };
  return Buffer.from([...ascii('\x89PNG\r\n\x1a\n'), ...Object.entries(contents).flatMap(pngChunk)]);
}

/** Clearing the dictionary before each pixel keeps every LZW code at 8 bits. */
function gif({ width, height, palette, frames }) {
  const table = (colours) => Array.from({ length: 128 }, (_, index) => colours[index] ?? [0, 0, 0]).flat();
  const frame = ({ rows, left = 0, top = 0, disposal = 1, transparent, palette: own }) => [
    ...[0x21, 0xf9, 4, (disposal << 2) | (transparent === undefined ? 0 : 1), 0, 0, transparent ?? 0, 0],
    ...[0x2c, ...u16le(left, top, rows[0].length, rows.length), ...(own ? [0x86, ...table(own)] : [0])],
    ...[7, ...rows.flat().flatMap((index) => [2, 128, index]), 1, 129, 0],
  ];
  const screen = [...ascii('GIF89a'), ...u16le(width, height), 0x86, 0, 0, ...table(palette)];
  return Buffer.from([...screen, ...frames.flatMap(frame), 0x3b]);
}

/** `rows` holds each row's bytes in file order. `coded` replaces them with run-length codes. */
function bmp({ width, height, bits, rows = [], coded, palette = [], masks = [], headerLength = 40 }) {
  const compression = coded ? { 8: 1, 4: 2 }[bits] : masks.length ? 3 : 0;
  const isCore = headerLength === 12;
  const header = isCore
    ? [...u32le(12), ...u16le(width, height, 1, bits)]
    : [
        ...u32le(headerLength, width, height),
        ...u16le(1, bits),
        ...u32le(compression, 0, 0, 0, palette.length, 0),
      ];
  header.push(...u32le(...masks));
  while (header.length < headerLength) header.push(0);
  header.push(...palette.flatMap(([r, g, b]) => (isCore ? [b, g, r] : [b, g, r, 0])));
  const data = coded ?? rows.flatMap((row) => [...row, ...Array(-row.length & 3).fill(0)]);
  const start = 14 + header.length;
  return Buffer.from([...ascii('BM'), ...u32le(start + data.length, 0, start), ...header, ...data]);
}

/** An uncompressed TIFF. `tags` maps a tag's number to its 16-bit values. */
function tiff({ tags, strips }) {
  const body = strips.flat();
  const offsets = strips.map((_, index) => 8 + strips.slice(0, index).flat().length);
  const all = Object.entries({ ...tags, 273: offsets, 279: strips.map((strip) => strip.length) });
  const entries = all.flatMap(([tag, values]) => {
    const value = values.length > 2 ? u32le(8 + body.length) : u16le(values[0], values[1] ?? 0);
    if (values.length > 2) body.push(...u16le(...values));
    return [...u16le(Number(tag), 3), ...u32le(values.length), ...value];
  });
  const directory = [...u16le(all.length), ...entries, ...u32le(0)];
  return Buffer.from([...ascii('II*\0'), ...u32le(8 + body.length), ...body, ...directory]);
}

/** A baseline JPEG of gently sloping blocks. `sampling` has each component's blocks across and down. */
function jpeg({ sampling, ids = [1, 2, 3], height = 45, width = 67, hasRestarts = false }) {
  const segment = (marker, ...body) => [0xff, marker, ...u32be(body.length + 2).slice(2), ...body];
  const sides = [height, width].flatMap((side) => u32be(side).slice(2));
  const components = sampling.flatMap(([across, down], at) => [ids[at], (across << 4) | down, 0]);
  // In both tables, the code of a number is its size in four bits. Size 0 ends a block.
  const table = (kind) => segment(0xc4, kind, 0, 0, 0, 11, ...Array(12).fill(0), ...Array(11).keys());
  const code = (value) => {
    const size = 32 - Math.clz32(Math.abs(value));
    const digits = size ? (value < 0 ? value + 2 ** size - 1 : value).toString(2).padStart(size, '0') : '';
    return size.toString(2).padStart(4, '0') + digits;
  };
  const [columns, rows] = [width, height].map((side, axis) =>
    Math.ceil(side / 8 / Math.max(...sampling.map((blocks) => blocks[axis]))),
  );
  const interval = (first, count) => {
    const last = sampling.map(() => 0);
    let digits = '';
    for (let unit = first; unit < first + count; unit++) {
      for (const [component, [across, down]] of sampling.entries()) {
        for (let block = 0; block < across * down; block++) {
          const level = Math.round(40 * Math.sin(0.7 * unit + block + 2 * component));
          digits += code(level - last[component]) + code(5) + code(-3) + code(0);
          last[component] = level;
        }
      }
    }
    const bytes = digits.match(/.{1,8}/g).map((byte) => Number.parseInt(byte.padEnd(8, '1'), 2));
    return bytes.flatMap((byte) => (byte === 0xff ? [byte, 0] : byte));
  };
  const byRows = (_, row) => [
    ...(row ? [0xff, 0xd0 + ((row - 1) % 8)] : []),
    ...interval(row * columns, columns),
  ];
  return Buffer.from([
    ...[0xff, 0xd8, ...segment(0xdb, 0, ...Array(64).fill(8))],
    ...segment(0xc0, 8, ...sides, sampling.length, ...components),
    ...[...table(0x00), ...table(0x10), ...(hasRestarts ? segment(0xdd, 0, columns) : [])],
    ...segment(0xda, sampling.length, ...sampling.flatMap((_, at) => [ids[at], 0]), 0, 63, 0),
    ...(hasRestarts ? Array.from({ length: rows }, byRows).flat() : interval(0, rows * columns)),
    ...[0xff, 0xd9],
  ]);
}

/** Three frames of `picture`, each 15 rows high. */
function animation(channels = 3) {
  const { data, shape } = picture(channels);
  return sharp(data, { raw: { height: shape[0], width: shape[1], channels, pageHeight: 15 } });
}

/** Where the first JPEG segment with this marker starts. */
function jpegSegment(file, marker) {
  let at = 2;
  while (file[at + 1] !== marker) at += 2 + file.readUInt16BE(at + 2);
  return at;
}

const inserted = (file, at, ...bytes) =>
  Buffer.concat([file.subarray(0, at), Buffer.from(bytes.flat()), file.subarray(at)]);

module.exports = {
  animation,
  ascii,
  bmp,
  gif,
  inserted,
  jpeg,
  jpegSegment,
  pack,
  picture,
  png,
  pngChunk,
  tiff,
  u16le,
  u32be,
  u32le,
};
