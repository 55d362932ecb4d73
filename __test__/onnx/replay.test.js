// Runs after the first, which replay a plan.

const assert = require('node:assert/strict');
const { test } = require('node:test');
const { tenon } = require('@tensorflow/tfjs-node');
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

test('a brief model that takes a long branch leaves the event loop, where it can be aborted', async (t) => {
  const softmaxes = Array.from({ length: 2000 }, (_, at) => node('Softmax', [`v${at}`], `v${at + 1}`));
  const long = [
    node('Expand', ['x', ints(1000, 1000)], 'v0'),
    ...softmaxes,
    node('ReduceMax', ['v2000'], 'long'),
  ];
  const branches = {
    then_branch: { nodes: long, outputs: { long: FLOAT } },
    else_branch: { nodes: [node('Neg', ['x'], 'short')], outputs: { short: FLOAT } },
  };
  const session = await open(
    t,
    model([node('Greater', ['x', floats(0)], 'flag'), node('If', ['flag'], 'y', branches)]),
  );
  for (let run = 0; run < 100; run++) await session.run({ x: floats(-1) });
  // On the event loop, the run would end before the timer could fire.
  await assert.rejects(session.run({ x: floats(1) }, { signal: AbortSignal.timeout(5) }), {
    name: 'AbortError',
  });
});

test('neither masks nor noise pile up, within a run or between runs', async (t) => {
  const { memoryLimit } = tenon.configure({});
  t.after(() => tenon.configure({ memoryLimit }));
  tenon.configure({ memoryLimit: 12 << 20 });
  const layers = (layer) => Array.from({ length: 40 }, (_, at) => layer(`v${at}`, `v${at + 1}`)).flat();
  const chain = (layer) => model(layers(layer), { inputs: { v0: FLOAT }, outputs: { v40: FLOAT } });
  const ones = (side) => ({ v0: tensor('float32', new Float32Array(side * side).fill(1), [side, side]) });

  const masked = await open(
    t,
    chain((x, y) => node('Trilu', [x], y)),
  );
  for (let side = 700; side > 100; side -= 10) {
    const { v40 } = await masked.run(ones(side));
    assert.deepEqual([v40.data[side - 1], v40.data[side]], [1, 0]);
  }
  const noisy = await open(
    t,
    chain((x, y) => [
      node('RandomUniform', [], `${y}n`, { shape: [400, 400] }),
      node('Add', [x, `${y}n`], y),
    ]),
  );
  assert.ok((await noisy.run(ones(400))).v40.data.every((sum) => sum > 1 && sum < 41));
});
