import fs from 'node:fs';
import { setTimeout } from 'node:timers/promises';
import type { Figure, Probe } from './suite';

export const PEAK_MEMORY: Figure = { key: 'peakMib', unit: 'peak MiB' };

const MIB = 2 ** 20;
const SETTLE_MS = 500;

/**
 * Adds to a probe's samples how far its first run raised resident memory. Later runs would show less than they
 * need, because they reuse what the allocator kept.
 */
export async function withPeakMemory(probe: Probe): Promise<Probe> {
  // What loading left behind would raise the baseline, and so hide part of the peak.
  globalThis.gc?.();
  await setTimeout(SETTLE_MS);
  resetPeak();
  const baseline = process.memoryUsage.rss();
  await probe();
  const peakMib = Math.max(0, peakBytes() - baseline) / MIB;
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
