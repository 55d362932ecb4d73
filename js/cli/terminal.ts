import path from 'node:path';
import readline from 'node:readline';

/** Replaces the last line of the terminal, if stderr is one. With no text, clears it. */
export function showStatus(text = ''): void {
  if (!process.stderr.isTTY) return;
  readline.cursorTo(process.stderr, 0);
  readline.clearLine(process.stderr, 0);
  process.stderr.write(text.slice(0, (process.stderr.columns || 80) - 1));
}

/** npm runs a script in the package's root, and leaves the folder where it was typed in INIT_CWD. */
export function resolveUserPath(typed: string): string {
  return path.resolve(process.env.INIT_CWD ?? process.cwd(), typed);
}

/** Spells out the characters with which a file's name could steer the terminal, or reorder a line. */
export function printable(text: string): string {
  const spell = (character: string) => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`;
  return text.replace(/[\p{Cc}\p{Bidi_Control}\u2028\u2029]/gu, spell);
}
