import { createHash } from 'node:crypto';

/** A repeatable stream of choices. Each `stream` name gives another from the same seed. */
export class Random {
  readonly #key: string;
  #draws = 0;

  constructor(seed: number, stream: string) {
    this.#key = `${seed} ${stream}`;
  }

  below(limit: number): number {
    return (
      createHash('sha256')
        .update(`${this.#key} ${this.#draws++}`)
        .digest()
        .readUInt32LE() % limit
    );
  }

  pick<T>(items: readonly T[]): T {
    return items[this.below(items.length)];
  }
}
