export { median } from 'tfjs-tenon/dist/cli/median';

export function mean(values: number[]): number {
  return values.reduce((sum, value) => sum + value, 0) / values.length;
}

export function geometricMean(values: number[]): number {
  return Math.exp(mean(values.map(Math.log)));
}

/** The least value that this share of them, from 0 to 1, do not exceed. */
export function percentile(values: number[], share: number): number {
  return values.toSorted((a, b) => a - b)[Math.max(0, Math.ceil(share * values.length) - 1)];
}

export function largestAt(values: Float32Array): number {
  return values.reduce((best, value, index) => (value > values[best] ? index : best), 0);
}
