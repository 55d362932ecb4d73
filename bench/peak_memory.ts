import fs from 'node:fs';
import { setTimeout } from 'node:timers/promises';
import type { Figure, Probe } from './suite';

export const PEAK_MEMORY: Figure = { key: 'peakMib', unit: 'peak MiB' };

const MIB = 2 ** 20;
const SETTLE_MS = 500;
/** Tenon empties its pool after two idle seconds at most. */
const IDLE_MS = 3000;

/** The whole process's resident memory, once its garbage is collected and it has been idle for a while. */
export async function mibAtRest(): Promise<number> {
  globalThis.gc?.();
  await setTimeout(IDLE_MS);
  globalThis.gc?.();
  await setTimeout(SETTLE_MS);
  return process.memoryUsage.rss() / MIB;
}

/** The most resident memory that the whole process has had. */
export function peakMibSoFar(): number {
  return peakBytes() / MIB;
}

/** How far `work` raises resident memory. A second call would show less, by reusing what the allocator kept. */
export async function peakMibDuring(work: () => Promise<unknown>): Promise<number> {
  // What loading left behind would raise the baseline, and so hide part of the peak.
  globalThis.gc?.();
  await setTimeout(SETTLE_MS);
  resetPeak();
  const baseline = process.memoryUsage.rss();
  await work();
  return Math.max(0, peakBytes() - baseline) / MIB;
}

/** Adds to a probe's samples the peak of its first run. */
export async function withPeakMemory(probe: Probe): Promise<Probe> {
  const peakMib = await peakMibDuring(probe);
  return async () => {
    const { sample, outcome } = await probe();
    return { sample: { ...sample, peakMib }, outcome };
  };
}

/** Only Linux can. Elsewhere the peak may be that of loading the model, so the figure is an upper bound. */
function resetPeak(): void {
  if (process.platform === 'linux') fs.writeFileSync('/proc/self/clear_refs', '5');
}

function peakBytes(): number {
  if (process.platform !== 'linux') return process.resourceUsage().maxRSS * 1024;
  return Number(/VmHWM:\s*(\d+) kB/.exec(fs.readFileSync('/proc/self/status', 'utf8'))?.[1]) * 1024;
}
