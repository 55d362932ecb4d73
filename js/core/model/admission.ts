// Decides when a model's run may start. Until then it holds its inputs, and nothing else.
//
// Runs are sorted into lanes by how long their kind has taken before. Each lane lets a few run at a time, oldest
// first, so a burst takes bounded memory, and a short run never waits for the lane of a long one.

import { clearInterval, setInterval } from 'node:timers';
import type { Kind } from './history';

/** With two, one run's serial parts overlap with the other's. More would only hold more memory. */
const PLACES_PER_LANE = 2;
/** Each lane is for runs that take this many times as long as those of the one before. */
const LANE_FACTOR = 4;
/** Where the first run of a kind goes, to be measured. */
const TRIAL_LANE = -1;

/** A loop may never end. A run that takes this long, and twice as long as any of its kind, gives up its place… */
const OVERDUE_MS = 250;
/** …as long as all such runs together hold no more than this. */
const MAX_OVERDUE_BYTES = 16 << 20;
const OVERDUE_CHECK_MS = 50;

function laneOf({ ms }: Kind): number {
  return ms === undefined ? TRIAL_LANE : Math.max(0, Math.floor(Math.log(ms) / Math.log(LANE_FACTOR)));
}

export interface Applicant {
  kind: Kind;
  /** The most that it has held so far. */
  peakBytes(): number;
  /** Called once, when it may start. */
  start(): void;
}

interface Place {
  since: number;
  isOverdue: boolean;
  /** Whether it still counts as one of its lane's few. */
  isTaken: boolean;
}

export class Admission {
  /** For each kind, its runs in order of arrival, with their numbers in the order of all. */
  readonly #waiting = new Map<Kind, Map<Applicant, number>>();
  readonly #running = new Map<Applicant, Place>();
  /** When each lane last started a run. */
  readonly #lastStarts = new Map<number, number>();
  #arrivals = 0;
  #timer: NodeJS.Timeout | undefined;

  /** `headroom` gives the bytes that the memory limit still allows, and `report` hears of each change. */
  constructor(
    private readonly headroom: () => number,
    private readonly report: (waiting: number, running: number) => void = () => {},
  ) {}

  #report(): void {
    let waiting = 0;
    for (const queue of this.#waiting.values()) waiting += queue.size;
    this.report(waiting, this.#running.size);
  }

  /** Whether one run has started, and no other is there. */
  get hasOnlyOne(): boolean {
    return this.#running.size === 1 && this.#waiting.size === 0;
  }

  enter(applicant: Applicant): void {
    if (this.#running.size + this.#waiting.size === 0) {
      this.#start(applicant);
      this.#report();
      return;
    }
    const queue = this.#waiting.get(applicant.kind) ?? new Map();
    this.#waiting.set(applicant.kind, queue.set(applicant, this.#arrivals++));
    this.#admit();
  }

  /** For one that has ended, or no longer wants to start. */
  leave(applicant: Applicant): void {
    this.#dequeue(applicant);
    this.#running.delete(applicant);
    if (this.#waiting.size > 0 || this.#timer) this.#admit();
    else this.#report();
  }

  #dequeue(applicant: Applicant): void {
    const queue = this.#waiting.get(applicant.kind);
    if (queue?.delete(applicant) && queue.size === 0) this.#waiting.delete(applicant.kind);
  }

  #start(applicant: Applicant): void {
    const since = performance.now();
    this.#running.set(applicant, { since, isOverdue: false, isTaken: true });
    this.#lastStarts.set(laneOf(applicant.kind), since);
    applicant.start();
  }

  /** Whether it has been started, and has not left. */
  has(applicant: Applicant): boolean {
    return this.#running.has(applicant);
  }

  #admit(): void {
    for (let next = this.#next(); next; next = this.#next()) {
      this.#dequeue(next);
      this.#start(next);
    }
    this.#report();
    if (this.#waiting.size > 0) {
      this.#timer ??= setInterval(() => this.#releaseOverdue(), OVERDUE_CHECK_MS).unref();
    } else {
      clearInterval(this.#timer);
      this.#timer = undefined;
    }
  }

  /** The oldest run of each kind. Lanes take turns, which matters when memory lets only one run at a time. */
  #candidates(): Applicant[] {
    const heads = [...this.#waiting].map(([kind, queue]) => {
      const [[applicant, arrival]] = queue;
      return { applicant, arrival, lastStart: this.#lastStarts.get(laneOf(kind)) ?? 0 };
    });
    heads.sort((a, b) => a.lastStart - b.lastStart || a.arrival - b.arrival);
    return heads.map(({ applicant }) => applicant);
  }

  #next(): Applicant | undefined {
    if (this.#waiting.size === 0) return undefined;
    const placed = [...this.#running].filter(([, { isTaken }]) => isTaken).map(([{ kind }]) => kind);
    const closedLanes = new Set<number>();
    for (const applicant of this.#candidates()) {
      const { history, expectedBytes } = applicant.kind;
      const lane = laneOf(applicant.kind);
      const rivals = placed.filter((kind) => laneOf(kind) === lane);
      if (rivals.length >= PLACES_PER_LANE || closedLanes.has(lane)) continue;
      // One trial tells enough about a model's memory to judge the next.
      if (lane === TRIAL_LANE && rivals.some((kind) => kind.history === history)) continue;
      if (this.#fitsBeside(placed, expectedBytes)) return applicant;
      // It needs the other lanes' memory, which it would never get if they went on taking new runs.
      if (rivals.length === 0) return undefined;
      closedLanes.add(lane);
    }
    return undefined;
  }

  /** A run that would be alone always starts. Whether it fits is then for the limit itself to say. */
  #fitsBeside(placed: Kind[], bytes: number): boolean {
    return (
      placed.length === 0 || placed.reduce((sum, kind) => sum + kind.expectedBytes, bytes) <= this.headroom()
    );
  }

  #releaseOverdue(): void {
    let heldBytes = 0;
    for (const [applicant, place] of this.#running) {
      const { kind } = applicant;
      const [ms, peakBytes] = [performance.now() - place.since, applicant.peakBytes()];
      if (!place.isOverdue && ms >= Math.max(OVERDUE_MS, 2 * kind.longestMs)) {
        place.isOverdue = true;
        // So the next of its kind gets twice as long, and a trial ends.
        kind.learnAtLeast({ ms, peakBytes });
      }
      place.isTaken = !place.isOverdue || heldBytes + peakBytes > MAX_OVERDUE_BYTES;
      if (!place.isTaken) heldBytes += peakBytes;
    }
    this.#admit();
  }
}
