// `tfjs-tenon doctor`. It has to work when the binary does not, so it never loads that itself.

import { spawnSync } from 'node:child_process';
import path from 'node:path';
import { parseArgs } from 'node:util';
import { findBinary } from '../../core/loader';
import { platformName } from '../../core/platform';
import { version } from '../../core/version';
import { PACKAGE_ROOT } from '../package_files';
import { printable } from '../terminal';
import { findProject, type Installed, installedPackages, missingDependencies } from './installed';
import type { Probed } from './probe';

export const USAGE = `Usage: tfjs-tenon doctor [--json]

  Prints the platform, the SIMD level, the threads and this project's copies of TF.js, and runs a self-test.

  --json  Print one JSON object instead`;

/** The self-test takes a second, and far longer only under emulation. */
const PROBE_HANG_MS = 120_000;

interface Diagnosis extends Omit<Probed, 'passed' | 'problem'> {
  ok: boolean;
  version: string;
  platform: string;
  runtime: string;
  binary?: string;
  selfTest: 'passed' | 'failed';
  tfjs: Pick<Installed, 'version' | 'via'>[];
  warnings: string[];
  problems: string[];
}

const origin = ({ via }: Pick<Installed, 'via'>): string => via.join(' > ');

function checkPackages(): Pick<Diagnosis, 'tfjs' | 'warnings' | 'problems'> {
  const packages = installedPackages(findProject(process.cwd()) ?? PACKAGE_ROOT);
  const cores = packages.filter(({ name }) => name === '@tensorflow/tfjs-core');
  const copies = `${cores.length} copies of TF.js: only the one that Tenon loads reads file:// URLs.`;
  const warnings =
    cores.length > 1 ? [`${copies} Pin one version of @tensorflow/tfjs with an override.`] : [];

  const tooOld = cores.filter(({ version }) => Number.parseInt(version, 10) < 3);
  const originals = packages.filter(({ name }) => /^@tensorflow\/tfjs-node(-gpu)?$/.test(name));
  const problems = [
    ...missingDependencies(PACKAGE_ROOT).map(
      (name) => `Tenon needs ${name}, which is not installed. Install again, or run: npm install ${name}`,
    ),
    ...tooOld.map(({ version, via: [library] }) => {
      const successor = library === 'face-api.js' ? ' with its fork, @vladmandic/face-api' : '';
      return `TF.js ${version} cannot work beside TF.js 4. Replace ${library}${successor}.`;
    }),
    ...originals.map(
      (found) => `${origin(found)} is not Tenon, and claims the same backend. Override it with Tenon.`,
    ),
  ];
  return { tfjs: cores.map(({ version, via }) => ({ version, via })), warnings, problems };
}

function checkEngine(): Probed & { binary?: string } {
  let binary: string;
  try {
    binary = findBinary();
  } catch (error) {
    return { problem: (error as Error).message };
  }
  const options = { encoding: 'utf8', timeout: PROBE_HANG_MS, killSignal: 'SIGKILL' } as const;
  const { error, signal, status, stdout } = spawnSync(
    process.execPath,
    [path.join(__dirname, 'probe.js')],
    options,
  );
  const lines = stdout?.match(/^\{"(simd|passed|problem)".*\}$/gm) ?? [];
  const probed: Probed = Object.assign({}, ...lines.map((line) => JSON.parse(line)));
  if (probed.problem || (probed.passed && status === 0)) return { binary, ...probed };
  const end = error?.message ?? signal ?? `exit status ${status}`;
  const problem = `The process that tested ${binary} did not end well (${end}). If it is damaged, install again.`;
  return { binary, ...probed, passed: false, problem };
}

function diagnose(): Diagnosis {
  const { bun, node } = process.versions;
  const { passed, problem, ...engine } = checkEngine();
  const packages = checkPackages();
  const problems = [...(problem ? [problem] : []), ...packages.problems];
  return {
    ok: problems.length === 0,
    version,
    platform: platformName(),
    runtime: bun ? `Bun ${bun}` : `Node ${node}`,
    ...engine,
    selfTest: passed ? 'passed' : 'failed',
    ...packages,
    problems,
  };
}

function print(diagnosis: Diagnosis): void {
  const show = (label: string, text: string) => console.log(label.padEnd(10), printable(text));
  const { binary, simd, availableSimd = [], threads } = diagnosis;
  show('Tenon', diagnosis.version);
  show('Platform', `${diagnosis.platform}, ${diagnosis.runtime}`);
  if (binary) show('Binary', binary);
  if (simd) show('SIMD', `${simd} (of ${availableSimd.join(', ')})`);
  if (threads) show('Threads', String(threads));
  show('Self-test', diagnosis.selfTest);
  for (const copy of diagnosis.tfjs) show('TF.js', `${copy.version}, from ${origin(copy)}`);
  for (const warning of diagnosis.warnings) show('Warning', warning);
  for (const problem of diagnosis.problems) show('Problem', problem.replace(/\s*\n\s*/g, ' '));
}

/** Resolves to the exit status. */
export async function runDoctor(args: string[]): Promise<number> {
  const { values } = parseArgs({ args, options: { json: { type: 'boolean' } } });
  const diagnosis = diagnose();
  if (values.json) console.log(JSON.stringify(diagnosis));
  else print(diagnosis);
  return diagnosis.ok ? 0 : 1;
}
