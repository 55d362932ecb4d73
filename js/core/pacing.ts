// Large copies, cut into parts between which the event loop turns.

import { setImmediate } from 'node:timers/promises';

/** A few milliseconds, even where each page of the target is touched for the first time. */
export const PART_BYTES = 4 << 20;

/** Taken now, so that a test's fake timers do not hold up a copy. */
export const nextTurn: () => Promise<void> = setImmediate;

/** Paces many small copies in a row as it does one large one. */
export class Pacer {
  #bytesSinceTurn = 0;

  /** Calls `copy` with each range of `length` elements, which take `bytes` in all. */
  async inParts(length: number, bytes: number, copy: (start: number, end: number) => void): Promise<void> {
    const elementBytes = bytes / length;
    const partLength = PART_BYTES / elementBytes;
    for (let start = 0; start < length; start += partLength) {
      const end = Math.min(start + partLength, length);
      const partBytes = (end - start) * elementBytes;
      if (this.#bytesSinceTurn + partBytes > PART_BYTES) {
        await nextTurn();
        this.#bytesSinceTurn = 0;
      }
      this.#bytesSinceTurn += partBytes;
      copy(start, end);
    }
  }
}
