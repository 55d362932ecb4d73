import path from 'node:path';

/** npm runs a script in the package's root, and leaves the folder where it was typed in INIT_CWD. */
export const USER_FOLDER = process.env.INIT_CWD ?? process.cwd();

export function resolveUserPath(typed: string): string {
  return path.resolve(USER_FOLDER, typed);
}
