import { statSync } from 'node:fs';
import fs from 'node:fs/promises';
import { dirname, join, resolve } from 'node:path';
import { fileURLToPath } from 'node:url';
import { io } from '@tensorflow/tfjs';
import { invalid, tenonError } from '../../core/errors';
import { MODEL_FILE, saveAtomically, WEIGHT_FILE } from './atomic_save';
import { FILE_SCHEME, pathOfFileUrl } from './file_url';
import { parseManifest, parseModelJson, toModelJson } from './model_json';
import { upgrade } from './upgrade';
import { joinBytes, loadWeights } from './weights';

type Location = string | URL;

const LOAD_ATTEMPTS = 10;

/** Saves a model into a folder, and loads one from its `model.json`. */
export class NodeFileSystem implements io.IOHandler {
  static readonly URL_SCHEME = FILE_SCHEME;
  readonly MODEL_JSON_FILENAME = MODEL_FILE;
  readonly WEIGHTS_BINARY_FILENAME = WEIGHT_FILE;
  readonly MODEL_BINARY_FILENAME = 'tensorflowjs.pb';

  protected readonly path: string | string[];

  /** @param path A folder to save in, a `model.json` to load, or a binary topology and its weights manifest. */
  constructor(path: Location | Location[]) {
    if (Array.isArray(path) && path.length !== 2) {
      const message = `file paths must have a length of 2, (actual length is ${path.length}).`;
      throw invalid(message);
    }
    this.path = Array.isArray(path) ? path.map(absolutePath) : absolutePath(path);
  }

  async save(artifacts: io.ModelArtifacts): Promise<io.SaveResult> {
    const folder = this.path;
    if (Array.isArray(folder)) {
      throw invalid('Cannot perform saving to multiple paths.');
    }
    if (artifacts.modelTopology instanceof ArrayBuffer || ArrayBuffer.isView(artifacts.modelTopology)) {
      throw tenonError('ERR_TENON_UNSUPPORTED', 'A model topology in binary format cannot be saved.');
    }
    const weights = new Uint8Array(joinBytes([artifacts.weightData ?? []].flat().map(asBytes)));
    try {
      await saveAtomically(folder, { weights, describe: (weightFile) => toModelJson(artifacts, weightFile) });
    } catch (error) {
      const { code, message } = error as NodeJS.ErrnoException;
      const problem =
        code === 'EEXIST'
          ? `Path ${folder} exists as a file. The path must be nonexistent or point to a directory.`
          : `Could not save the model in ${folder}: ${message}`;
      throw tenonError('ERR_TENON_IO', problem, error);
    }
    return { modelArtifactsInfo: io.getModelArtifactsInfoForJSON(artifacts) };
  }

  async load(): Promise<io.ModelArtifacts> {
    const { path } = this;
    return Array.isArray(path) ? loadBinaryModel(path) : whileUnchanged(path, () => loadJsonModel(path));
  }
}

export function fileSystem(path: Location | Location[]): NodeFileSystem {
  return new NodeFileSystem(path);
}

/** The handler for a `file://` URL, or null for any other. */
export function nodeFileSystemRouter(url: string | string[]): NodeFileSystem | null {
  if (![url].flat().every((part) => typeof part === 'string' && part.startsWith(FILE_SCHEME))) return null;
  return new NodeFileSystem(Array.isArray(url) ? url.map(pathOfFileUrl) : pathOfFileUrl(url));
}

function absolutePath(location: Location): string {
  if (typeof location === 'string') return resolve(location);
  if (location instanceof URL && location.protocol === 'file:') return resolve(fileURLToPath(location));
  throw invalid(`Expected a path or a file: URL, but got ${location}.`);
}

function asBytes(data: ArrayBuffer | ArrayBufferView): Uint8Array {
  return ArrayBuffer.isView(data)
    ? new Uint8Array(data.buffer, data.byteOffset, data.byteLength)
    : new Uint8Array(data);
}

async function loadJsonModel(file: string): Promise<io.ModelArtifacts> {
  const json = parseModelJson(await read(file, 'Path'), file);
  return upgrade(await io.getModelArtifactsForJSON(json, (manifest) => loadWeightsBeside(file, manifest)));
}

async function loadBinaryModel([topologyFile, manifestFile]: string[]): Promise<io.ModelArtifacts> {
  const modelTopology = await read(topologyFile, 'Topology Path');
  const manifest = parseManifest(await read(manifestFile, 'Weight Manifest Path'), manifestFile);
  const [weightSpecs, weightData] = await loadWeightsBeside(manifestFile, manifest);
  return { modelTopology, weightSpecs, weightData };
}

function loadWeightsBeside(file: string, manifest: io.WeightsManifestConfig) {
  return loadWeights(manifest, async (name) => {
    const source = join(dirname(file), name);
    return { source, bytes: await read(source, 'Weight file') };
  });
}

/** Starts again if a save replaced `file` meanwhile: the weights just read may belong to the newer model. */
async function whileUnchanged<T>(file: string, load: () => Promise<T>): Promise<T> {
  for (let attempt = 0; attempt < LOAD_ATTEMPTS; attempt++) {
    const before = versionOf(file);
    const loading = load();
    await Promise.allSettled([loading]);
    if (versionOf(file) === before) return loading;
  }
  throw tenonError('ERR_TENON_IO', `${file} kept changing while it was being loaded.`);
}

function versionOf(file: string): string | undefined {
  try {
    const { ino, mtimeMs, size } = statSync(file);
    return `${ino} ${mtimeMs} ${size}`;
  } catch {
    return undefined;
  }
}

async function read(file: string, role: string): Promise<Buffer> {
  try {
    return await fs.readFile(file);
  } catch (error) {
    const { code, message } = error as NodeJS.ErrnoException;
    let problem = `${role} ${file} could not be read: ${message}`;
    if (code === 'ENOENT') problem = `${role} ${file} does not exist: loading failed`;
    if (code === 'EISDIR') {
      problem = `The path to load from must be a file. Loading from a directory is not supported. Got ${file}`;
    }
    throw tenonError('ERR_TENON_IO', problem, error);
  }
}
