// Runs begin and end with plain lists of numbers, since Node-API takes long over each named property.
// src/binding/runs.rs is the other end.

import type { Job } from '../jobs';
import { runtime } from '../runtime';
import type { Crossing, NativeModel, NativeRun, RunRequest, Stop } from './native';

export function pack({ handle, dtype, shape }: Crossing): number[] {
  return [handle, dtype, ...shape];
}

export function beginRun(
  model: NativeModel,
  { feeds, values, fetches, hooks, maxImagePixels }: RunRequest,
): NativeRun {
  return runtime.session.beginRun(model, feeds, values.map(pack), fetches, hooks, maxImagePixels);
}

export function finishStretch(job: Job): Stop {
  const lists = runtime.session.finishStretch(job);
  const values: (Crossing | null)[] = [];
  for (let at = 1; at < lists.length; at++) {
    const list = lists[at];
    values.push(
      list.length === 0 ? null : { handle: list[0], dtype: list[1], length: list[2], shape: list.slice(3) },
    );
  }
  return { isDone: lists[0][0] === 1, node: lists[0][1], values };
}
