// Kernels that look inside strings, which live in JavaScript.

import * as tf from '@tensorflow/tfjs';
import { invalid, tenonError } from '../../core/errors';
import type { TenonBackend } from '../backend';
import { indexVector, readIndices, splitsOf } from './indices';
import { checkArrayLength, type Kernel, type Kernels } from './types';

function readStrings(backend: TenonBackend, { dataId, dtype }: tf.TensorInfo): Uint8Array[] {
  if (dtype !== 'string')
    throw tenonError('ERR_TENON_DTYPE', `Input must be of datatype string, not ${dtype}`);
  return backend.readSync(dataId) as Uint8Array[];
}

function* tokensOf(text: Uint8Array, delimiters: Uint8Array, skipEmpty: boolean): Generator<Uint8Array> {
  if (delimiters.length === 0) {
    for (let at = 0; at < text.length; at++) yield text.subarray(at, at + 1);
    return;
  }
  for (let start = 0, end = 0; text.length > 0 && end <= text.length; end++) {
    if (end < text.length && !delimiters.includes(text[end])) continue;
    if (end > start || !skipEmpty) yield text.subarray(start, end);
    start = end + 1;
  }
}

const split: Kernel<tf.StringSplitAttrs> = (backend, { input, delimiter }, { skipEmpty }) => {
  const [texts, [delimiters]] = [readStrings(backend, input), readStrings(backend, delimiter)];
  const [tokens, coordinates]: [Uint8Array[], number[]] = [[], []];
  let width = 0;
  for (const [row, text] of texts.entries()) {
    const first = tokens.length;
    for (const token of tokensOf(text, delimiters, skipEmpty)) {
      coordinates.push(row, tokens.length - first);
      checkArrayLength(tokens.push(token), 'tokens');
    }
    width = Math.max(width, tokens.length - first);
  }
  return [
    backend.tensor(Int32Array.from(coordinates), [tokens.length, 2], 'int32'),
    backend.tensor(tokens, [tokens.length], 'string'),
    indexVector(backend, Int32Array.of(texts.length, width)),
  ];
};

/** The n-grams of one sequence, as the lists of their words. */
function* gramsOf(words: Uint8Array[], attrs: tf.StringNGramsAttrs): Generator<Uint8Array[]> {
  const [left, right] = [attrs.leftPad, attrs.rightPad].map((pad) => tf.util.encodeString(pad));
  const paddingOf = (width: number) => (attrs.padWidth < 0 ? width - 1 : Math.min(attrs.padWidth, width - 1));
  const countOf = (width: number) => words.length + 2 * paddingOf(width) - width + 1;
  const isShort =
    attrs.preserveShortSequences &&
    words.length > 0 &&
    attrs.nGramWidths.every((width) => countOf(width) <= 0);
  for (const width of isShort ? [words.length + 2 * attrs.padWidth] : attrs.nGramWidths) {
    checkArrayLength(width, 'words in an n-gram');
    for (let start = 0; start < countOf(width); start++) {
      const first = start - paddingOf(width);
      yield Array.from({ length: width }, (_, at) => words[first + at] ?? (first + at < 0 ? left : right));
    }
  }
}

function checkDataSplits(splits: Int32Array, count: number): void {
  if (splits.length === 0) return;
  if (splits[0] !== 0) throw invalid(`First split value must be 0, got ${splits[0]}`);
  const at = splits.findIndex((split, at) => split < splits[at - 1] || split > count);
  if (at > 0) throw invalid(`Invalid split value ${splits[at]}, must be in [${splits[at - 1]}, ${count}]`);
  if (splits.at(-1) !== count)
    throw invalid(`Last split value must be data size. Expected ${count}, got ${splits.at(-1)}`);
}

const nGrams: Kernel<tf.StringNGramsAttrs> = (backend, { data, dataSplits }, attrs) => {
  const [words, splits] = [readStrings(backend, data), readIndices(backend, dataSplits)];
  checkDataSplits(splits, words.length);
  const [separator, grams]: [Uint8Array, Uint8Array[]] = [tf.util.encodeString(attrs.separator), []];
  const counts = splits.subarray(1).map((end, row) => {
    const before = grams.length;
    for (const gram of words.length > 0 ? gramsOf(words.slice(splits[row], end), attrs) : []) {
      const joined = Buffer.concat(gram.flatMap((word, at) => (at > 0 ? [separator, word] : [word])));
      checkArrayLength(grams.push(new Uint8Array(joined)), 'n-grams');
    }
    return grams.length - before;
  });
  const gramSplits = splitsOf(counts).subarray(0, splits.length);
  return [backend.tensor(grams, [grams.length], 'string'), indexVector(backend, gramSplits)];
};

/** A JavaScript expression, with the marks of RE2 that tfjs-node's programs use: `(?i)`, `\pL` and `\p{L}`. */
function compile(pattern: string, isGlobal: boolean): RegExp {
  const [prefix = '', modes = ''] = /^\(\?([ims]+)\)/.exec(pattern) ?? [];
  const [source, flags] = [pattern.slice(prefix.length), modes + (isGlobal ? 'g' : '')];
  // Unicode mode takes an emoji for one character, as RE2 does, but is strict about escapes and braces.
  const strict = source.replace(/\\(?:([pP])([A-Z])|([ -/:-@[-`{-~]))/g, (_, kind, category, mark) =>
    kind ? `\\${kind}{${category}}` : `\\x${mark.charCodeAt(0).toString(16)}`,
  );
  try {
    return new RegExp(strict, `${flags}u`);
  } catch (error) {
    if (/\\p\{/i.test(strict)) throw error;
    return new RegExp(source, flags);
  }
}

const regexReplace: Kernel<tf.StaticRegexReplaceAttrs> = (
  backend,
  { x },
  { pattern, rewrite, replaceGlobal },
) => {
  const expression = compile(pattern, replaceGlobal);
  const escapes: Record<string, string> = { '0': '$&', '\\': '\\' };
  const replacement = rewrite.replace(/\\([\d\\])/g, (_, mark: string) => escapes[mark] ?? `$0${mark}`);
  const replace = (bytes: Uint8Array) =>
    tf.util.encodeString(tf.util.decodeString(bytes).replace(expression, replacement));
  return backend.tensor(readStrings(backend, x).map(replace), x.shape, 'string');
};

const hashBucket: Kernel<tf.StringToHashBucketFastAttrs> = (backend, { input }, { numBuckets }) => {
  const bucketOf = (bytes: Uint8Array) =>
    tf.util.fingerPrint64(bytes).modulo(numBuckets).getLowBitsUnsigned();
  return backend.tensor(Int32Array.from(readStrings(backend, input), bucketOf), input.shape, 'int32');
};

export const textKernels: Kernels = {
  StaticRegexReplace: regexReplace,
  StringNGrams: nGrams,
  StringSplit: split,
  StringToHashBucketFast: hashBucket,
};
