// The native session of this thread, and its dealings with the event loop.

import { setImmediate, setTimeout } from 'node:timers';
import { tenonError } from './errors';
import { inBackground } from './jobs';
import { addon, type NumericArray, type Session } from './native';
import { Pacer } from './pacing';
import { type Settings, settingsFromEnvironment } from './settings';

/** The pool is emptied after one to two of these without use. */
const IDLE_MS = 1000;

export class Runtime {
  readonly session: Session = new addon.Session();
  settings: Readonly<Settings> = settingsFromEnvironment();
  readonly #opNumbers = new Map(addon.opNames().map((name, number) => [name, number]));
  #awaitsTurn = false;
  #awaitsIdle = false;
  #pendingReads = 0;
  #lastRead: Promise<unknown> = Promise.resolve();

  constructor() {
    this.configure(this.settings);
    const { processMemoryLimit } = this.settings;
    if (processMemoryLimit < Infinity) addon.setProcessMemoryLimit(processMemoryLimit, true);
  }

  configure(settings: Settings): void {
    const { threads, simd, defer, memoryLimit, asyncReads } = settings;
    this.session.configure(threads, simd, defer, memoryLimit, asyncReads);
    this.settings = settings;
  }

  opNumber(name: string): number {
    const number = this.#opNumbers.get(name);
    if (number === undefined) throw tenonError('ERR_TENON_INTERNAL', `There is no native op named ${name}`);
    return number;
  }

  /** Sees to it that queued work starts when the event loop turns, and that an idle process frees its pool. */
  noteActivity(): void {
    if (this.#awaitsTurn) return;
    this.#awaitsTurn = true;
    setImmediate(() => {
      this.#awaitsTurn = false;
      // A pending read runs only what it needs. The rest may well be disposed by the time that it ends.
      if (this.#pendingReads === 0) this.session.start();
      if (!this.#awaitsIdle) this.#trimWhenIdle();
    });
  }

  #trimWhenIdle(): void {
    this.#awaitsIdle = true;
    setTimeout(() => {
      this.#awaitsIdle = false;
      if (!this.session.trimIfIdle()) this.#trimWhenIdle();
    }, IDLE_MS).unref();
  }

  /** Copies the `length` elements of a tensor that is ready, and that no one else can dispose meanwhile. */
  readInParts(handle: number, length: number, out: NumericArray, pacer = new Pacer()): Promise<void> {
    // A complex element takes two places.
    const places = out.length / length;
    return pacer.inParts(length, out.byteLength, (start, end) =>
      this.session.readPart(handle, start, end, out.subarray(start * places, end * places)),
    );
  }

  /** Computes a tensor off the event loop. Reads take turns, since one thread at a time runs the queue. */
  readLater<T extends NumericArray>(handle: number, length: number, out: T): Promise<T> {
    const job = this.session.beginRead(handle);
    this.#pendingReads++;
    const result = this.#lastRead.then(async () => {
      await inBackground(job);
      this.#pendingReads--;
      this.noteActivity();
      const computed = this.session.finishRead(job);
      await this.readInParts(computed, length, out).finally(() => this.session.dispose(computed));
      return out;
    });
    this.#lastRead = result.then(
      () => {},
      () => {},
    );
    return result;
  }
}

const RUNTIME = Symbol.for('tfjs-tenon.runtime');
const realm = globalThis as { [RUNTIME]?: Runtime };
// A second copy of this package finds the first one's runtime, as copies of TF.js find one engine.
realm[RUNTIME] ??= new Runtime();
export const runtime: Runtime = realm[RUNTIME];
