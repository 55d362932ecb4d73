// Results go into the tensors that the caller made for them.

import type { Tensor } from 'onnxruntime-common';
import { tenonError } from '../core/errors';
import { nextTurn, Pacer } from '../core/pacing';

export interface Filling {
  name: string;
  target: Tensor;
  result: Tensor;
}

async function fill({ name, target, result }: Filling, pacer: Pacer): Promise<void> {
  if (target.type !== result.type)
    throw tenonError('ERR_TENON_DTYPE', `output '${name}' is ${result.type}, not ${target.type}`);
  if (String(target.dims) !== String(result.dims)) {
    throw tenonError('ERR_TENON_SHAPE', `output '${name}' has shape [${result.dims}], not [${target.dims}]`);
  }
  const { data } = target;
  if (Array.isArray(data)) {
    Object.assign(data, result.data);
    return;
  }
  const values = result.data as typeof data;
  await pacer.inParts(values.length, values.byteLength, (start, end) =>
    data.set(values.subarray(start, end) as never, start),
  );
}

let inProgress: Promise<void> | undefined;

/** Runs may share a target. So they take turns, and each one's caller resumes before the next writes. */
export async function fillAll(fillings: Filling[]): Promise<void> {
  if (fillings.length === 0) return;
  while (inProgress) await inProgress.then(nextTurn, () => nextTurn());
  const fillEach = async () => {
    const pacer = new Pacer();
    for (const filling of fillings) await fill(filling, pacer);
  };
  inProgress = fillEach().finally(() => {
    inProgress = undefined;
  });
  await inProgress;
}
