/** The value of a command-line option. */
export function wholeNumber(flag: string, text: string | undefined, fallback: number, least = 1): number {
  if (text === undefined) return fallback;
  if (!/^\d+$/.test(text) || Number(text) < least) {
    const message = `--${flag} takes a whole number from ${least}, not '${text}'.`;
    throw Object.assign(new Error(message), { code: 'ERR_TENON_INVALID_ARGUMENT' });
  }
  return Number(text);
}
