import { showStatus } from './status_line';

/** Runs an example. A failure is one line on stderr, with the usage if an option was at fault. */
export function runCommand(usage: string, main: () => Promise<void>): void {
  main().catch((error: NodeJS.ErrnoException) => {
    showStatus();
    console.error(error.code?.startsWith('ERR_PARSE_ARGS') ? `${error.message}\n\n${usage}` : error.message);
    process.exitCode = 2;
  });
}
