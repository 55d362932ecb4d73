import { io, util } from '@tensorflow/tfjs';
import { tenonError, withoutPasswords } from '../../core/errors';
import { parseModelJson } from './model_json';
import { upgrade } from './upgrade';
import { loadWeights } from './weights';

/**
 * Loads a model from a URL, or saves one by posting it there.
 *
 * @param requestInit Options for every request, such as headers.
 * @param weightPathPrefix Where the weight files are, if not beside `model.json`.
 */
export function nodeHTTPRequest(
  path: string,
  requestInit?: RequestInit,
  weightPathPrefix?: string,
): io.IOHandler {
  const handler = io.http(path, { requestInit, weightPathPrefix });
  // TF.js's own loader takes the body of a 404 for weights, and does not notice a short file.
  handler.load = async () => {
    const json = parseModelJson(await download(path, requestInit), withoutQuery(path));
    const location = withoutQuery(path);
    const prefix = weightPathPrefix || location.slice(0, location.lastIndexOf('/') + 1);
    const query = path.slice(location.length);
    const readShard = async (name: string) => ({
      source: prefix + name,
      bytes: await download(prefix + name + query, requestInit),
    });
    return upgrade(await io.getModelArtifactsForJSON(json, (manifest) => loadWeights(manifest, readShard)));
  };
  return handler;
}

/** The handler for an `http://` or `https://` URL, or null for any other. */
export function nodeHTTPRequestRouter(url: string): io.IOHandler | null {
  return typeof url === 'string' && io.isHTTPScheme(url) ? nodeHTTPRequest(url) : null;
}

/** A query often holds a token, which does not belong in an error message. */
function withoutQuery(url: string): string {
  return url.split('?')[0];
}

async function download(url: string, requestInit?: RequestInit): Promise<Buffer> {
  try {
    const response = await withoutPasswords(() => util.fetch(url, requestInit));
    const body = await response.arrayBuffer();
    if (!response.ok) throw new Error(`status code ${response.status}`);
    return Buffer.from(body);
  } catch (error) {
    const { message, cause } = error as Error;
    const reason = (cause instanceof Error && cause.message) || message;
    throw tenonError('ERR_TENON_IO', `Request to ${withoutQuery(url)} failed with ${reason}.`, error);
  }
}
