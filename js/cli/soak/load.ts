// The process under test. It runs the workload in rounds, and checks answers and tensors as it goes.

import path from 'node:path';
import { setImmediate as nextTurn, setTimeout as sleep } from 'node:timers/promises';
import { inspect } from 'node:util';
import { Worker } from 'node:worker_threads';
import { Gauges } from './gauges';
import { hasHeapChecks } from './heap_checks';
import type { Failure, Memory, Message, SoakPlan } from './protocol';
import { Random } from './random';
import { answerOf, type SoakWorkload, startWorkload } from './workload';

const MIN_ROUNDS = 4;
const MAX_ROUND_SECONDS = 30;
const SHOWN_CHARACTERS = 300;

const plan: SoakPlan = JSON.parse(process.argv[2]);
const roundMs = 1000 * Math.min(plan.seconds / MIN_ROUNDS, MAX_ROUND_SECONDS);
const firstAnswers = new Map<string, string>();

function send(message: Message): void {
  process.send?.(message);
}

/** Never settles, so that its caller goes no further. */
function end(failure?: Failure): Promise<never> {
  const message: Message = { type: 'ended', failure };
  return new Promise(() => process.send?.(message, () => process.exit(failure ? 1 : 0)));
}

async function checkAnswer(name: string, answer: string): Promise<void> {
  const first = firstAnswers.get(name) ?? answer;
  firstAnswers.set(name, first);
  if (answer === first) return send({ type: 'job', name });
  let common = 0;
  while (answer[common] === first[common]) common++;
  const from = Math.max(0, common - SHOWN_CHARACTERS / 2);
  const [was, now] = [first, answer].map((text) => text.slice(from, from + SHOWN_CHARACTERS));
  await end({ cause: 'changed answer', detail: `'${name}' gave ${was} at first, and now ${now}` });
}

async function checkTensors(first: Memory, now: Memory): Promise<void> {
  if (now.handles <= first.handles && now.liveBytes <= first.liveBytes) return;
  const [was, is] = [first, now].map(({ handles, liveBytes }) => `${handles} handles, ${liveBytes} bytes`);
  await end({ cause: 'leak', detail: `Live tensors at rest grew from ${was} to ${is}` });
}

async function runJob(workload: SoakWorkload, gauges: Gauges, name: string): Promise<void> {
  await checkAnswer(name, await gauges.time(() => answerOf(workload, name)));
  await nextTurn();
}

/** Starts a worker, and terminates it in the middle of some job after its first. */
async function runWorker(random: Random): Promise<void> {
  const workerData = { plan, stream: String(random.below(2 ** 32)) };
  const worker = new Worker(path.join(__dirname, 'worker.js'), { workerData });
  const onExit = (code: number) => end({ cause: 'crash', detail: `A worker exited with code ${code}` });
  worker.on('exit', onExit).on('message', ({ name, answer }) => checkAnswer(name, answer));
  await new Promise((resolve) => worker.once('message', resolve));
  await sleep(random.below(Math.ceil(roundMs / 4)));
  await worker.off('exit', onExit).terminate();
  send({ type: 'workerEnded' });
}

async function runRound(workload: SoakWorkload, gauges: Gauges, round: number): Promise<void> {
  const deadline = performance.now() + roundMs;
  const lanes = (kind: string, length: number, step: (random: Random) => Promise<void>) =>
    Array.from({ length }, async (_, lane) => {
      const random = new Random(plan.seed, `${kind} ${lane} of round ${round}`);
      do await step(random);
      while (performance.now() < deadline);
    });
  const names = Object.keys(workload.jobs);
  await Promise.all([
    ...lanes('pipeline', plan.concurrency, (random) => runJob(workload, gauges, random.pick(names))),
    ...lanes('worker', plan.workers, runWorker),
  ]);
}

async function soak(): Promise<void> {
  const { engine, workload } = await startWorkload(plan);
  const name = `${plan.engine ? 'tfjs-node' : 'Tenon'} ${engine.description}`;
  send({ type: 'started', setting: { engine: name, heapChecks: hasHeapChecks() } });
  const gauges = new Gauges(engine, (sample) => send({ type: 'sample', sample }));
  const rest = async (isWarm: boolean) => {
    await workload.betweenRounds?.();
    const memory = await gauges.memoryAtRest();
    send({ type: 'rest', rest: { seconds: process.uptime(), isWarm, ...memory } });
    return memory;
  };

  for (const job of Object.keys(workload.jobs)) await runJob(workload, gauges, job);
  const first = await rest(false);
  const start = process.uptime();
  const elapsed = () => process.uptime() - start;
  // Growth shows only between two warm rests, however slow the rounds are.
  for (let round = 0, warmRests = 0; elapsed() < plan.seconds || warmRests < 2; round++) {
    await runRound(workload, gauges, round);
    const isWarm = elapsed() >= plan.warmUpSeconds;
    await checkTensors(first, await rest(isWarm));
    if (isWarm) warmRests++;
  }
  await workload.tearDown?.();
  await end();
}

process.on('disconnect', () => process.exit(1));
process.on('uncaughtException', (error) => end({ cause: 'error', detail: inspect(error) }));
void soak();
