import type { io } from '@tensorflow/tfjs';
import { tenonError } from '../../core/errors';

/** Parses a `model.json`. `source` is its path or URL, for error messages. */
export function parseModelJson(bytes: Uint8Array, source: string): io.ModelJSON {
  const json = parseJson(bytes, source) as Partial<io.ModelJSON> | null;
  if (json?.modelTopology == null && json?.weightsManifest == null) {
    const problem = 'it has neither "modelTopology" nor "weightsManifest"';
    throw tenonError('ERR_TENON_MODEL', `${source} is not a TF.js model: ${problem}.`);
  }
  if (json.weightsManifest != null) checkManifest(json.weightsManifest, source);
  return json as io.ModelJSON;
}

/** Parses a weights manifest that is kept in a file of its own. */
export function parseManifest(bytes: Uint8Array, source: string): io.WeightsManifestConfig {
  const manifest = parseJson(bytes, source);
  checkManifest(manifest, source);
  return manifest;
}

export function toModelJson(artifacts: io.ModelArtifacts, weightFile: string): string {
  const { weightSpecs = [], weightData: _data, getWeightStream: _stream, ...description } = artifacts;
  const present = Object.entries(description).filter(([, value]) => value != null);
  const weightsManifest = [{ paths: [weightFile], weights: weightSpecs }];
  return JSON.stringify({ ...Object.fromEntries(present), weightsManifest });
}

function parseJson(bytes: Uint8Array, source: string): unknown {
  try {
    return JSON.parse(new TextDecoder(encodingOf(bytes)).decode(bytes));
  } catch (error) {
    throw tenonError('ERR_TENON_MODEL', `${source} is not valid JSON: ${(error as Error).message}`, error);
  }
}

/** Windows PowerShell writes UTF-16. `TextDecoder` drops the byte order mark of each encoding. */
function encodingOf([first, second]: Uint8Array): string {
  if (first === 0xff && second === 0xfe) return 'utf-16le';
  if (first === 0xfe && second === 0xff) return 'utf-16be';
  return 'utf-8';
}

function checkManifest(manifest: unknown, source: string): asserts manifest is io.WeightsManifestConfig {
  const isGroup = (group: Partial<io.WeightsManifestConfig[number]> | null) =>
    Array.isArray(group?.paths) &&
    group.paths.every((path) => typeof path === 'string') &&
    Array.isArray(group.weights) &&
    group.weights.every((weight) => Array.isArray(weight?.shape));
  if (!Array.isArray(manifest) || !manifest.every(isGroup)) {
    const expected = 'a list of { paths, weights }, with a shape for each weight';
    throw tenonError('ERR_TENON_MODEL', `The weights manifest in ${source} must be ${expected}.`);
  }
}
