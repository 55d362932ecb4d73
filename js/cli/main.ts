#!/usr/bin/env node

// The `tfjs-tenon` command. It exits with 1 if a check fails, and with 2 if it cannot run.

import { USAGE as DOCTOR_USAGE, runDoctor } from './doctor/command';
import { runSoak } from './soak/command';
import { USAGE as SOAK_USAGE } from './soak/options';

const COMMANDS = new Map([
  ['doctor', { run: runDoctor, usage: DOCTOR_USAGE }],
  ['soak', { run: runSoak, usage: SOAK_USAGE }],
]);

async function main([name, ...args]: string[]): Promise<number> {
  const command = COMMANDS.get(name);
  const wantsHelp = [name, ...args].some((arg) => arg === '--help' || arg === '-h');
  if (command && !wantsHelp) return command.run(args);
  const usage = command?.usage ?? Array.from(COMMANDS.values(), ({ usage }) => usage).join('\n\n');
  (wantsHelp ? console.log : console.error)(usage);
  return wantsHelp ? 0 : 2;
}

main(process.argv.slice(2)).then(
  (status) => {
    process.exitCode = status;
  },
  (error) => {
    console.error(error.code ? `${error.message} (${error.code})` : error);
    process.exitCode = 2;
  },
);
