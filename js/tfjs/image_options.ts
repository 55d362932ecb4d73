// The options of `decodeImageAsync`, and the checks of the image functions' arguments.

import { inspect } from 'node:util';
import { invalid } from '../core/errors';
import type { DecodeRequest } from '../core/native';

export interface DecodeOptions {
  /** 1, 3 or 4. The default, 0, gives as many as the file has. */
  channels?: number;
  /** Whether to turn the picture as its EXIF orientation says. The default is false. */
  autoOrient?: boolean;
  /** Whether a GIF or an animation gives all its frames, or only the first. The default is true. */
  expandAnimations?: boolean;
  /** Lets a JPEG come at a half, a quarter or an eighth of its size, if both sides keep this many pixels. */
  minSide?: number;
  /** The most frames or pages to take, evenly spaced from first to last. The result then always has rank 4. */
  frames?: number;
  /** The colour that shows through transparency: `[red, green, blue]`, `'#rrggbb'`, `'white'` or `'black'`. */
  background?: readonly number[] | string;
  /** Stops the decode, which then rejects with an `AbortError`. */
  signal?: AbortSignal;
}

const OPTION_NAMES = [
  'channels',
  'autoOrient',
  'expandAnimations',
  'minSide',
  'frames',
  'background',
  'signal',
];
const NAMED_COLOURS = new Map([
  ['white', '#ffffff'],
  ['black', '#000000'],
]);
const MAX_COUNT = 2 ** 32 - 1;

export function badArgument(name: string, expected: string, value: unknown): Error {
  const got = inspect(value, { depth: 0, maxArrayLength: 4, maxStringLength: 40 });
  return invalid(`\`${name}\` must be ${expected} but got ${got}`);
}

export function checkObject<T>(options: T): T {
  if (typeof options !== 'object' || options === null) throw badArgument('options', 'an object', options);
  return options;
}

/** What only `decodeImageAsync` can ask for. It also refuses options that do not exist. */
export function extrasOf(options: DecodeOptions): Pick<DecodeRequest, 'minSide' | 'frames' | 'background'> {
  const unknown = Object.keys(checkObject(options)).find((name) => !OPTION_NAMES.includes(name));
  if (unknown !== undefined) {
    throw invalid(`There is no option ${inspect(unknown)}; there are ${OPTION_NAMES.join(', ')}`);
  }
  const { minSide, frames, background, expandAnimations = true, signal } = options;
  if (frames !== undefined && !expandAnimations) {
    throw invalid('`frames` asks for frames, and `expandAnimations: false` for none. Leave one out');
  }
  if (signal != null && typeof signal.addEventListener !== 'function') {
    throw badArgument('signal', 'an AbortSignal', signal);
  }
  return {
    minSide: checkCount('minSide', minSide),
    frames: checkCount('frames', frames),
    background: background === undefined ? undefined : colourNumber(background),
  };
}

function checkCount(name: string, value: number | undefined): number | undefined {
  if (value === undefined) return undefined;
  if (value === Infinity || (Number.isInteger(value) && value >= 1)) return Math.min(value, MAX_COUNT);
  throw badArgument(name, 'a whole number from 1', value);
}

/** As 0xRRGGBB. */
function colourNumber(colour: readonly number[] | string): number {
  if (typeof colour === 'string') {
    const [, digits] = /^#([\da-f]{3}|[\da-f]{6})$/i.exec(NAMED_COLOURS.get(colour) ?? colour) ?? [];
    if (digits) return Number.parseInt(digits.length === 3 ? digits.replace(/./g, '$&$&') : digits, 16);
  } else if (Array.isArray(colour) && colour.length === 3) {
    const [red, green, blue] = colour;
    const isLevel = (level: number) => Number.isInteger(level) && level >= 0 && level <= 255;
    if ([red, green, blue].every(isLevel)) return (red << 16) | (green << 8) | blue;
  }
  throw badArgument('background', "three levels from 0 to 255, '#rrggbb', 'white' or 'black'", colour);
}

/** Drops a fraction, as tfjs-node does. */
export function checkInteger(name: string, value: number, min: number, max: number): number {
  const integer = typeof value === 'number' ? Math.trunc(value) : Number.NaN;
  if (integer >= min && integer <= max) return integer;
  throw badArgument(name, `a number from ${min} to ${max}`, value);
}

export function checkBoolean(name: string, value: boolean): boolean {
  if (typeof value !== 'boolean') throw badArgument(name, 'true or false', value);
  return value;
}

export function checkChoice(name: string, value: string, choices: string[]): void {
  if (!choices.includes(value)) throw badArgument(name, `one of ${inspect(choices)}`, value);
}
