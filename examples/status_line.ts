import readline from 'node:readline';

/** Replaces the last line of the terminal, if stderr is one. With no text, clears it. */
export function showStatus(text = ''): void {
  if (!process.stderr.isTTY) return;
  readline.cursorTo(process.stderr, 0);
  readline.clearLine(process.stderr, 0);
  process.stderr.write(text.slice(0, (process.stderr.columns || 80) - 1));
}
