import os from 'node:os';
import { showStatus } from '../examples/status_line';
import { measureSuite, type SuiteResult } from './measure';
import { type BenchOptions, parseOptions, USAGE } from './options';
import { formatSuite } from './report';

async function benchmark(options: BenchOptions): Promise<void> {
  const suites: SuiteResult[] = [];
  for (const suite of options.suites) {
    const result = await measureSuite(suite, options, (workload) => showStatus(`${suite.name}: ${workload}`));
    showStatus();
    suites.push(result);
    if (!options.json) console.log(`${formatSuite(suite, result)}\n`);
  }

  const workloads = suites.flatMap((suite) => suite.workloads);
  const measurements = workloads.flatMap((workload) => Object.entries(workload.measurements));
  const setup = {
    machine: `${os.cpus()[0]?.model ?? os.arch()}, ${os.availableParallelism()} CPUs, ${os.type()}`,
    node: process.version,
    ...Object.fromEntries(measurements.map(([engine, { description }]) => [engine, description])),
  };
  if (options.json) console.log(JSON.stringify({ setup, suites }, null, 2));
  else for (const [name, value] of Object.entries(setup)) console.log(`${name}: ${value}`);

  // A peer may lack a kernel that a workload needs. Tenon may not.
  if (workloads.some(({ errors }) => errors.tenon !== undefined)) process.exitCode = 1;
}

async function main(): Promise<void> {
  let options: BenchOptions;
  try {
    options = parseOptions(process.argv.slice(2));
  } catch (error) {
    console.error(`${(error as Error).message}\n\n${USAGE}`);
    process.exitCode = 2;
    return;
  }
  if (options.help) return console.log(USAGE);
  if (!options.list) return benchmark(options);
  for (const { name, workloads } of options.suites) {
    console.log([name, ...workloads.map((workload) => workload.name)].join('\n  '));
  }
}

main();
