// What the watchdog and the process under test tell each other.

export const MIB = 2 ** 20;

export interface SoakOptions {
  seconds: number;
  warmUpSeconds: number;
  hangSeconds: number;
  concurrency: number;
  workers: number;
  seed: number;
  maxGrowthMiB: number;
  /** The folder of a real tfjs-node, to run in place of Tenon. */
  engine?: string;
  workload: string;
  out: string;
}

export interface SoakPlan extends SoakOptions {
  folder: string;
}

/** Resident memory is the process's, and the rest is the main thread's. */
export interface Memory {
  residentBytes: number;
  /** The system's own high-water mark, which also covers the time between two samples. */
  peakResidentBytes?: number;
  /** V8's heap, which tells a leak in JavaScript from a native one. */
  heapBytes: number;
  liveBytes: number;
  handles: number;
}

export interface Reading extends Memory {
  seconds: number;
  /** The slowest since the last sample, or null if no job ended. */
  latencyMs: number | null;
  loopDelayMs: number;
}

/** Memory between two rounds, with no job running and no worker alive. */
export interface Rest extends Memory {
  seconds: number;
  isWarm: boolean;
}

export interface Failure {
  cause: 'crash' | 'hang' | 'changed answer' | 'leak' | 'error' | 'interrupted';
  detail: string;
}

export type Message =
  | { type: 'started'; setting: Pick<Report, 'engine' | 'heapChecks'> }
  | { type: 'job'; name: string }
  | { type: 'workerEnded' }
  | { type: 'sample'; sample: Reading }
  | { type: 'rest'; rest: Rest }
  | { type: 'ended'; failure?: Failure };

export interface Report {
  options: SoakOptions;
  engine: string;
  machine: string;
  heapChecks: boolean;
  seconds: number;
  jobs: number;
  lastJob?: string;
  workersTerminated: number;
  resident?: { afterWarmUpMiB: number; atEndMiB: number; growthMiB: number };
  failure?: Failure;
  samples: Reading[];
  rests: Rest[];
  /** The end of what the process printed. */
  output: string;
}
