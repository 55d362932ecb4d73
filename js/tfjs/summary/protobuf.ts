// The few protobuf field encodings that an event file needs. A message is its fields, joined.

const VARINT = 0;
const FIXED64 = 1;
const DELIMITED = 2;
const FIXED32 = 5;

function varint(value: number): Buffer {
  const bytes: number[] = [];
  let rest = BigInt.asUintN(64, BigInt(value));
  for (; rest > 0x7fn; rest >>= 7n) bytes.push(Number(rest & 0x7fn) | 0x80);
  return Buffer.from([...bytes, Number(rest)]);
}

function field(id: number, wireType: number, ...parts: Uint8Array[]): Buffer {
  return Buffer.concat([varint(id * 8 + wireType), ...parts]);
}

export function intField(id: number, value: number): Buffer {
  return field(id, VARINT, varint(value));
}

export function floatField(id: number, value: number): Buffer {
  return field(id, FIXED32, packFloats([value]));
}

export function doubleField(id: number, value: number): Buffer {
  const bytes = Buffer.alloc(8);
  bytes.writeDoubleLE(value);
  return field(id, FIXED64, bytes);
}

export function stringField(id: number, text: string): Buffer {
  return messageField(id, Buffer.from(text));
}

export function floatsField(id: number, values: number[]): Buffer {
  return messageField(id, packFloats(values));
}

export function messageField(id: number, ...fields: Uint8Array[]): Buffer {
  const body = Buffer.concat(fields);
  return field(id, DELIMITED, varint(body.length), body);
}

function packFloats(values: number[]): Buffer {
  const bytes = Buffer.alloc(4 * values.length);
  for (const [index, value] of values.entries()) bytes.writeFloatLE(value, 4 * index);
  return bytes;
}
