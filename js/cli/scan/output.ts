import path from 'node:path';
import { getSystemErrorMap } from 'node:util';
import { printable } from '../terminal';
import type { ScanFindings } from './scanner';

export interface Scan extends ScanFindings {
  /** Whether it has reached the threshold, if there is one. */
  flagged?: boolean;
  /** The path of the annotated copy. */
  annotated?: string;
}

export interface ScanOutput {
  result(file: string, scan: Scan): void;
  failure(file: string, error: NodeJS.ErrnoException): void;
}

/** What `printable` spells out is also an escape in JSON. */
const printJson = (line: object): void => console.log(printable(JSON.stringify(line)));

export const jsonLines: ScanOutput = {
  result: (file, scan) => printJson({ file, ...scan }),
  failure: (file, error) => printJson({ file, error: reasonFor(error), code: error.code }),
};

/** Prints the heading, and then each row as soon as it is known. */
export function table(files: string[], nameOf: (file: string) => string): ScanOutput {
  const nameWidth = files.reduce((widest, file) => Math.max(widest, nameOf(file).length), 'Photo'.length);
  const print = (name: string, size: string, faces: string, nsfw: string, content: string) =>
    console.log(
      [name.padEnd(nameWidth), size.padStart(11), faces.padStart(5), nsfw.padStart(4), content].join('  '),
    );
  print('Photo', 'Size', 'Faces', 'NSFW', 'Content');
  return {
    result(file, { width, height, faces, nsfw, flagged, classes: [top] }) {
      const content = `${top.className} ${percent(top.probability)}${flagged ? ', flagged' : ''}`;
      print(nameOf(file), `${width}×${height}`, `${faces.length}`, percent(nsfw), content);
    },
    failure: (file, error) => console.error(`${nameOf(file)}: ${printable(reasonFor(error))}`),
  };
}

/** The path from the user's folder, unless the file lies outside it. */
export function shortPath(file: string): string {
  const relative = path.relative(process.cwd(), file);
  return relative === '' || relative.split(path.sep)[0] === '..' ? file : relative;
}

function reasonFor({ errno, syscall, message }: NodeJS.ErrnoException): string {
  const systemReason = syscall && errno && getSystemErrorMap().get(errno)?.[1];
  return systemReason || message.replace(/\s*\n\s*/g, ' ');
}

function percent(fraction: number): string {
  return `${Math.round(100 * fraction)}%`;
}
