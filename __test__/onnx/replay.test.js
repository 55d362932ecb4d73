// Runs after the first, which replay a plan.

const assert = require('node:assert/strict');
const { test } = require('node:test');
const { FLOAT, floats, ints, model, node, open, scalar, tensor } = require('../support/onnx_models');

const INTS = { type: 'int64' };

test('an index out of range fails a later run too, names its node, and spoils nothing', async (t) => {
  const lookUp = { ...node('Gather', [floats(5, 6, 7), 'x']), name: 'embedding' };
  const session = await open(t, model([lookUp], { inputs: { x: INTS } }));
  for (let round = 0; round < 3; round++) {
    assert.deepEqual([...(await session.run({ x: ints(round, -1) })).y.data], [5 + round, 7]);
    const error = { code: 'ERR_TENON_OUT_OF_RANGE', message: /'embedding'.*index value -4 / };
    await assert.rejects(session.run({ x: ints(0, -4) }), error);
  }
});

test('a shape that is fed is never taken from an earlier run', async (t) => {
  const nodes = [
    node('Reshape', ['x', 'shape'], 'rows'),
    node('Transpose', ['rows'], 'columns'),
    node('Neg', ['columns']),
  ];
  const session = await open(t, model(nodes, { inputs: { x: FLOAT, shape: INTS } }));
  const run = async (...shape) =>
    (await session.run({ x: floats(1, 2, 3, 4, 5, 6), shape: ints(...shape) })).y;
  for (let round = 0; round < 2; round++) {
    assert.deepEqual(await run(2, 3), tensor('float32', [-1, -4, -2, -5, -3, -6], [3, 2]));
    assert.deepEqual(await run(3, 2), tensor('float32', [-1, -3, -5, -2, -4, -6], [2, 3]));
  }
});

test('a stream of brief runs lets the event loop turn for each, and can be aborted', async (t) => {
  const session = await open(t, model([node('Neg', ['x'])]));
  const feeds = { x: scalar('float32', 1) };
  let turns = 0;
  const count = () => {
    turns++;
    pending = setImmediate(count);
  };
  let pending = setImmediate(count);
  t.after(() => clearImmediate(pending));
  for (let run = 0; run < 200; run++) assert.equal((await session.run(feeds)).y.data[0], -1);
  assert.ok(turns >= 190, `${turns} turns`);

  const controller = new AbortController();
  const aborted = session.run(feeds, { signal: controller.signal });
  controller.abort();
  await assert.rejects(aborted, { name: 'AbortError' });
});
