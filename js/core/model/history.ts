// What a model's runs have cost, which is the best guess at what the next ones will.

import type { Cost } from './native';

const MAX_KINDS = 256;
const REMEMBERED_RUNS = 8;
/** Waking a thread, and then the event loop, takes a tenth of a millisecond or so. */
const BRIEF_MS = 0.4;
/** The inputs of one kind differ by up to a factor of two. */
const PEAK_MARGIN = 2;
/** For a model that has never run. */
const GUESSED_BYTES = 256 << 20;

/** The median of the newest three, or the shortest while there are fewer. */
function typicalMs(costs: Cost[]): number {
  const [a, b] = [costs[0].ms, (costs[1] ?? costs[0]).ms];
  if (costs.length < 3) return Math.min(a, b);
  return Math.max(Math.min(a, b), Math.min(Math.max(a, b), costs[2].ms));
}

/** The runs of a model that fetch the same values from inputs of about the same size. */
export class Kind {
  /** The median of the last three, so that neither one cheap run nor one that was held up decides it. */
  ms: number | undefined;
  /** The longest that one has been seen to last. */
  longestMs = 0;
  /** Newest first. */
  readonly #recent: Cost[] = [];
  /** How many of the last runs have been brief. */
  #briefRuns = 0;
  #peakBytes: number | undefined;

  constructor(readonly history: History) {}

  get expectedBytes(): number {
    const known = this.#peakBytes ?? this.history.peakBytes;
    return known === undefined ? GUESSED_BYTES : PEAK_MARGIN * known;
  }

  /** Whether all recent runs have been so short that another is not worth handing to a thread. */
  get isBrief(): boolean {
    return this.#briefRuns >= REMEMBERED_RUNS;
  }

  /** From a run that has succeeded. */
  learn(cost: Cost): void {
    const recent = this.#recent;
    if (recent.unshift(cost) > REMEMBERED_RUNS) recent.pop();
    this.ms = typicalMs(recent);
    this.longestMs = Math.max(this.longestMs, cost.ms);
    this.#briefRuns = cost.ms < BRIEF_MS ? this.#briefRuns + 1 : 0;
    this.#peakBytes = 0;
    for (const { peakBytes } of recent) this.#peakBytes = Math.max(this.#peakBytes, peakBytes);
    this.history.peakBytes = Math.max(this.history.peakBytes ?? 0, cost.peakBytes);
  }

  /** From a run that still goes on. */
  learnAtLeast({ ms, peakBytes }: Cost): void {
    this.ms = Math.max(this.ms ?? 0, ms);
    this.longestMs = Math.max(this.longestMs, ms);
    this.#peakBytes = Math.max(this.#peakBytes ?? 0, peakBytes);
  }

  /** From a run that the memory limit has refused. The next ones run alone, until one succeeds. */
  learnTooLarge(): void {
    this.#peakBytes = Number.POSITIVE_INFINITY;
  }
}

export class History {
  /** The most that a run of any kind has held. */
  peakBytes: number | undefined;
  readonly #kinds = new Map<string, Kind>();

  kind(key: string): Kind {
    const kind = this.#kinds.get(key) ?? new Kind(this);
    // The map's order is that of the last use.
    this.#kinds.delete(key);
    this.#kinds.set(key, kind);
    if (this.#kinds.size > MAX_KINDS) this.#kinds.delete(this.#kinds.keys().next().value as string);
    return kind;
  }
}
