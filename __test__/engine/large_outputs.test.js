// Large results are copied in parts, between which the event loop turns.

const assert = require('node:assert/strict');
const { test } = require('node:test');
const tf = require('../..');
const { PART_BYTES } = require('../../dist/pacing');
const { runtime } = require('../../dist/runtime');
const { Tensor } = require('../../onnx');
const { engineTest } = require('../support/engine_checks');
const { FLOAT, ints, model, node, open, scalar } = require('../support/onnx_models');

/** The most bytes that are read in one turn of the event loop while `work` lasts, and its result. */
async function watchCopies(work) {
  const { session } = runtime;
  let [inTurn, most] = [0, 0];
  for (const method of ['read', 'readPart']) {
    session[method] = (...args) => {
      if (inTurn === 0) setImmediate(() => (inTurn = 0));
      inTurn += args.at(-1).byteLength;
      most = Math.max(most, inTurn);
      Object.getPrototypeOf(session)[method].apply(session, args);
    };
  }
  try {
    return { result: await work(), most };
  } finally {
    delete session.read;
    delete session.readPart;
  }
}

const counts = (values) => values.every((value, at) => value === at);
/** Not a whole number of parts, and each index is an exact float. */
const LENGTH = 3_000_001;

const range = (output) => node('Range', [scalar('float32', 0), 'x', scalar('float32', 1)], output);

test('one large output, and many small ones, reach JavaScript a part at a time', async (t) => {
  for (const [count, length] of [
    [1, LENGTH],
    [12, 300_000],
  ]) {
    const names = Array.from({ length: count }, (_, at) => `y${at}`);
    const session = await open(
      t,
      model(names.map(range), { outputs: Object.fromEntries(names.map((name) => [name, FLOAT])) }),
    );
    const { result, most } = await watchCopies(() => session.run({ x: scalar('float32', length) }));
    assert(most > 0 && most <= PART_BYTES, `${most} bytes in one turn`);
    assert(names.every((name) => result[name].size === length && counts(result[name].data)));
  }
});

test("a large output fills the caller's own tensor", async (t) => {
  const session = await open(t, model([range('y')]));
  const y = new Tensor('float32', new Float32Array(LENGTH));
  assert.equal((await session.run({ x: scalar('float32', LENGTH) }, { y })).y, y);
  assert(counts(y.data));
});

test('runs that share such a tensor each find their own values in it', async (t) => {
  const session = await open(t, model([node('Expand', ['x', ints(LENGTH)])]));
  const y = new Tensor('float32', new Float32Array(LENGTH));
  const request = async (value) => {
    await session.run({ x: scalar('float32', value) }, { y });
    return y.data.every((element) => element === value);
  };
  assert.deepEqual(await Promise.all([1, 2, 3, 4, 5, 6, 7, 8].map(request)), Array(8).fill(true));
});

test('fake timers do not hold up a large output', async (t) => {
  const session = await open(t, model([range('y')]));
  t.mock.timers.enable();
  assert(counts((await session.run({ x: scalar('float32', LENGTH) })).y.data));
});

engineTest(
  'with asyncReads, so does a large tensor of any dtype, even if it is disposed meanwhile',
  async () => {
    tf.tenon.configure({ asyncReads: true });
    const ramp = tf.range(0, LENGTH);
    const png = await tf.node.encodePng(ramp.slice(0, 3e6).reshape([1000, 1000, 3]));
    for (const x of [ramp.clone(), ramp.toInt(), tf.complex(ramp, ramp.neg()), tf.node.decodeImage(png)]) {
      const expected = x.dataSync();
      const { result, most } = await watchCopies(() => {
        const reading = x.data();
        x.dispose();
        return reading;
      });
      assert(most > 0 && most <= PART_BYTES, `${most} bytes in one turn`);
      assert.deepEqual(result, expected);
    }
  },
);
