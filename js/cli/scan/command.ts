// `tfjs-tenon scan`. Like the doctor, it loads Tenon late, so that `--help` works without a binary.

import fs from 'node:fs/promises';
import path from 'node:path';
import { invalid, type TenonError } from '../../core/errors';
import type { TenonModule } from '../doctor/self_test';
import { startTenon } from '../engine';
import { packageFile } from '../package_files';
import { printable, showStatus } from '../terminal';
import { Annotator } from './annotate';
import { type Entry, isPlainlyNoPicture, listFiles, readHead } from './files';
import { parseScanOptions } from './options';
import { jsonLines, type Scan, shortPath, table } from './output';
import { requireModelPackages, Scanner } from './scanner';

const samplePhotos = () =>
  [1, 2, 3, 4, 5, 6].map((n) => packageFile('@vladmandic/face-api/demo', `sample${n}.jpg`));

/** Whether to read all of a file. Throws for one that may be a picture, but in a format that Tenon lacks. */
async function isPicture(tf: TenonModule, entry: Entry): Promise<boolean> {
  if (entry.error) throw entry.error;
  const head = await readHead(entry.file);
  try {
    tf.node.probeImage(head);
  } catch (error) {
    // Any other error may only mean that the headers are longer.
    if ((error as TenonError).code !== 'ERR_TENON_IMAGE_FORMAT') return true;
    if (isPlainlyNoPicture(entry, head)) return false;
    if (/^Expected image/.test((error as Error).message)) throw error;
  }
  return true;
}

/** Resolves to the exit status. */
export async function runScan(args: string[]): Promise<number> {
  const options = parseScanOptions(args);
  requireModelPackages();
  const usingSamples = options.paths.length === 0;
  const copies = options.annotate === undefined ? undefined : path.resolve(options.annotate);
  const entries = listFiles(
    usingSamples ? samplePhotos() : options.paths.map((typed) => path.resolve(typed)),
    copies,
  );
  if (entries.length === 0) throw invalid(`There are no photos in ${options.paths.join(', ')}.`);

  // The reader has gone, as `head` does, and the files that remain are not scanned.
  process.stdout.on('error', (error: NodeJS.ErrnoException) => {
    if (error.code !== 'EPIPE') console.error(error.message);
    process.exit(error.code === 'EPIPE' ? 1 : 2);
  });

  showStatus('Loading the models');
  const tf = startTenon().tf as TenonModule;
  const readable = entries.filter(({ error }) => !error).map(({ file }) => file);
  const annotator = copies === undefined ? undefined : new Annotator(tf, copies, readable);
  const scanner = await Scanner.load(tf, options.model).finally(showStatus);

  async function scan(entry: Entry): Promise<Scan | undefined> {
    if (!(await isPicture(tf, entry))) return undefined;
    let annotated: string | undefined;
    const findings = await scanner.scan(
      await fs.readFile(entry.file),
      options.frames,
      async (frame, faces) => {
        annotated = await annotator?.write(entry.file, frame, faces);
      },
    );
    const flagged = options.threshold === undefined ? undefined : findings.nsfw >= options.threshold;
    return { ...findings, flagged, annotated };
  }

  const nameOf = (file: string) => printable(usingSamples ? path.basename(file) : shortPath(file));
  const output = options.json ? jsonLines : table(readable, nameOf);
  const totals = { scanned: 0, flagged: 0, failed: 0, skipped: 0 };
  for (const [index, entry] of entries.entries()) {
    const progress = `${index + 1}/${entries.length} ${nameOf(entry.file)}`;
    (options.progress ? console.error : showStatus)(progress);
    try {
      const result = await scan(entry).finally(showStatus);
      if (result) output.result(entry.file, result);
      else console.error(`${nameOf(entry.file)}: skipped, as it is not a picture`);
      totals[result ? 'scanned' : 'skipped']++;
      if (result?.flagged) totals.flagged++;
    } catch (failure) {
      output.failure(entry.file, failure as Error);
      totals.failed++;
    }
  }
  if (options.progress || process.stderr.isTTY) {
    console.error(
      Object.entries(totals)
        .map(([outcome, count]) => `${count} ${outcome}`)
        .join(', '),
    );
  }
  if (totals.failed > 0) return 1;
  if (totals.scanned === 0) throw invalid(`There are no photos in ${options.paths.join(', ')}.`);
  return totals.flagged > 0 ? 3 : 0;
}
