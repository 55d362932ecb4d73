// One piece of native memory for a cache at all of its lengths.
//
// A decoder gives a longer cache at each token, and few callers dispose of the one before. Left to the garbage
// collector, those would force a full collection every few tokens. But each starts with the one before, so only the
// latest is stored, and the others are read out of that if anybody still asks.

import type { Crossing, Kept } from '../core/model/native';
import type { NumericArray } from '../core/native';
import { runtime } from '../core/runtime';

/** Beyond this much in all, or a quarter of the memory limit, outputs are copied out as usual. */
const MAX_BYTES = 512 << 20;

const product = (sizes: readonly number[]) => sizes.reduce((count, size) => count * size, 1);

/** The number of rows that get longer, if one shape is the other grown along one axis. */
function growingRows(shorter: readonly number[], longer: readonly number[]): number | undefined {
  const axis = longer.findIndex((size, at) => size !== shorter[at]);
  const areOthersEqual = longer.every((size, at) => at === axis || size === shorter[at]);
  const hasGrown = shorter.length === longer.length && longer[axis] > shorter[axis] && areOthersEqual;
  return hasGrown ? product(longer.slice(0, axis)) : undefined;
}

export class Lineage {
  #members = 1;
  /** How many rows each member has. They differ only in the length of those. */
  #rows?: number;
  /** Never written to, and so never given pages. V8 counts it, and so collects a lineage that is abandoned. */
  #ballast: Buffer;

  private constructor(
    private kept: Kept,
    private shape: readonly number[],
    bytes: number,
  ) {
    this.#ballast = Buffer.allocUnsafeSlow(bytes);
  }

  /** Takes over the handle, if there is room. The value joins the `earlier` lineage if it continues that. */
  static keep({ handle, shape }: Crossing, bytes: number, earlier?: Lineage): Lineage | undefined {
    const kept = runtime.session.keep(handle, Math.min(MAX_BYTES, runtime.settings.memoryLimit / 4));
    if (!kept) return undefined;
    const rows = earlier && growingRows(earlier.shape, shape);
    if (!rows || rows !== (earlier.#rows ?? rows) || !kept.continues(earlier.kept, rows))
      return new Lineage(kept, shape, bytes);

    earlier.kept.free();
    earlier.kept = kept;
    earlier.shape = shape;
    earlier.#rows = rows;
    earlier.#members++;
    if (bytes > 2 * earlier.#ballast.length) earlier.#ballast = Buffer.allocUnsafeSlow(bytes);
    return earlier;
  }

  isLatest(shape: readonly number[]): boolean {
    return shape === this.shape;
  }

  /** A new handle to the latest member's values. */
  lend(): number {
    return runtime.session.lend(this.kept);
  }

  /** Copies out the member that is as long as `out`. */
  read(out: NumericArray): void {
    const rows = this.#rows ?? 1;
    const [length, step] = [out.length / rows, product(this.shape) / rows];
    const handle = this.lend();
    try {
      for (let row = 0; row < rows; row++) {
        runtime.session.readPart(handle, row * step, row * step + length, out.subarray(row * length));
      }
    } finally {
      runtime.session.giveBack(handle);
    }
  }

  /** For a member that has been copied out or disposed. */
  leave(): void {
    if (--this.#members === 0) this.kept.free();
  }
}
