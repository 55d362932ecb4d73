// String tensors on their way into and out of a model.

import { NATIVE_DTYPES } from '../native';
import { runtime } from '../runtime';
import type { Crossing } from './native';

const LENGTH_BYTES = 4;
export const STRING = NATIVE_DTYPES.indexOf('string');

/** The handle is the caller's to dispose of. */
export function sendTexts(texts: Uint8Array[], shape: number[]): Crossing {
  const bytes = Buffer.alloc(texts.reduce((total, text) => total + LENGTH_BYTES + text.length, 0));
  let at = 0;
  for (const text of texts) {
    bytes.set(text, bytes.writeUInt32LE(text.length, at));
    at += LENGTH_BYTES + text.length;
  }
  const handle = runtime.session.write(NATIVE_DTYPES.indexOf('uint8'), bytes.length, bytes);
  return { handle, dtype: STRING, shape, length: bytes.length };
}

export function receiveTexts({ handle, length }: Crossing): Uint8Array[] {
  const bytes = new Uint8Array(length);
  runtime.session.read(handle, bytes);
  const lengths = new DataView(bytes.buffer);
  const texts: Uint8Array[] = [];
  for (let at = 0; at < length; ) {
    const end = at + LENGTH_BYTES + lengths.getUint32(at, true);
    texts.push(bytes.slice(at + LENGTH_BYTES, end));
    at = end;
  }
  return texts;
}
