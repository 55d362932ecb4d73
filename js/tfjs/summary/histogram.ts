export type Bucket = [left: number, right: number, count: number];

/** Buckets of equal width over the finite values. Constant data falls in the last, as TensorBoard has it. */
export function histogramOf(values: Iterable<number>, bucketCount: number): Bucket[] {
  let [min, max] = [Infinity, -Infinity];
  for (const value of values) {
    if (!Number.isFinite(value)) continue;
    min = Math.min(min, value);
    max = Math.max(max, value);
  }
  if (min > max) min = max = 0;

  const width = (max - min) / bucketCount;
  const edge = (index: number) => min + index * width;
  const buckets = Array.from(
    { length: bucketCount },
    (_, index): Bucket => [edge(index), edge(index + 1), 0],
  );
  const last = bucketCount - 1;
  for (const value of values) {
    if (Number.isFinite(value))
      buckets[width > 0 ? Math.min(Math.floor((value - min) / width), last) : last][2]++;
  }
  return buckets;
}
