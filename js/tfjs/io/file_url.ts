import { existsSync } from 'node:fs';
import path from 'node:path';
import { invalid } from '../../core/errors';

export const FILE_SCHEME = 'file://';

/**
 * The path that a `file://` string names. These are not always real URLs: programs append a raw path, which may
 * be relative or hold a literal `%`. So a name is percent-decoded only if nothing on disk is called exactly that.
 */
export function pathOfFileUrl(url: string): string {
  let raw = url.slice(FILE_SCHEME.length);
  if (/^[^/:]+:[^/\\]*@/.test(raw)) throw invalid(`A file URL cannot have a password: ${url}`);
  // A program that appends a raw path may mean a folder of that name.
  if (/^localhost\//i.test(raw) && !existsSync(raw.slice(0, raw.indexOf('/'))))
    raw = raw.slice(raw.indexOf('/'));
  if (process.platform === 'win32') raw = raw.replace(/^\/(?=[a-z]:)/i, '');
  return decodeMissingNames(path.resolve(raw));
}

function decodeMissingNames(file: string): string {
  if (!file.includes('%') || file === path.dirname(file)) return file;
  const folder = decodeMissingNames(path.dirname(file));
  const name = path.basename(file);
  return path.join(folder, existsSync(path.join(folder, name)) ? name : decodeName(name));
}

function decodeName(name: string): string {
  try {
    const decoded = decodeURIComponent(name);
    // `%2F` and `%2E%2E` must not lead into another folder.
    return decoded === path.basename(decoded) && decoded !== '..' ? decoded : name;
  } catch {
    return name;
  }
}
