// Measures the process under test from the inside.

import { monitorEventLoopDelay } from 'node:perf_hooks';
import { setTimeout as sleep } from 'node:timers/promises';
import type { NativeEngine, TfjsNode } from '../engine';
import type { Memory, Reading } from './protocol';

const SAMPLE_MS = 1000;
/** Tenon empties its pool after two idle seconds at most. */
const POOL_PATIENCE_MS = 5000;

export class Gauges {
  readonly #tf: TfjsNode;
  #slowestMs: number | null = null;

  constructor({ tf }: NativeEngine, onSample: (sample: Reading) => void) {
    this.#tf = tf;
    const delays = monitorEventLoopDelay();
    delays.enable();
    setInterval(() => {
      const timings = { latencyMs: this.#slowestMs, loopDelayMs: delays.max / 1e6 };
      onSample({ seconds: process.uptime(), ...this.#memory(), ...timings });
      this.#slowestMs = null;
      delays.reset();
    }, SAMPLE_MS);
  }

  async time<T>(work: () => Promise<T>): Promise<T> {
    const start = performance.now();
    const result = await work();
    this.#slowestMs = Math.max(this.#slowestMs ?? 0, performance.now() - start);
    return result;
  }

  /** What stays once the garbage is collected and the engine has gone idle. */
  async memoryAtRest(): Promise<Memory> {
    const { tenon } = this.#tf;
    tenon?.flush();
    const deadline = performance.now() + POOL_PATIENCE_MS;
    globalThis.gc?.();
    do await sleep(50);
    while (tenon?.stats().pooledBytes && performance.now() < deadline);
    globalThis.gc?.();
    return this.#memory();
  }

  #memory(): Memory {
    const { numBytes, numTensors } = this.#tf.memory();
    const { liveBytes, handles } = this.#tf.tenon?.stats() ?? { liveBytes: numBytes, handles: numTensors };
    const { rss, heapUsed } = process.memoryUsage();
    const peakResidentBytes = 1024 * process.resourceUsage().maxRSS;
    return { residentBytes: rss, peakResidentBytes, heapBytes: heapUsed, liveBytes, handles };
  }
}
