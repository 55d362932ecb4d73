const assert = require('node:assert/strict');
const { test } = require('node:test');
const { tenon } = require('../..');
const { runtime } = require('../../dist/runtime');
const { assertSameBits } = require('../support/engine_checks');
const { runRandomProgram } = require('../support/random_program');

const PROGRAMS = 48;

test('random programs give the same bits and the same liveBytes with deferral on and off', async (t) => {
  const levels = tenon.info().availableSimd;
  for (let seed = 1; seed <= PROGRAMS; seed++) {
    try {
      tenon.configure({
        defer: false,
        threads: 1,
        simd: levels.at(seed % 4 ? -1 : (seed / 4) % levels.length),
      });
      const expected = await runRandomProgram(seed);
      tenon.configure({ defer: true, asyncReads: seed % 3 > 0, threads: 2 + (seed % 2) });
      const actual = await runRandomProgram(seed);
      for (const [index, read] of expected.reads.entries())
        assertSameBits(actual.reads[index], read, `read ${index}`);
      assert.equal(actual.liveBytes, expected.liveBytes);
      const { handles, liveBytes, queuedOps } = tenon.stats();
      assert.deepEqual({ handles, liveBytes, queuedOps }, { handles: 0, liveBytes: 0, queuedOps: 0 });
    } catch (error) {
      t.diagnostic(`the seed was ${seed}`);
      throw error;
    }
  }
  for (const [kind, count] of Object.entries(runtime.session.fusionCounts())) assert(count > 0, `no ${kind}`);
});
