import path from 'node:path';

/** This file runs from build/examples. */
export const ROOT = path.join(__dirname, '..', '..');

/** For files that can be made again at any time. */
export const CACHE_FOLDER = path.join(ROOT, 'build', 'cache');

export function packageFile(...parts: string[]): string {
  return path.join(ROOT, 'node_modules', ...parts);
}

/** The six group photos inside the face-api package. */
export const SAMPLE_PHOTOS = [1, 2, 3, 4, 5, 6].map((n) =>
  packageFile('@vladmandic/face-api/demo', `sample${n}.jpg`),
);
