// Reads TensorBoard event files, sharing no code with their writer.

const assert = require('node:assert/strict');
const fs = require('node:fs');
const path = require('node:path');

function crc32c(bytes) {
  let crc = 0xffffffff;
  for (const byte of bytes) {
    crc ^= byte;
    for (let bit = 0; bit < 8; bit++) crc = crc & 1 ? (crc >>> 1) ^ 0x82f63b78 : crc >>> 1;
  }
  return ~crc >>> 0;
}

function* records(file) {
  let offset = 0;
  const takeChecked = (length) => {
    const bytes = file.subarray(offset, offset + length);
    const rotated = (file.readUInt32LE(offset + length) - 0xa282ead8) >>> 0;
    assert.equal(((rotated >>> 17) | (rotated << 15)) >>> 0, crc32c(bytes), 'a checksum is wrong');
    offset += length + 4;
    return bytes;
  };
  while (offset < file.length) yield takeChecked(Number(takeChecked(8).readBigUInt64LE()));
}

/** A protobuf message's values by field number: numbers for varints, and otherwise bytes. */
function fieldsOf(bytes) {
  let offset = 0;
  const varint = () => {
    let value = 0n;
    for (let shift = 0n; ; shift += 7n) {
      value |= BigInt(bytes[offset] & 0x7f) << shift;
      if (bytes[offset++] < 0x80) return Number(BigInt.asIntN(64, value));
    }
  };
  const take = (length) => {
    offset += length;
    return bytes.subarray(offset - length, offset);
  };
  const readers = { 0: varint, 1: () => take(8), 2: () => take(varint()), 5: () => take(4) };
  const fields = {};
  while (offset < bytes.length) {
    const key = varint();
    fields[key >> 3] = [...(fields[key >> 3] ?? []), readers[key & 7]()];
  }
  return fields;
}

function summaryOf(event) {
  const step = event[2][0];
  const value = fieldsOf(fieldsOf(event[5][0])[1][0]);
  const tag = `${value[1][0]}`;
  if (value[2]) return { tag, step, value: value[2][0].readFloatLE() };
  const [tensor, metadata] = [fieldsOf(value[8][0]), fieldsOf(value[9][0])];
  return {
    tag,
    step,
    plugin: `${fieldsOf(metadata[1][0])[1][0]}`,
    description: `${metadata[3][0]}`,
    shape: fieldsOf(tensor[2][0])[2].map((dim) => fieldsOf(dim)[1][0]),
    values: [...new Float32Array(Uint8Array.from(tensor[4][0]).buffer)],
  };
}

/** The summaries in a folder's only event file. */
function readSummaries(folder) {
  const names = fs.readdirSync(folder);
  assert.equal(names.length, 1);
  const [header, ...events] = [...records(fs.readFileSync(path.join(folder, names[0])))].map(fieldsOf);
  assert.equal(`${header[3][0]}`, 'brain.Event:2');
  return events.map(summaryOf);
}

module.exports = { crc32c, readSummaries };
