// Which runs start when: first the rules alone, and then real bursts.

const assert = require('node:assert/strict');
const { test } = require('node:test');
const { Admission } = require('../../dist/model/admission');
const { History } = require('../../dist/model/history');
const { eventually } = require('../support/engine_checks');
const { heavyModel } = require('../support/onnx_models');
const { resultOf } = require('../support/run_node');

function kindOf(cost, history = new History()) {
  const kind = history.kind(JSON.stringify(cost));
  kind.learn({ peakBytes: 0, ...cost });
  return kind;
}

/** `running()` names the runs that have started and not left, in the order of their starts. */
function door(t, headroom = Number.POSITIVE_INFINITY) {
  const admission = new Admission(() => headroom);
  const applicants = new Map();
  const running = new Set();
  const leave = (...names) => {
    for (const name of names) {
      running.delete(name);
      admission.leave(applicants.get(name));
    }
  };
  t.after(() => leave(...applicants.keys()));
  return {
    leave,
    running: () => [...running].join(' '),
    enter(kind, names, heldBytes = 0) {
      for (const name of names.split(' ')) {
        applicants.set(name, { kind, peakBytes: () => heldBytes, start: () => running.add(name) });
        admission.enter(applicants.get(name));
      }
    },
  };
}

test('runs of about the same length start two at a time, oldest first', (t) => {
  const { enter, leave, running } = door(t);
  const [first, second] = [kindOf({ ms: 300 }), kindOf({ ms: 500 })];
  enter(first, 'a b c');
  enter(second, 'd');
  enter(first, 'e f');
  assert.equal(running(), 'a b');
  leave('b');
  assert.equal(running(), 'a c');
  leave('e', 'a', 'c');
  assert.equal(running(), 'd f');
});

test('short runs pass long ones, and do not starve them', (t) => {
  const { enter, leave, running } = door(t);
  enter(kindOf({ ms: 500 }), 'long1 long2 long3');
  enter(kindOf({ ms: 1 }), 'short1 short2 short3');
  assert.equal(running(), 'long1 long2 short1 short2');
  leave('long1');
  assert.equal(running(), 'long2 short1 short2 long3');
});

test('a new kind is tried with one run, whatever waits', (t) => {
  const { enter, leave, running } = door(t);
  enter(kindOf({ ms: 500 }), 'long1 long2 long3');
  const unknown = new History().kind('new');
  enter(unknown, 'a b c d');
  assert.equal(running(), 'long1 long2 a');
  unknown.learn({ ms: 1, peakBytes: 0 });
  leave('a');
  assert.equal(running(), 'long1 long2 b c');
});

test('near the memory limit large runs go one at a time, and small ones still pass', (t) => {
  const { enter, leave, running } = door(t, 300);
  enter(kindOf({ ms: 500, peakBytes: 100 }), 'large1 large2');
  enter(kindOf({ ms: 1, peakBytes: 1 }), 'small');
  assert.equal(running(), 'large1 small');
  leave('large1');
  assert.equal(running(), 'small large2');
});

test('a run that needs all the memory gets it, in spite of a stream of small ones', (t) => {
  const { enter, leave, running } = door(t, 100);
  const small = kindOf({ ms: 1, peakBytes: 1 });
  enter(small, 'small1');
  enter(kindOf({ ms: 500, peakBytes: 100 }), 'large');
  enter(small, 'small2');
  assert.equal(running(), 'small1');
  leave('small1');
  assert.equal(running(), 'large');
});

test('when only one run fits at a time, the lanes take turns', (t) => {
  const { enter, leave, running } = door(t, 100);
  enter(kindOf({ ms: 500, peakBytes: 90 }), 'large1 large2 large3');
  enter(kindOf({ ms: 1, peakBytes: 1 }), 'small1 small2');
  const order = [];
  while (running()) {
    order.push(running());
    leave(...running().split(' '));
  }
  assert.deepEqual(order, ['large1', 'small1', 'large2', 'small2', 'large3']);
});

test('models that have never run are tried one at a time near the limit', (t) => {
  const { enter, running } = door(t, 100 << 20);
  for (const name of ['a', 'b']) enter(new History().kind('new'), name);
  assert.equal(running(), 'a');
});

test("one cheap run changes neither a kind's time nor its memory, and a refusal does", () => {
  const kind = kindOf({ ms: 500, peakBytes: 100 });
  kind.learn({ ms: 500, peakBytes: 100 });
  kind.learn({ ms: 1, peakBytes: 1 });
  assert.deepEqual([kind.ms, kind.expectedBytes], [500, 200]);
  kind.learnTooLarge();
  assert.equal(kind.expectedBytes, Number.POSITIVE_INFINITY);
});

test('runs that never end give up their places, ever more slowly', async (t) => {
  const { enter, running } = door(t);
  const kind = kindOf({ ms: 1 });
  enter(kind, 'a b c d e f');
  await eventually(() => running().includes('c'));
  const firstWait = kind.longestMs;
  await eventually(() => running().includes('e'));
  assert(kind.longestMs >= 2 * firstWait);
});

test('those that hold much keep their places, but let other kinds be tried', async (t) => {
  const { enter, running } = door(t);
  const [history, heavy] = [new History(), 100 << 20];
  enter(history.kind('endless'), 'endless1 endless2 endless3', heavy);
  enter(history.kind('short'), 'short');
  await eventually(() => running().includes('short'));
  assert.deepEqual(running().split(' ').sort(), ['endless1', 'endless2', 'short']);
});

/** `program(run, tenon)` in a process of its own, for a peak of its own. `run` takes a number of rows. */
function withHeavyModel(program) {
  const whole = `async ({ InferenceSession, Tensor, tenon }, bytes) => {
    const session = await InferenceSession.create(Uint8Array.from(bytes));
    const x = new Tensor('float32', new Float32Array(1024).fill(1), [1, 1024]);
    return (${program})((rows) => session.run({ x, shape: new Tensor('int64', [rows, 1024]) }), tenon);
  }`;
  return resultOf(whole, { module: 'tfjs-tenon/onnx', args: [[...heavyModel(40)]] });
}

test('a burst holds the memory of a few runs, and ends oldest first', () => {
  const { growth, order } = withHeavyModel(async (run, tenon) => {
    await run(4096);
    const [alone, order] = [tenon.stats().peakBytes, []];
    await Promise.all(Array.from({ length: 20 }, (_, at) => run(4096).then(() => order.push(at))));
    return { growth: tenon.stats().peakBytes / alone, order };
  });
  assert(growth < 3, `${growth} times the peak of one run`);
  // The system may hold up one of the two that run together, but not both.
  const hasJumpedTheQueue = (at, place) => order.slice(place + 1).filter((later) => later < at).length > 1;
  assert(!order.some(hasJumpedTheQueue), `a run passed more than one other: ${order}`);
});

test('a small run of the same model does not wait for a burst of large ones', () => {
  const endedBefore = withHeavyModel(async (run) => {
    let ended = 0;
    const burst = Array.from({ length: 20 }, () => run(1024).then(() => ended++));
    const endedBefore = await run(1).then(() => ended);
    await Promise.all(burst);
    return endedBefore;
  });
  assert(endedBefore <= 3, `it waited for ${endedBefore} runs`);
});

test('a burst succeeds under a limit that has room for one run only', () => {
  const means = withHeavyModel(async (run, tenon) => {
    await run(1024);
    await run(1);
    tenon.configure({ memoryLimit: 1.2 * tenon.stats().peakBytes });
    const outputs = await Promise.all(Array.from({ length: 20 }, () => run(1024)));
    return outputs.map(({ y }) => y.data[0]);
  });
  assert.deepEqual(means, Array(20).fill(1 / 1024));
});
