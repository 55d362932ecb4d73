import type { EngineName } from './engine';
import { Contender, FreshContender } from './engine_process';
import type { BenchOptions } from './options';
import { geometricMean, mean, median } from './statistics';
import { runsOn, type Sample, type Suite } from './suite';

export type ByEngine<T> = Partial<Record<EngineName, T>>;

export interface Measurement {
  medians: Sample;
  samples: number;
  outcome?: string;
  description: string;
}

export interface WorkloadResult {
  name: string;
  measurements: ByEngine<Measurement>;
  errors: ByEngine<string>;
  /** Each peer's figure over Tenon's: above 1, Tenon is ahead. */
  ratios: ByEngine<number>;
}

export interface SuiteResult {
  name: string;
  engines: EngineName[];
  workloads: WorkloadResult[];
  geometricMeans: ByEngine<number>;
  growth: { from: string; to: string; factors: ByEngine<Sample> }[];
}

const WARM_UP_TURNS = 4;

export async function measureSuite(
  suite: Suite,
  options: BenchOptions,
  onStart: (workload: string) => void,
): Promise<SuiteResult> {
  const engines = options.engines.filter((engine) => runsOn(suite, engine));
  const workloads: WorkloadResult[] = [];
  for (const workload of suite.workloads) {
    onStart(workload.name);
    await workload.createFiles?.();
    workloads.push(await measureWorkload(suite, workload.name, engines, options));
  }
  const geometricMeans = byEngine(engines, (engine) => {
    const ratios = workloads.flatMap(({ ratios }) => ratios[engine] ?? []);
    return ratios.length > 0 ? geometricMean(ratios) : undefined;
  });
  return {
    name: suite.name,
    engines,
    workloads,
    geometricMeans,
    growth: growthOf(suite, workloads, engines),
  };
}

async function measureWorkload(
  suite: Suite,
  name: string,
  engines: EngineName[],
  { rounds, seconds, tfjsNodeFolder, modelsFolder }: BenchOptions,
): Promise<WorkloadResult> {
  const measurements: ByEngine<Measurement> = {};
  const errors: ByEngine<string> = {};
  const contenders = engines.map((engine) => {
    const assignment = { engine, suite: suite.name, workload: name, tfjsNodeFolder, modelsFolder };
    const child = suite.freshProcesses
      ? new FreshContender(assignment)
      : new Contender(assignment, suite.contention);
    return { engine, child, samples: [] as Sample[] };
  });
  // Round 0 is the warm-up. The order rotates, so that drift in the machine's speed hits all engines alike.
  for (let round = 0; round <= rounds; round++) {
    for (let turn = 0; turn < contenders.length; turn++) {
      const { engine, child, samples } = contenders[(round + turn) % contenders.length];
      if (engine in errors) continue;
      const reply = await child.takeTurn(round === 0 ? seconds * WARM_UP_TURNS : seconds);
      if ('error' in reply) {
        errors[engine] = reply.error;
        delete measurements[engine];
      } else if (round > 0) {
        samples.push(...(suite.contention ? [summarize(suite, reply.samples, mean)] : reply.samples));
        const medians = summarize(suite, samples, median);
        measurements[engine] = { ...reply, medians, samples: samples.length };
      }
    }
  }
  await Promise.all(contenders.map(({ child }) => child.stop()));
  const ratios = byEngine(engines, (engine) => {
    const [peer, tenon] = [measurements[engine], measurements.tenon];
    if (!suite.compare || engine === 'tenon' || !peer || !tenon) return undefined;
    return peer.medians[suite.compare] / tenon.medians[suite.compare];
  });
  return { name, measurements, errors, ratios };
}

function growthOf(suite: Suite, workloads: WorkloadResult[], engines: EngineName[]): SuiteResult['growth'] {
  return (suite.growth ?? []).flatMap(([from, to]) => {
    const [small, large] = [from, to].map((name) => workloads.find((workload) => workload.name === name));
    if (!small || !large) return [];
    const factors = byEngine(engines, (engine) => {
      const [before, after] = [small.measurements[engine], large.measurements[engine]];
      return before && after && byFigure(suite, (key) => after.medians[key] / before.medians[key]);
    });
    return { from, to, factors };
  });
}

function byEngine<T>(engines: EngineName[], value: (engine: EngineName) => T | undefined): ByEngine<T> {
  return Object.fromEntries(engines.map((engine) => [engine, value(engine)]));
}

function summarize(suite: Suite, samples: Sample[], statistic: (values: number[]) => number): Sample {
  return byFigure(suite, (key) => statistic(samples.map((sample) => sample[key])));
}

function byFigure(suite: Suite, value: (key: string) => number): Sample {
  return Object.fromEntries(suite.figures.map(({ key }) => [key, value(key)]));
}
