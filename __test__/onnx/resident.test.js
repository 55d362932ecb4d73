// A cache that JavaScript only passes back in stays in native memory.

const assert = require('node:assert/strict');
const { once } = require('node:events');
const { test } = require('node:test');
const { Worker } = require('node:worker_threads');
const { Tensor, tenon } = require('../../onnx');
const { assertSameBits } = require('../support/onnx_compare');
const { FLOAT, model, node, open, randomFloats, tensor } = require('../support/onnx_models');

const WIDTH = 2048;
const ROW_BYTES = 4 * WIDTH;
const rowOf = (value) => new Tensor('float32', new Float32Array(WIDTH).fill(value), [1, WIDTH]);
const firstColumn = ({ data }) => [...data.filter((_, at) => at % WIDTH === 0)];

/** Gives a function that appends a row to a cache, which is the output `name`. It may change the rest too. */
async function decoder(t, name = 'present.0.key', { change = 'Identity', axis = 0 } = {}) {
  const nodes = [node(change, ['past'], 'changed'), node('Concat', ['changed', 'row'], name, { axis })];
  const session = await open(
    t,
    model(nodes, { inputs: { past: FLOAT, row: FLOAT }, outputs: { [name]: FLOAT } }),
  );
  return async (past, row) =>
    (await session.run({ past, row: row instanceof Tensor ? row : rowOf(row) }))[name];
}

/** How many bytes of native memory disposing of a tensor frees. */
function bytesFreedBy(cache) {
  const before = tenon.stats().liveBytes;
  cache.dispose();
  return before - tenon.stats().liveBytes;
}

test('a cache stays native until it is disposed', async (t) => {
  const append = await decoder(t);
  const first = await append(rowOf(0), 1);
  const second = await append(first, 2);
  assert(second instanceof Tensor);
  assert.deepEqual(
    [second.type, second.dims, second.size, second.location],
    ['float32', [3, WIDTH], 3 * WIDTH, 'cpu'],
  );
  assert.equal(bytesFreedBy(first) + bytesFreedBy(second), 3 * ROW_BYTES);
  assert.throws(() => second.data, /disposed/);
  await assert.rejects(append(second, 4), { code: 'ERR_TENON_INVALID_HANDLE' });
});

for (const change of ['Identity', 'Neg']) {
  test(`earlier caches can still be fed and read, if the past goes through ${change}`, async (t) => {
    const append = await decoder(t, 'present', { change, axis: 1 });
    const step = (seed) => randomFloats([3, 1, WIDTH], { seed });
    const caches = [step(0)];
    for (let seed = 1; seed < 5; seed++) caches.push(await append(caches.at(-1), step(seed)));
    const branch = await append(caches[2], step(3));
    caches.pop().dispose();

    // From now on outputs are copied, since some have been read.
    assertSameBits(branch, caches[3]);
    let expected = step(0);
    for (let seed = 1; seed < 4; seed++) {
      expected = await append(expected, step(seed));
      assertSameBits(caches[seed], expected);
    }
  });
}

test('caches stay native after a second reply to the same prompt', async (t) => {
  const append = await decoder(t);
  const prompt = await append(rowOf(0), 1);
  await append(prompt, 2);
  assert.equal(bytesFreedBy(await append(prompt, 3)), 3 * ROW_BYTES);
});

test('a worker that holds a cache can end', async () => {
  const bytes = model([node('Neg', ['x'], 'present')], { outputs: { present: FLOAT } });
  const program = `
    const { parentPort, workerData } = require('node:worker_threads');
    const ort = require(${JSON.stringify(require.resolve('../../onnx'))});
    ort.InferenceSession.create(workerData).then(async (session) => {
      globalThis.held = await session.run({ x: new ort.Tensor(new Float32Array(${WIDTH})) });
      parentPort.postMessage(ort.tenon.stats().liveBytes);
      setInterval(() => {}, 1000);
    });`;
  const worker = new Worker(program, { eval: true, workerData: bytes });
  assert.deepEqual(await once(worker, 'message'), [ROW_BYTES]);
  assert.equal(await worker.terminate(), 1);
});

test('every way to read it works, and a change to its data reaches the model', async (t) => {
  const readers = [
    (cache) => cache,
    (cache) => cache.reshape([2 * WIDTH]),
    (cache) => structuredClone(cache),
    (cache) => ({ ...cache }),
    async (cache) => ({ data: await cache.getData() }),
  ];
  for (const read of readers) {
    const append = await decoder(t);
    const cache = await append(rowOf(0), 1);
    assert.deepEqual(firstColumn(await read(cache)), [0, 1]);
    cache.data[0] = 9;
    const next = await append(cache, 2);
    assert.deepEqual(firstColumn(next), [9, 1, 2]);
    assert.equal(bytesFreedBy(await append(next, 3)), 0, 'an output that is read is copied from then on');
  }
});

test('an output of any name stays once it has been fed back', async (t) => {
  const append = await decoder(t, 'state');
  assert.equal(bytesFreedBy(await append(rowOf(0), 1)), 0);
  const fedBack = async () => append(await append(rowOf(0), 1), 2);
  assert.equal(bytesFreedBy(await fedBack()), 3 * ROW_BYTES);
  assert.equal((await fedBack()).cpuData.length, 3 * WIDTH);
});

test('a cache that is the right side of a product is packed once', async (t) => {
  const keys = await (await decoder(t))(rowOf(1), 2);
  const session = await open(
    t,
    model([node('MatMul', ['x', 'keys'])], { inputs: { x: FLOAT, keys: FLOAT } }),
  );
  const { y } = await session.run({ x: tensor('float32', [10, 1], [1, 2]), keys });
  assert.deepEqual(firstColumn(y), [12]);
  assert.equal(bytesFreedBy(keys), 2 * 2 * ROW_BYTES);
});

test('it outlives its session, and may be disposed while a run has it', async (t) => {
  let end;
  const append = await decoder({ after: (release) => (end = release) });
  const cache = await append(rowOf(0), 1);
  const pending = append(cache, 2);
  cache.dispose();
  const next = await pending;
  await end();
  assert.deepEqual(firstColumn(await (await decoder(t))(next, 3)), [0, 1, 2, 3]);
});

/** The most native memory that 700 steps hold, whose caches add up to 2 GB. */
async function peakOfDecoding(append) {
  const before = tenon.stats().liveBytes;
  let [cache, most] = [tensor('float32', [], [0, WIDTH]), 0];
  for (let step = 0; step < 700; step++) {
    cache = await append(cache, 0);
    most = Math.max(most, tenon.stats().liveBytes - before);
  }
  assert.deepEqual(cache.dims, [700, WIDTH]);
  return most;
}

test('a caller who never disposes holds only the latest cache', async (t) => {
  assert((await peakOfDecoding(await decoder(t))) <= 700 * ROW_BYTES);
});

test('caches that do not continue each other go with their tensors', async (t) => {
  const most = await peakOfDecoding(await decoder(t, 'present', { change: 'Neg' }));
  assert(most < 400e6, `${most} bytes`);
});

test('near the memory limit, caches are copied out', async (t) => {
  const append = await decoder(t);
  const settings = tenon.configure();
  t.after(() => tenon.configure(settings));
  const held = [];
  tenon.configure({ memoryLimit: tenon.stats().liveBytes + 2e6 });
  for (let step = 0; step < 300; step++) held.push(await append(rowOf(0), step));
  assert.deepEqual(
    held.map((cache) => cache.data[WIDTH]),
    [...Array(300).keys()],
  );
});
