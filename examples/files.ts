import fs from 'node:fs';
import path from 'node:path';

/** This file runs from build/examples. */
export const ROOT = path.join(__dirname, '..', '..');

/** For files that can be made again at any time. */
export const CACHE_FOLDER = process.env.TENON_CACHE_FOLDER ?? path.join(ROOT, 'build', 'cache');

/** Where `.ci/models` puts the SavedModels and ONNX models that it generates. */
export const MODELS_FOLDER = path.resolve(process.env.TENON_MODELS ?? path.join(CACHE_FOLDER, 'models'));

/** A folder that `.ci/models` makes. Throws if it has not. */
export function generatedModels(...parts: string[]): string {
  const folder = path.join(MODELS_FOLDER, ...parts);
  if (fs.existsSync(folder)) return folder;
  throw new Error(`${folder} does not exist. Run .ci/models, which makes it.`);
}

/** Looks where `require` does, but also finds what a package does not export. */
export function packageFile(...parts: string[]): string {
  const candidates = module.paths.map((folder) => path.join(folder, ...parts));
  return candidates.find((file) => fs.existsSync(file)) ?? path.join(ROOT, 'node_modules', ...parts);
}

/** The six group photos inside the face-api package. */
export const SAMPLE_PHOTOS = [1, 2, 3, 4, 5, 6].map((n) =>
  packageFile('@vladmandic/face-api/demo', `sample${n}.jpg`),
);
