// What a workload module exports, and how one is started on an engine.

import { pathToFileURL } from 'node:url';
import { inspect } from 'node:util';
import { type NativeEngine, startTenon, startTfjsNode, type TfjsNode } from '../engine';
import type { SoakPlan } from './protocol';

export interface WorkloadContext {
  /** The engine under test. `require('@tensorflow/tfjs-node')` gives the same. */
  tf: TfjsNode;
  seed: number;
  /** A temporary folder that all threads share, removed afterwards. The main thread sets up first. */
  folder: string;
}

export interface SoakWorkload {
  /** Each must give the same answer every time, on every thread. A worker may have fewer. */
  jobs: Record<string, () => unknown>;
  /** Called while no job runs. The place to dispose of models and load them again. */
  betweenRounds?(): unknown;
  tearDown?(): unknown;
}

export async function startWorkload(
  plan: SoakPlan,
): Promise<{ engine: NativeEngine; workload: SoakWorkload }> {
  const engine = plan.engine ? startTfjsNode(plan.engine) : startTenon();
  const exported = await import(pathToFileURL(plan.workload).href);
  const setUp = exported.setUp ?? exported.default?.setUp;
  if (typeof setUp !== 'function') throw new Error(`${plan.workload} exports no setUp function`);
  const context: WorkloadContext = { tf: engine.tf, seed: plan.seed, folder: plan.folder };
  const workload: SoakWorkload = await setUp(context);
  if (Object.keys(workload?.jobs ?? {}).length === 0) throw new Error(`${plan.workload} has no jobs`);
  engine.verify();
  return { engine, workload };
}

/** Runs a job, and spells its answer out in full. Unlike JSON, this tells NaN from Infinity. */
export async function answerOf(workload: SoakWorkload, job: string): Promise<string> {
  const everything = { depth: null, maxArrayLength: null, maxStringLength: null };
  try {
    return inspect(await workload.jobs[job](), { ...everything, breakLength: Infinity, compact: true });
  } catch (cause) {
    throw new Error(`The job '${job}' threw`, { cause });
  }
}
