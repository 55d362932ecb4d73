// Has glibc abort at the first sign of a damaged heap. Since 2.34, that takes a library of its own.

import fs from 'node:fs';
import path from 'node:path';

const CHECKER = 'libc_malloc_debug.so.0';

function loadedLibraries(): string {
  return process.platform === 'linux' ? fs.readFileSync('/proc/self/maps', 'utf8') : '';
}

export function heapCheckEnvironment(): NodeJS.ProcessEnv {
  const [libc] = /\/.*\/libc\.so\.6$/m.exec(loadedLibraries()) ?? [];
  const checker = libc && path.join(path.dirname(libc), CHECKER);
  if (!checker || !fs.existsSync(checker)) return { MALLOC_CHECK_: '3' };
  return { MALLOC_CHECK_: '3', LD_PRELOAD: `${process.env.LD_PRELOAD ?? ''} ${checker}`.trim() };
}

/** Asked in the process itself, since a script that launches Node may replace LD_PRELOAD. */
export function hasHeapChecks(): boolean {
  const libraries = loadedLibraries();
  const hasChecker = libraries.includes(CHECKER) || /\/libc-2\.\d+\.so$/m.test(libraries);
  return hasChecker && process.env.MALLOC_CHECK_ === '3';
}
