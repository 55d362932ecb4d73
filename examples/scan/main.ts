// Scans photos for faces and NSFW content. `@tensorflow/tfjs-node` is Tenon here, through an alias in package.json.

import fs from 'node:fs/promises';
import path from 'node:path';
import { parseArgs } from 'node:util';
import { runCommand } from '../command';
import { loadFaceApi, loadNsfw, NSFW_MODELS, SAMPLE_PHOTOS } from '../models';
import { classifyContent, findFaces, withPhoto } from '../photo';
import { showStatus } from '../status_line';
import { resolveUserPath } from '../user_path';
import { Annotator } from './annotate';
import { findPhotos } from './find_photos';
import { jsonLines, type Scan, shortPath, table } from './output';

const USAGE = `Usage: npm start -- [options] [files or folders]

Scans photos for faces and NSFW content; by default, the samples in the face-api package.

  --json          Print JSON Lines instead of a table
  --annotate DIR  Write a copy of each photo into DIR, with the faces boxed
  --model NAME    The nsfwjs model: ${NSFW_MODELS.join(', ')} (default MobileNetV2)`;

async function main(): Promise<void> {
  const { values, positionals } = parseArgs({
    allowPositionals: true,
    options: {
      json: { type: 'boolean' },
      annotate: { type: 'string' },
      model: { type: 'string', default: 'MobileNetV2' },
      help: { type: 'boolean', short: 'h' },
    },
  });
  if (values.help) return console.log(USAGE);
  const modelName = NSFW_MODELS.find((name) => name === values.model);
  if (!modelName)
    throw new Error(`There is no model '${values.model}'. Choose from ${NSFW_MODELS.join(', ')}.`);

  const usingSamples = positionals.length === 0;
  const copies = values.annotate === undefined ? undefined : resolveUserPath(values.annotate);
  const photos = findPhotos(usingSamples ? SAMPLE_PHOTOS : positionals.map(resolveUserPath), copies);
  if (photos.length === 0) throw new Error(`There are no photos in ${positionals.join(', ')}.`);
  const readable = photos.filter(({ error }) => !error).map(({ file }) => file);
  const annotator = copies === undefined ? undefined : new Annotator(copies, readable);

  showStatus('Loading the models');
  const nsfw = await loadNsfw(modelName);
  const faceapi = await loadFaceApi(['ssdMobilenetv1']);
  showStatus();

  async function scan(file: string): Promise<Scan> {
    return withPhoto(await fs.readFile(file), async (image) => {
      const [height, width] = image.shape;
      const faces = await findFaces(faceapi, image);
      const content = await classifyContent(nsfw, image);
      const annotated = await annotator?.write(file, image, faces);
      return { width, height, faces, ...content, annotated };
    });
  }

  const nameOf = usingSamples ? path.basename : shortPath;
  const output = values.json ? jsonLines : table(readable, nameOf);
  for (const [index, { file, error }] of photos.entries()) {
    showStatus(`${index + 1}/${photos.length} ${nameOf(file)}`);
    try {
      if (error) throw error;
      output.result(file, await scan(file).finally(showStatus));
    } catch (failure) {
      showStatus();
      output.failure(file, failure as Error);
      process.exitCode = 1;
    }
  }
}

// The reader has gone, as `head` does: there is nobody to scan for.
process.stdout.on('error', (error: NodeJS.ErrnoException) => {
  if (error.code !== 'EPIPE') throw error;
  process.exit();
});

runCommand(USAGE, main);
