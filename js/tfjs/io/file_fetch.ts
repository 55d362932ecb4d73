// Serves a model on disk to TF.js's HTTP loader. It serves no other file: programs fetch URLs that users send.

import { randomUUID } from 'node:crypto';
import { NodeFileSystem } from './file_system';
import { pathOfFileUrl } from './file_url';
import { toModelJson } from './model_json';

/** The weights of the models whose `model.json` has been served, by a name that only that file holds. */
const awaited = new Map<string, ArrayBuffer>();

export async function fetchModelFile(url: string): Promise<Response> {
  const name = url.slice(url.lastIndexOf('/') + 1);
  const weights = awaited.get(name);
  if (awaited.delete(name)) return new Response(weights);

  const artifacts = await new NodeFileSystem(pathOfFileUrl(url)).load();
  const weightFile = randomUUID();
  awaited.set(weightFile, (artifacts.weightData ?? new ArrayBuffer(0)) as ArrayBuffer);
  return new Response(toModelJson(artifacts, weightFile));
}
