import fs from 'node:fs';
import path from 'node:path';
import { parseArgs } from 'node:util';
import { resolveUserPath } from '../examples/user_path';
import { ENGINES, type EngineName } from './engine';
import { runsOn, type Suite } from './suite';
import { SUITES } from './suites';

export const USAGE = `Usage: npm run bench -- [options]

  --tfjs-node DIR       Compare with the tfjs-node installed in DIR, run by DIR/node if that exists
  --models DIR          Also run the SavedModels and ONNX models that .ci/models generated in DIR
  -s, --suite NAMES     Any of ${SUITES.map(({ name }) => name).join(', ')}
  -w, --workload TEXTS  Workloads with one of these names or, failing that, with it in their name
  -e, --engine NAMES    Any of ${ENGINES.join(', ')}
  --rounds N            Turns for each engine, after its warm-up (default 5)
  --seconds S           The length of a turn (default 0.5); the warm-up is four times as long
  --json                Print one JSON document instead of tables
  --list                Print the selected workloads, and run nothing

Separate several names with commas.`;

export interface BenchOptions {
  /** Holding only the selected workloads. */
  suites: Suite[];
  engines: EngineName[];
  tfjsNodeFolder?: string;
  modelsFolder?: string;
  rounds: number;
  seconds: number;
  json: boolean;
  list: boolean;
  help: boolean;
}

export function parseOptions(args: string[]): BenchOptions {
  const { values } = parseArgs({
    args,
    options: {
      'tfjs-node': { type: 'string' },
      models: { type: 'string' },
      suite: { type: 'string', short: 's', multiple: true },
      workload: { type: 'string', short: 'w', multiple: true },
      engine: { type: 'string', short: 'e', multiple: true },
      rounds: { type: 'string', default: '5' },
      seconds: { type: 'string', default: '0.5' },
      json: { type: 'boolean', default: false },
      list: { type: 'boolean', default: false },
      help: { type: 'boolean', short: 'h', default: false },
    },
  });
  const [rounds, seconds] = [Number(values.rounds), Number(values.seconds)];
  if (!Number.isInteger(rounds) || rounds < 1) throw new Error('--rounds takes a whole number from 1.');
  if (!Number.isFinite(seconds) || seconds < 0) throw new Error('--seconds takes a number from 0.');

  const tfjsNodeFolder = values['tfjs-node'] && checkedInstallation(resolveUserPath(values['tfjs-node']));
  const engines = select(ENGINES, 'engine', values.engine).filter(
    (name) => name !== 'tfjs-node' || tfjsNodeFolder,
  );
  if (splitCommas(values.engine).includes('tfjs-node') && !tfjsNodeFolder) {
    throw new Error('The engine tfjs-node needs --tfjs-node DIR.');
  }
  const suiteNames = select(
    SUITES.map(({ name }) => name),
    'suite',
    values.suite,
  );
  const modelsFolder = values.models && existing(resolveUserPath(values.models));
  const unavailable = SUITES.filter(({ needsModels }) => needsModels && !modelsFolder);
  const asked = unavailable.find(({ name }) => splitCommas(values.suite).includes(name));
  if (asked) throw new Error(`The suite ${asked.name} needs --models DIR.`);
  const runnable = SUITES.filter(
    (suite) => suiteNames.includes(suite.name) && !unavailable.includes(suite),
  ).filter((suite) => engines.some((engine) => runsOn(suite, engine)));
  if (runnable.length === 0) throw new Error('None of these suites runs on these engines.');
  const suites = narrow(runnable, splitCommas(values.workload));
  return {
    suites,
    engines,
    tfjsNodeFolder,
    modelsFolder,
    rounds,
    seconds,
    json: values.json,
    list: values.list,
    help: values.help,
  };
}

function splitCommas(lists: string[] = []): string[] {
  return lists.flatMap((list) => list.split(','));
}

function select<T extends string>(all: readonly T[], kind: string, lists?: string[]): T[] {
  const wanted = splitCommas(lists);
  const unknown = wanted.find((name) => !all.includes(name as T));
  if (unknown !== undefined)
    throw new Error(`There is no ${kind} '${unknown}'. Choose from ${all.join(', ')}.`);
  return all.filter((name) => wanted.length === 0 || wanted.includes(name));
}

function narrow(suites: Suite[], texts: string[]): Suite[] {
  if (texts.length === 0) return suites;
  const names = suites.flatMap(({ workloads }) => workloads.map(({ name }) => name));
  const wanted = texts.flatMap((text) => {
    const matches = names.includes(text) ? [text] : names.filter((name) => name.includes(text));
    if (matches.length === 0) throw new Error(`No workload matches '${text}'. --list prints them.`);
    return matches;
  });
  return suites
    .map((suite) => ({ ...suite, workloads: suite.workloads.filter(({ name }) => wanted.includes(name)) }))
    .filter(({ workloads }) => workloads.length > 0);
}

function checkedInstallation(folder: string): string {
  existing(path.join(folder, 'node_modules', '@tensorflow', 'tfjs-node'));
  return folder;
}

function existing(folder: string): string {
  if (!fs.existsSync(folder)) throw new Error(`${folder} does not exist.`);
  return folder;
}
