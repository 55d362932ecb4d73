import path from 'node:path';
import { inspect } from 'node:util';
import { type Scalar, Tensor } from '@tensorflow/tfjs';
import { invalid, tenonError } from '../core/errors';
import { EventFile } from './summary/event_file';
import { histogramEvent, scalarEvent } from './summary/events';
import { histogramOf } from './summary/histogram';

/** Writes summaries that TensorBoard can show. `summaryFileWriter` makes one. */
export class SummaryFileWriter {
  constructor(private readonly file: EventFile) {}

  /** Records one point of the curve `name`. As in tfjs-node, a scalar cannot have a description. */
  scalar(name: string, value: Scalar | number, step: number, description?: string): void {
    checkNameAndStep(name, step);
    if (description != null)
      throw tenonError('ERR_TENON_UNSUPPORTED', 'scalar() does not support a description.');
    expect(typeof value === 'number' || (isReal(value) && value.rank === 0), 'a number or a scalar', value);
    this.file.add(scalarEvent(name, step, typeof value === 'number' ? value : value.dataSync()[0]));
  }

  /** Records the distribution of the finite values in `data`. */
  histogram(name: string, data: Tensor, step: number, buckets?: number, description?: string): void {
    checkNameAndStep(name, step);
    expect(isReal(data), 'a numeric tensor', data);
    const bucketCount = buckets ?? 30;
    expect(Number.isInteger(bucketCount) && bucketCount > 0, 'buckets to be a positive integer', buckets);
    this.file.add(histogramEvent(name, step, histogramOf(data.dataSync(), bucketCount), description ?? ''));
  }

  /** Writes the buffered summaries to disk. */
  flush(): void {
    this.file.flush();
  }
}

const writers = new Map<string, SummaryFileWriter>();

/**
 * The writer for a folder, which is made if need be. Later calls for that folder give the same writer.
 *
 * @param maxQueue How many summaries may wait in memory.
 * @param flushMillis How long a summary may wait in memory.
 */
export function summaryFileWriter(
  logdir: string,
  maxQueue = 10,
  flushMillis = 120_000,
  filenameSuffix = '.v2',
): SummaryFileWriter {
  expect(typeof logdir === 'string' && logdir !== '', 'logdir to be a non-empty string', logdir);
  expect(maxQueue >= 0, 'maxQueue to be a number from 0', maxQueue);
  expect(flushMillis >= 0, 'flushMillis to be a number from 0', flushMillis);
  const folder = path.resolve(logdir);
  const writer =
    writers.get(folder) ??
    new SummaryFileWriter(new EventFile(folder, filenameSuffix, maxQueue, flushMillis));
  writers.set(folder, writer);
  return writer;
}

function isReal(value: unknown): value is Tensor {
  return value instanceof Tensor && value.dtype !== 'string' && value.dtype !== 'complex64';
}

function checkNameAndStep(name: string, step: number): void {
  expect(typeof name === 'string', 'the name to be a string', name);
  expect(Number.isInteger(step) && step === (step | 0), 'step to be a 32-bit integer', step);
}

function expect(holds: boolean, expected: string, actual: unknown): void {
  if (holds) return;
  const got =
    actual instanceof Tensor ? `a ${actual.dtype} tensor of shape [${actual.shape}]` : inspect(actual);
  throw invalid(`Expected ${expected}, but got ${got}.`);
}
