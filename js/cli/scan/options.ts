import { parseArgs } from 'node:util';
import { invalid } from '../../core/errors';
import { NSFW_BUNDLES, type NsfwName } from '../nsfw_bundles';

const MODEL_NAMES = Object.keys(NSFW_BUNDLES) as NsfwName[];
const DEFAULT_FRAMES = 16;

export const USAGE = `Usage: tfjs-tenon scan [options] FILES_OR_FOLDERS

  Scans pictures for faces and NSFW content. It needs the packages @vladmandic/face-api and nsfwjs.

  --json          Print JSON Lines instead of a table
  --annotate DIR  Write a copy of each picture into DIR, with the faces boxed
  --model NAME    The nsfwjs model: ${MODEL_NAMES.join(', ')} (default MobileNetV2)
  --frames N      The most frames or pages to scan in one file, evenly spaced (default ${DEFAULT_FRAMES})
  --threshold P   Flag a picture whose NSFW score is at least P, from 0 to 1
  --progress      Log progress and totals to stderr, even if that is not a terminal
  --samples       If no file is given, scan the samples in the face-api package

  Exits with 0 if all went well, 1 if a file could not be scanned, 2 if it cannot run, and else 3 if one is flagged.`;

export interface ScanOptions {
  paths: string[];
  json: boolean;
  annotate?: string;
  model: NsfwName;
  frames: number;
  threshold?: number;
  progress: boolean;
}

const FLAGS = {
  json: { type: 'boolean' },
  annotate: { type: 'string' },
  model: { type: 'string' },
  frames: { type: 'string' },
  threshold: { type: 'string' },
  progress: { type: 'boolean' },
  samples: { type: 'boolean' },
} as const;

export function parseScanOptions(args: string[]): ScanOptions {
  const { values, positionals } = parseArgs({ args, allowPositionals: true, options: FLAGS });
  const { json = false, annotate, progress = false, frames = String(DEFAULT_FRAMES), threshold } = values;
  // A script whose list of files came out empty must not be told that all is well.
  if (positionals.length === 0 && !values.samples) throw invalid('Name the files or folders to scan');
  const model = MODEL_NAMES.find((name) => name === (values.model ?? 'MobileNetV2'));
  if (!model) throw invalid(`There is no model '${values.model}'. Choose from ${MODEL_NAMES.join(', ')}`);
  if (!/^[1-9]\d*$/.test(frames)) throw invalid(`--frames takes a whole number from 1, not '${frames}'`);
  if (threshold !== undefined && !(/^\d*\.?\d+$/.test(threshold) && Number(threshold) <= 1)) {
    throw invalid(`--threshold takes a number from 0 to 1, not '${threshold}'`);
  }
  return {
    paths: positionals,
    json,
    annotate,
    model,
    frames: Number(frames),
    threshold: threshold === undefined ? undefined : Number(threshold),
    progress,
  };
}
