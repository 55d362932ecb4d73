// Loads Tenon and tests it, in a process of its own: a damaged binary can kill whatever loads it.

import fs from 'node:fs';
import { selfTest, type TenonModule } from './self_test';

export interface Probed {
  simd?: string;
  availableSimd?: string[];
  threads?: number;
  passed?: boolean;
  problem?: string;
}

/** A line at a time, so that what was learnt before a crash is not lost. */
function tell(facts: Probed): void {
  fs.writeSync(1, `\n${JSON.stringify(facts)}\n`);
}

async function probe(): Promise<void> {
  const tf: TenonModule = require('../../tfjs/index');
  const { simd, availableSimd, threads } = tf.tenon.info();
  tell({ simd, availableSimd, threads });
  await selfTest(tf);
  tell({ passed: true });
}

if (require.main === module) probe().catch((error: Error) => tell({ problem: error.message }));
