// The arguments of `InferenceSession.create`.

import { readFile } from 'node:fs/promises';
import path from 'node:path';
import { fileURLToPath } from 'node:url';
import { inspect, types } from 'node:util';
import type { InferenceSession } from 'onnxruntime-common';
import { invalid, tenonError } from '../core/errors';
import { runJob } from '../core/jobs';
import type { NativeModel } from '../core/model/native';
import { runtime } from '../core/runtime';
import { bytesOf } from './dialect';

type Options = InferenceSession.SessionOptions;

export const PROVIDERS: readonly string[] = ['cpu'];

export function providerNames({ executionProviders: wanted = [] }: Options): string[] {
  if (!Array.isArray(wanted)) throw invalid(`executionProviders must be an array, not ${inspect(wanted)}`);
  return wanted.map((provider) => (typeof provider === 'string' ? provider : provider?.name));
}

function checkProviders(options: Options): void {
  const names = providerNames(options);
  if (names.length > 0 && !names.some((name) => PROVIDERS.includes(name))) {
    const message = `Tenon has none of the execution providers ${names.join(', ')}. It has: ${PROVIDERS.join(', ')}`;
    throw tenonError('ERR_TENON_UNSUPPORTED', message);
  }
}

/** `undefined` leaves the choice to `tenon.configure`. */
function threadCount({ intraOpNumThreads: count = 0 }: Options): number | undefined {
  if (!Number.isInteger(count) || count < 0)
    throw invalid(`intraOpNumThreads must be a count, not ${inspect(count)}`);
  return count || undefined;
}

/** Where external data is, if not beside the model. onnxruntime takes the key whole or in parts. */
function dataFolder({ extra }: Options): string | undefined {
  const key = 'model_external_initializers_file_folder_path';
  const folder = extra?.[`session.${key}`] ?? (extra?.session as Record<string, unknown> | undefined)?.[key];
  if (folder != null && typeof folder !== 'string')
    throw invalid(`${key} must be a path, not ${inspect(folder)}`);
  return folder ? path.resolve(folder) : undefined;
}

function asBytes(source: unknown, role: string, offset?: number, length?: number): Uint8Array {
  if (ArrayBuffer.isView(source)) return bytesOf(source);
  if (!types.isAnyArrayBuffer(source))
    throw invalid(`${role} must be a path or bytes, not ${inspect(source, { depth: 0 })}`);
  try {
    return new Uint8Array(source, offset, length);
  } catch {
    throw invalid(
      `${length ?? 'The'} bytes from ${offset ?? 0} on are not within a buffer of ${source.byteLength}`,
    );
  }
}

async function externalFiles({ externalData = [] }: Options): Promise<[string, Uint8Array][]> {
  if (!Array.isArray(externalData))
    throw invalid(`externalData must be an array, not ${inspect(externalData, { depth: 0 })}`);
  const read = (file: string) =>
    readFile(file).catch((cause) => {
      throw tenonError('ERR_TENON_IO', `Cannot read ${file}: ${cause.message}`, cause);
    });
  const entry = async (file: string | { path: string; data: unknown }): Promise<[string, Uint8Array]> => {
    const { path: name, data } = typeof file === 'string' ? { path: file, data: file } : (file ?? {});
    if (!name || typeof name !== 'string') throw invalid('Each entry of externalData needs a path');
    return [
      name.replace(/^\.\//, ''),
      typeof data === 'string' ? await read(data) : asBytes(data, 'External data'),
    ];
  };
  return Promise.all(externalData.map(entry));
}

/** The options among the arguments that follow the model. */
export function optionsIn(rest: unknown[]): Options {
  const options = (rest.find((argument) => argument != null && typeof argument !== 'number') ??
    {}) as Options;
  if (typeof options !== 'object') throw invalid(`The options must be an object, not ${inspect(options)}`);
  return options;
}

export async function load(source: unknown, rest: unknown[]): Promise<NativeModel> {
  const [offset, length] = rest.filter((argument) => typeof argument === 'number');
  const options = optionsIn(rest);
  checkProviders(options);
  const threads = threadCount(options);

  const { session } = runtime;
  const files = session.newFiles();
  const file =
    source instanceof URL
      ? fileURLToPath(source)
      : typeof source === 'string'
        ? path.resolve(source)
        : undefined;
  if (file === undefined) files.add('', asBytes(source, 'The model', offset, length));
  for (const [name, bytes] of await externalFiles(options)) files.add(name, bytes);
  const job = session.beginOnnx(file, dataFolder(options), files, threads);
  await runJob(job, false);
  return session.finishLoad(job);
}
