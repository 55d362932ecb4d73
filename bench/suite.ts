import type { Contention } from './contention';
import { type Engine, type EngineName, TFJS_ENGINES } from './engine';
import type { OnnxEngine } from './onnx_engine';

/** One measurement, by figure key. */
export type Sample = Record<string, number>;

/** Takes one sample. `outcome` sums up the answer, so that an engine which did other work stands out. */
export type Probe = () => Promise<{ sample: Sample; outcome?: string }>;

export interface Workload {
  name: string;
  /** Runs in the benchmark's own process, before any engine starts. */
  createFiles?(): Promise<void>;
  /** Runs in the engine's process, untimed. */
  prepare(engine: Engine, modelsFolder: string): Promise<Probe>;
}

/** Its process loads no TF.js. */
export interface OnnxWorkload extends Omit<Workload, 'prepare'> {
  prepareOnnx(engine: OnnxEngine, modelsFolder: string): Promise<Probe>;
}

export interface Figure {
  key: string;
  unit: string;
}

export interface Suite {
  name: string;
  title: string;
  figures: Figure[];
  /** The figure, lower being better, for which each peer's ratio to Tenon is given. */
  compare?: string;
  /** Pairs of workloads, for which the second's figures are given as multiples of the first's. */
  growth?: [string, string][];
  /** The TF.js backends, by default. */
  engines?: EngineName[];
  /** Whether it runs only with `--models`. */
  needsModels?: boolean;
  /** Stalls are its harm, and a median would hide them. So a turn then gives one sample, its mean. */
  contention?: Contention;
  /** Whether each turn starts a new process, which takes one sample. */
  freshProcesses?: boolean;
  workloads: (Workload | OnnxWorkload)[];
}

export function runsOn({ engines }: Suite, engine: EngineName): boolean {
  const able: readonly EngineName[] = engines ?? TFJS_ENGINES;
  return able.includes(engine);
}

/** A workload of `from` under a new name. `adapt` gets the function that loads it, and gives the new probe. */
export function derived(
  from: Suite,
  name: string,
  prefix: string,
  adapt: (load: () => Promise<Probe>) => Promise<Probe>,
): Workload | OnnxWorkload {
  const workload = from.workloads.find((workload) => workload.name === name);
  if (!workload) throw new Error(`${from.name} has no workload ${name}`);
  const renamed = { name: `${prefix}-${name}`, createFiles: workload.createFiles };
  if ('prepare' in workload)
    return { ...renamed, prepare: (...args) => adapt(() => workload.prepare(...args)) };
  return { ...renamed, prepareOnnx: (...args) => adapt(() => workload.prepareOnnx(...args)) };
}

export const MILLISECONDS: Figure = { key: 'ms', unit: 'ms' };

/** A probe of how long `run` takes. It must read its results back: engines may put work off until then. */
export function timed(run: () => Promise<string | undefined>): Probe {
  return async () => {
    const start = performance.now();
    const outcome = await run();
    return { sample: { ms: performance.now() - start }, outcome };
  };
}
