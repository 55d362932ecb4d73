// `tfjs-tenon doctor`. It has to work when the binary does not, so it loads Tenon late.

import { parseArgs } from 'node:util';
import { findBinary } from '../../core/loader';
import { platformName } from '../../core/platform';
import { version } from '../../core/version';
import { PACKAGE_ROOT } from '../package_files';
import { findProject, type Installed, installedPackages } from './installed';
import { selfTest, type TenonModule } from './self_test';

export const USAGE = `Usage: tfjs-tenon doctor

  Prints the platform, the SIMD level, the threads and this project's copies of TF.js, and runs a self-test.`;

const show = (label: string, text: string): void => console.log(label.padEnd(10), text);
const origin = ({ via }: Installed): string => via.join(' > ');

/** Returns the problems. */
function checkPackages(): string[] {
  const packages = installedPackages(findProject(process.cwd()) ?? PACKAGE_ROOT);
  const cores = packages.filter(({ name }) => name === '@tensorflow/tfjs-core');
  for (const core of cores) show('TF.js', `${core.version}, from ${origin(core)}`);
  if (cores.length > 1) {
    const remedy = 'Pin one version of @tensorflow/tfjs with an override.';
    show(
      'Warning',
      `${cores.length} copies of TF.js: only the one that Tenon loads reads file:// URLs. ${remedy}`,
    );
  }
  const tooOld = cores.filter(({ version }) => Number.parseInt(version, 10) < 3);
  const originals = packages.filter(({ name }) => /^@tensorflow\/tfjs-node(-gpu)?$/.test(name));
  return [
    ...tooOld.map(({ version, via: [library] }) => {
      const successor = library === 'face-api.js' ? ' with its fork, @vladmandic/face-api' : '';
      return `TF.js ${version} cannot work beside TF.js 4. Replace ${library}${successor}.`;
    }),
    ...originals.map(
      (found) => `${origin(found)} is not Tenon, and claims the same backend. Override it with Tenon.`,
    ),
  ];
}

/** Returns the problems. */
async function checkEngine(): Promise<string[]> {
  try {
    show('Binary', findBinary());
    const tf: TenonModule = require('../../tfjs/index');
    const { simd, availableSimd, threads } = tf.tenon.info();
    show('SIMD', `${simd} (of ${availableSimd.join(', ')})`);
    show('Threads', String(threads));
    await selfTest(tf);
    show('Self-test', 'passed');
    return [];
  } catch (error) {
    show('Self-test', 'failed');
    return [(error as Error).message];
  }
}

/** Resolves to the exit status. */
export async function runDoctor(args: string[]): Promise<number> {
  parseArgs({ args, options: {} });
  const { bun, node } = process.versions;
  show('Tenon', version);
  show('Platform', `${platformName()}, ${bun ? `Bun ${bun}` : `Node ${node}`}`);
  const problems = [...(await checkEngine()), ...checkPackages()];
  for (const problem of problems) show('Problem', problem);
  return problems.length > 0 ? 1 : 0;
}
