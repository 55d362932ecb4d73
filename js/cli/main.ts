#!/usr/bin/env node

// The `tfjs-tenon` command. It exits with 1 if a check fails, and with 2 if it cannot run.

import { version } from '../core/version';
import { USAGE as DOCTOR_USAGE, runDoctor } from './doctor/command';
import { runScan } from './scan/command';
import { USAGE as SCAN_USAGE } from './scan/options';
import { runSoak } from './soak/command';
import { USAGE as SOAK_USAGE } from './soak/options';
import { showStatus } from './terminal';

const VERSION_USAGE = 'Usage: tfjs-tenon --version';

const COMMANDS = new Map([
  ['doctor', { run: runDoctor, usage: DOCTOR_USAGE }],
  ['scan', { run: runScan, usage: SCAN_USAGE }],
  ['soak', { run: runSoak, usage: SOAK_USAGE }],
]);

async function main([name, ...args]: string[]): Promise<number> {
  if (name === '--version' || name === '-v') {
    console.log(version);
    return 0;
  }
  const command = COMMANDS.get(name);
  const wantsHelp = [name, ...args].some((arg) => arg === '--help' || arg === '-h');
  if (command && !wantsHelp) return command.run(args);
  const usage =
    command?.usage ?? [...Array.from(COMMANDS.values(), ({ usage }) => usage), VERSION_USAGE].join('\n\n');
  (wantsHelp ? console.log : console.error)(usage);
  return wantsHelp ? 0 : 2;
}

main(process.argv.slice(2)).then(
  (status) => {
    process.exitCode = status;
  },
  (error) => {
    showStatus();
    console.error(error.code ? `${error.message} (${error.code})` : error);
    if (String(error.code).startsWith('ERR_PARSE_ARGS'))
      console.error(`\n${COMMANDS.get(process.argv[2])?.usage}`);
    process.exitCode = 2;
  },
);
