// A worker thread that runs jobs until it is terminated.

import { setImmediate as nextTurn } from 'node:timers/promises';
import { parentPort, workerData } from 'node:worker_threads';
import type { SoakPlan } from './protocol';
import { Random } from './random';
import { answerOf, startWorkload } from './workload';

async function work({ plan, stream }: { plan: SoakPlan; stream: string }): Promise<never> {
  const { workload } = await startWorkload(plan);
  const random = new Random(plan.seed, stream);
  for (;;) {
    const name = random.pick(Object.keys(workload.jobs));
    parentPort?.postMessage({ name, answer: await answerOf(workload, name) });
    await nextTurn();
  }
}

void work(workerData);
