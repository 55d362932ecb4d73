// Which line of the program made each tensor.

import path from 'node:path';
import { fileURLToPath } from 'node:url';

export interface Leak {
  /** `file:line:column` */
  at: string;
  count: number;
  bytes: number;
}

/** A layer's op lies some forty calls below the program's `predict`. */
const STACK_DEPTH = 200;
const UNKNOWN = '(unknown)';
const TFJS = /[\\/]@tensorflow[\\/]tfjs[^\\/]*[\\/]/;
const LIBRARY = /[\\/]node_modules[\\/]/;
/** In an application's bundle, Tenon's code has no folder of its own. scripts/bundle.mjs gives this name. */
const OWN_FOLDER = path.basename(__filename) === 'tenon-backend.js' ? __dirname + path.sep : undefined;

/** From `at name (place)` or `at place`. Node's own code has no place that helps. */
function placeIn(frame: string): string | undefined {
  const [, named, bare] = /^\s+at (?:.*? \((.*)\)|(?:async )?(.*))$/.exec(frame) ?? [];
  const place = named ?? bare;
  if (!place || !/:\d+:\d+$/.test(place) || place.startsWith('node:')) return undefined;
  return place.startsWith('file://') ? fileURLToPath(place) : place;
}

/** The nearest call that is the program's own. If a library has no such caller, it is the library's. */
export function callersLine(): string {
  const { stackTraceLimit } = Error;
  Error.stackTraceLimit = STACK_DEPTH;
  const { stack } = new Error();
  Error.stackTraceLimit = stackTraceLimit;
  const places = String(stack)
    .split('\n')
    .flatMap((frame) => placeIn(frame) ?? [])
    .filter((place) => !TFJS.test(place) && !(OWN_FOLDER && place.startsWith(OWN_FOLDER)));
  return places.find((place) => !LIBRARY.test(place)) ?? places[0] ?? UNKNOWN;
}

/** Sums them by line, with the most bytes first. */
export function byLine(tensors: Iterable<Leak>): Leak[] {
  const lines = new Map<string, Leak>();
  for (const { at, count, bytes } of tensors) {
    const sum = lines.get(at) ?? { at, count: 0, bytes: 0 };
    lines.set(at, { at, count: sum.count + count, bytes: sum.bytes + bytes });
  }
  return [...lines.values()].sort((a, b) => b.bytes - a.bytes || b.count - a.count);
}
