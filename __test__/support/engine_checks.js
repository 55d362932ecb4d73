const assert = require('node:assert/strict');
const { test } = require('node:test');
const { setTimeout: sleep } = require('node:timers/promises');
const tf = require('../..');
const { runtime } = require('../../dist/runtime');

/** An op on this many elements is queued rather than run at its call. */
const SIZE = 8192;
const BYTES = 4 * SIZE;

/** A tensor that is ready, unlike one from `tf.fill`. */
function stored(value, shape = [SIZE]) {
  return tf.tensor(new Float32Array(tf.util.sizeFromShape(shape)).fill(value), shape);
}

function assertAll(values, expected) {
  assert.deepEqual([...new Set(values)], [expected]);
}

function assertSameBits(actual, expected, where) {
  assert.equal(actual.length, expected.length, where);
  for (let at = 0; at < expected.length; at++) {
    if (!Object.is(actual[at], expected[at]))
      assert.equal(actual[at], expected[at], `${where}, element ${at}: ${actual[at]} is not ${expected[at]}`);
  }
}

/** Runs the queue, and gives a function that runs it again and tells what was fused in between. */
function watchFusion() {
  tf.tenon.flush();
  const before = runtime.session.fusionCounts();
  return () => {
    tf.tenon.flush();
    const after = Object.entries(runtime.session.fusionCounts());
    return Object.fromEntries(after.map(([kind, count]) => [kind, count - before[kind]]));
  };
}

/** Waits for `condition`. The limit is there only to end a test that has failed. */
async function eventually(condition) {
  for (let tries = 0; !condition(); tries++) {
    assert(tries < 3000, `never came true: ${condition}`);
    await sleep(10);
  }
}

/** Whether `promise` is settled by microtasks alone. */
async function settlesWithoutTheEventLoop(promise) {
  let settled = false;
  promise.then(() => {
    settled = true;
  });
  for (let round = 0; round < 100; round++) await null;
  return settled;
}

/** A test that starts with deferral and asynchronous reads on and no tensors, and must leave no memory behind once they are disposed. */
function engineTest(name, body) {
  test(name, async () => {
    const settings = tf.tenon.configure();
    tf.tenon.configure({ defer: true, asyncReads: true });
    const made = [];
    // A scope would do this too, but it changes how `data()` behaves.
    const engine = tf.engine();
    const { track } = engine;
    engine.track = (tensor) => {
      made.push(tensor);
      return track.call(engine, tensor);
    };
    try {
      await body();
    } finally {
      engine.track = track;
      tf.dispose(made);
      tf.tenon.configure(settings);
    }
    const { handles, liveBytes } = tf.tenon.stats();
    assert.deepEqual({ handles, liveBytes }, { handles: 0, liveBytes: 0 });
  });
}

module.exports = {
  assertAll,
  assertSameBits,
  BYTES,
  engineTest,
  eventually,
  SIZE,
  settlesWithoutTheEventLoop,
  stored,
  watchFusion,
};
