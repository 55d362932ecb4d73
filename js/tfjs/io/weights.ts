import { type io, util } from '@tensorflow/tfjs';
import { tenonError } from '../../core/errors';

/** One weight file. `source` is its path or URL, for error messages. */
export interface Shard {
  source: string;
  bytes: Buffer;
}

const BYTES_PER_VALUE: Partial<Record<string, number>> = {
  bool: 1,
  uint8: 1,
  uint16: 2,
  float16: 2,
  int32: 4,
  float32: 4,
  complex64: 8,
};
const STRING_LENGTH_BYTES = 4;

/** Reads and joins a manifest's shards, and checks that they hold all the weights that it lists. */
export async function loadWeights(
  manifest: io.WeightsManifestConfig,
  readShard: (name: string) => Promise<Shard>,
): Promise<[io.WeightsManifestEntry[], ArrayBuffer]> {
  const parts: Buffer[] = [];
  for (const { paths, weights } of manifest) {
    const shards = await Promise.all(paths.map(readShard));
    const bytes = shards.length === 1 ? shards[0].bytes : Buffer.concat(shards.map((shard) => shard.bytes));
    const needed = weights.reduce((offset, weight) => endOfWeight(weight, bytes, offset), 0);
    if (bytes.length < needed) throw cutShortError(shards, needed - bytes.length);
    // Spare bytes would shift every weight of the next group.
    parts.push(bytes.subarray(0, needed));
  }
  return [manifest.flatMap((group) => group.weights), joinBytes(parts)];
}

/** Unlike `Buffer.concat`, gives an ArrayBuffer that holds nothing else. */
export function joinBytes(parts: Uint8Array[]): ArrayBuffer {
  const joined = new Uint8Array(parts.reduce((length, part) => length + part.length, 0));
  let offset = 0;
  for (const part of parts) {
    joined.set(part, offset);
    offset += part.length;
  }
  return joined.buffer;
}

function endOfWeight(weight: io.WeightsManifestEntry, bytes: Buffer, start: number): number {
  const count = util.sizeFromShape(weight.shape);
  const dtype = weight.quantization?.dtype ?? weight.dtype;
  if (dtype === 'string') return endOfStrings(count, bytes, start);
  const width = BYTES_PER_VALUE[dtype];
  if (!width)
    throw tenonError('ERR_TENON_MODEL', `Weight '${weight.name}' has the unknown dtype '${dtype}'.`);
  return start + count * width;
}

function endOfStrings(count: number, bytes: Buffer, start: number): number {
  let offset = start;
  for (let left = count; left > 0; left--) {
    if (offset + STRING_LENGTH_BYTES > bytes.length) return offset + left * STRING_LENGTH_BYTES;
    offset += STRING_LENGTH_BYTES + bytes.readUInt32LE(offset);
  }
  return offset;
}

function cutShortError(shards: Shard[], missing: number): Error {
  const pointer = shards.find(({ bytes }) => bytes.toString('latin1', 0, 23) === 'version https://git-lfs');
  if (pointer) {
    const problem = 'is a Git LFS pointer, not the weights: run `git lfs pull`';
    return tenonError('ERR_TENON_MODEL', `Weight file ${pointer.source} ${problem}.`);
  }
  if (shards.length === 0)
    return tenonError('ERR_TENON_MODEL', 'The manifest lists weights, but no file for them.');
  const names = suspects(shards).map(({ source, bytes }) => `${source} (${bytes.length} bytes)`);
  const problem = `is cut short: the model needs ${missing} more bytes`;
  return tenonError('ERR_TENON_MODEL', `Weight file ${names.join(' or ')} ${problem}.`);
}

/** A manifest gives no file sizes, but converters make every shard except the last the same size. */
function suspects(shards: Shard[]): Shard[] {
  const fullSize = Math.max(...shards.map(({ bytes }) => bytes.length));
  const undersized = shards.slice(0, -1).filter(({ bytes }) => bytes.length < fullSize);
  if (undersized.length > 0) return undersized;
  return shards.length > 2 ? shards.slice(-1) : shards;
}
