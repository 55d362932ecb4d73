// The two ways to stop a run: an `AbortSignal`, and onnxruntime's `terminate`.

import { clearInterval, setInterval } from 'node:timers';
import { inspect } from 'node:util';
import { invalid, tenonError } from '../errors';

export interface RunOptions {
  /** Stops the run, which then rejects with an `AbortError`. */
  signal?: AbortSignal;
}

/** `terminate` is a plain property that the caller may set at any time, so it has to be watched. */
const WATCH_MS = 5;

/** Each look stops a run if its option has been set. */
const looks = new Set<() => void>();
let timer: NodeJS.Timeout | undefined;

function onTerminate(isTerminated: () => boolean, stop: () => void): () => void {
  const look = () => {
    if (isTerminated() && looks.delete(look)) stop();
  };
  looks.add(look);
  timer ??= setInterval(() => {
    for (const look of looks) look();
  }, WATCH_MS).unref();
  return () => {
    looks.delete(look);
    if (looks.size > 0) return;
    clearInterval(timer);
    timer = undefined;
  };
}

export class Cancellation {
  readonly #signal: AbortSignal | undefined;
  #wasTerminated = false;

  constructor(
    options: RunOptions | undefined,
    private readonly isTerminated?: () => boolean,
  ) {
    const signal = options?.signal ?? undefined;
    if (signal !== undefined && typeof signal.addEventListener !== 'function') {
      throw invalid(`signal must be an AbortSignal, not ${inspect(signal)}`);
    }
    this.#signal = signal;
  }

  get isPossible(): boolean {
    return this.#signal !== undefined || this.isTerminated !== undefined;
  }

  /** Once true, it stays so: the caller may clear `terminate` to use the options again. */
  get isRequested(): boolean {
    this.#wasTerminated ||= this.isTerminated?.() === true;
    return this.#wasTerminated || this.#signal?.aborted === true;
  }

  throwIfRequested(): void {
    if (!this.isRequested) return;
    const error = tenonError('ABORT_ERR', 'The run was aborted', this.#signal?.reason);
    throw Object.assign(error, { name: 'AbortError' });
  }

  /** Calls `stop` when it is requested, unless the function that this returns has been called. */
  watch(stop: () => void): () => void {
    const unwatch = this.isTerminated && onTerminate(() => this.isRequested, stop);
    this.#signal?.addEventListener('abort', stop);
    return () => {
      unwatch?.();
      this.#signal?.removeEventListener('abort', stop);
    };
  }
}
