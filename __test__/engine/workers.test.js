// Each program runs in a process of its own, whose main thread has not loaded the addon.

const assert = require('node:assert/strict');
const { test } = require('node:test');
const { ANSWER } = require('../support/busy_worker');
const { resultOf } = require('../support/run_node');

const run = (program, ...args) => resultOf(program, { module: './__test__/support/busy_worker', args });

test('20 workers load the addon in turn, then 20 at once, and the main thread never does', () => {
  const { answers, addons } = run(async ({ startWorker }) => {
    const runWorker = async () => {
      const { answer, exited } = await startWorker();
      await exited;
      return answer;
    };
    const answers = [];
    while (answers.length < 20) answers.push(await runWorker());
    answers.push(...(await Promise.all(Array.from({ length: 20 }, runWorker))));
    return { answers, addons: Object.keys(require.cache).filter((file) => file.endsWith('.node')) };
  });
  assert.deepEqual(answers, Array(40).fill(ANSWER));
  assert.deepEqual(addons, []);
});

test('a worker that is terminated in mid-inference gives its memory back', () => {
  const heldBytes = 200 << 20;
  const levels = run(async ({ startWorker }, heldBytes) => {
    const levels = [{ after: process.memoryUsage.rss() }];
    for (const sync of [false, true, false, true]) {
      const { worker } = await startWorker({ forever: true, sync, heldBytes });
      const during = process.memoryUsage.rss();
      await worker.terminate();
      // An op that a background thread has begun holds the memory until it ends, which no one waits for.
      for (let tries = 0; tries < 500 && process.memoryUsage.rss() >= levels[0].after + heldBytes; tries++) {
        await require('node:timers/promises').setTimeout(10);
      }
      levels.push({ during, after: process.memoryUsage.rss() });
    }
    return levels;
  }, heldBytes);
  const [{ after: atFirst }, ...turns] = levels;
  for (const { during, after } of turns) {
    assert.ok(during > atFirst + heldBytes && after < atFirst + heldBytes, JSON.stringify(levels));
  }
});

test('eight busy workers all go on answering, and so does fs', () => {
  const answers = run(async ({ startWorker }) => {
    const { once } = require('node:events');
    const started = await Promise.all(Array.from({ length: 8 }, () => startWorker({ forever: true })));
    const answers = [];
    for (let turn = 0; turn < 5; turn++) {
      await require('node:fs/promises').readFile('package.json');
      answers.push(...(await Promise.all(started.map(({ worker }) => once(worker, 'message')))).flat());
    }
    await Promise.all(started.map(({ worker }) => worker.terminate()));
    return answers;
  });
  assert.deepEqual(answers, Array(40).fill(ANSWER));
});

for (const ending of ['process.exit', 'a natural exit']) {
  for (const work of ['queued ops', 'a pending read', 'image jobs', 'busy workers']) {
    test(`${ending} with ${work} in flight is clean`, () => {
      const program = async ({ convolve, startWorker }, ending, work) => {
        const tf = require('@tensorflow/tfjs-node');
        let inFlight = 0;
        if (work === 'busy workers') {
          for (const sync of [false, true]) (await startWorker({ forever: true, sync })).worker.unref();
          inFlight = 2;
        } else if (work === 'image jobs') {
          const png = await tf.node.encodePng(tf.zeros([1000, 1000, 3], 'int32'));
          for (; inFlight < 8; inFlight++) tf.node.decodeImageAsync(png);
        } else {
          tf.tenon.configure({ asyncReads: true });
          const sum = convolve(tf, 100);
          if (work === 'a pending read') sum.data();
          inFlight = tf.tenon.stats().queuedOps;
        }
        if (ending === 'process.exit') setImmediate(() => process.exit(0));
        return inFlight;
      };
      assert.ok(run(program, ending, work) > 0);
    });
  }
}
