// Grids and animations, which sharp does not write, made of the pictures that it does.

const { u32be } = require('./image_files');

const bytes = (...parts) => Buffer.concat(parts.map((part) => Buffer.from(part)));
const u16be = (...values) => values.flatMap((value) => [value >> 8, value & 255]);
const zeros = (length) => Buffer.alloc(length);
const box = (name, ...parts) => bytes(u32be(8 + bytes(...parts).length), name, ...parts);
const fullBox = (name, ...parts) => box(name, zeros(4), ...parts);

function boxIn(file, name) {
  const start = file.indexOf(name) - 4;
  return file.subarray(start, start + file.readUInt32BE(start));
}

const codedPicture = (file) => boxIn(file, 'mdat').subarray(8);

/** The pictures come first, so that their places are known. `describe` gets each one's offset and length. */
function avif(brand, pictures, describe) {
  const start = box('ftyp', brand, zeros(4), brand, 'mif1', 'miaf');
  let offset = start.length + 8;
  const places = pictures.map(({ length }) => {
    offset += length;
    return [offset - length, length];
  });
  return bytes(start, box('mdat', ...pictures), describe(places));
}

/** `tiles` are AVIFs of `side` by `side` pixels. `crop` is a width, a height, and the offsets of its centre. */
function avifGrid({ tiles, side, columns, width, height, crop = [width, height, 0, 0] }) {
  const grid = bytes([0, 0, tiles.length / columns - 1, columns - 1], u16be(width, height));
  const tileIds = tiles.map((_, index) => index + 2);
  const item = (id, kind) => box('infe', [2, 0, 0, 0], u16be(id, 0), kind, [0]);
  const properties = [
    fullBox('ispe', u32be(width, height)),
    box('clap', u32be(...crop.flatMap((value) => [value, 1]))),
    fullBox('ispe', u32be(side, side)),
    boxIn(tiles[0], 'av1C'),
  ];
  const links = [[...u16be(1), 2, 1, 0x82], ...tileIds.map((id) => [...u16be(id), 2, 3, 0x84])];
  return avif('avif', [grid, ...tiles.map(codedPicture)], (places) =>
    fullBox(
      'meta',
      fullBox('hdlr', zeros(4), 'pict', zeros(13)),
      fullBox('pitm', u16be(1)),
      fullBox(
        'iloc',
        [0x44, 0],
        u16be(places.length),
        ...places.map((place, at) => [...u16be(at + 1, 0, 1), ...u32be(...place)]),
      ),
      fullBox('iinf', u16be(places.length), item(1, 'grid'), ...tileIds.map((id) => item(id, 'av01'))),
      fullBox('iref', box('dimg', u16be(1, tiles.length, ...tileIds))),
      box('iprp', box('ipco', ...properties), fullBox('ipma', u32be(links.length), ...links)),
    ),
  );
}

/** `frames` are AVIFs of one size. The first two share a chunk, and the others have one each. */
function avifAnimation({ frames, width, height }) {
  return avif('avis', frames.map(codedPicture), (places) => {
    const chunks = places.filter((_, index) => index !== 1).map(([offset]) => offset);
    const table = box(
      'stbl',
      fullBox(
        'stsd',
        u32be(1),
        box('av01', zeros(24), u16be(width, height), zeros(50), boxIn(frames[0], 'av1C')),
      ),
      fullBox('stsc', u32be(2, 1, 2, 1, 2, 1, 1)),
      fullBox('stsz', u32be(0, places.length, ...places.map(([, length]) => length))),
      fullBox('stco', u32be(chunks.length, ...chunks)),
    );
    return box('moov', box('trak', box('mdia', box('minf', table))));
  });
}

module.exports = { avifAnimation, avifGrid };
