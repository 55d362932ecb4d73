// onnxruntime's own attention ops, against onnxruntime.

const assert = require('node:assert/strict');
const { test } = require('node:test');
const { tabulate } = require('../support/naive_tensors');
const {
  FLOAT,
  assertNodeLikeOnnxruntime,
  ints,
  model,
  node,
  open,
  randomFloats,
  real,
  scalar,
  tensor,
} = require('../support/onnx_models');

const random = (seed, ...dims) => randomFloats(dims, { seed });
const int32s = (...values) => tensor('int32', values);
const WITH_CACHE = { y: FLOAT, keys: FLOAT, values: FLOAT };

const MASKS = {
  'no mask': () => undefined,
  'a mask of ends': (known) => int32s(known, 2),
  'a mask of keys': (known) => tabulate([2, known], (b, key) => Number(key !== b + 1), 'int32'),
  'a mask for each query': (known, steps) =>
    tabulate([2, steps, known], (b, step, key) => Number(key === 0 || (b + step + key) % 3 > 0), 'int32'),
};

for (const [name, maskOf] of Object.entries({
  ...MASKS,
  'ends and starts': (known) => int32s(known, 3, 0, 1),
})) {
  test(`Attention with ${name}`, async (t) => {
    const check = (...args) => assertNodeLikeOnnxruntime(t, 'com.microsoft.Attention', ...args);
    const layer = (total) => ({
      x: random(1, 2, 5, 12),
      weights: random(2, 12, total),
      shift: random(3, total),
    });
    await check({ ...layer(72), mask: maskOf(5, 5) }, { num_heads: 3 });
    await check(
      { ...layer(66), mask: maskOf(5, 5), past: undefined, bias: random(4, 1, 3, 5, 5) },
      { num_heads: 3, qkv_hidden_sizes: [24, 24, 18], scale: 0.3, mask_filter_value: -2.5 },
    );
    await check(
      { ...layer(72), mask: maskOf(9, 5), past: random(5, 2, 2, 3, 4, 8) },
      { num_heads: 3, unidirectional: 1 },
      { y: FLOAT, present: FLOAT },
    );
  });
}

for (const [name, maskOf] of Object.entries(MASKS)) {
  test(`MultiHeadAttention with ${name}`, async (t) => {
    const check = (...args) => assertNodeLikeOnnxruntime(t, 'com.microsoft.MultiHeadAttention', ...args);
    const sides = (steps, known) => ({
      q: random(1, 2, steps, 48),
      k: random(2, 2, known, 48),
      v: random(3, 2, known, 48),
    });
    await check({ ...sides(30, 7), shift: random(4, 144), mask: maskOf(7, 30) }, { num_heads: 3 });
    const byHead = { k: random(2, 2, 3, 7, 16), v: random(3, 2, 3, 7, 16) };
    await check(
      { ...sides(4, 7), ...byHead, shift: undefined, mask: maskOf(7, 4) },
      { num_heads: 3, scale: 0.4 },
    );
    for (const steps of [1, 4]) {
      const pasts = { pastK: random(6, 2, 3, 5, 16), pastV: random(7, 2, 3, 5, 16) };
      const masks = { mask: maskOf(5 + steps, steps), bias: random(5, 2, 3, steps, 5 + steps) };
      const inputs = { ...sides(steps, steps), shift: random(4, 144), ...masks, ...pasts };
      await check(inputs, { num_heads: 3, unidirectional: 1 }, WITH_CACHE);
    }
  });
}

const [HEADS, GROUPS, SIZE] = [6, 2, 32];
const angles = (name, pairs) =>
  tabulate([200, pairs], (position, pair) => Math[name](position / 1.5 ** pair));

/** `lengths` are those of each member after the step. */
function groupQuery({ steps, lengths, room, isPacked, pairs, positions, bias, sinks }) {
  const [batch, total] = [lengths.length, Math.max(...lengths)];
  const side = (seed, heads) => random(seed, batch, steps, heads * SIZE);
  const past = (seed) => random(seed, batch, GROUPS, room ?? total - steps, SIZE);
  return {
    q: side(1, isPacked ? HEADS + 2 * GROUPS : HEADS),
    k: !isPacked && side(2, GROUPS),
    v: !isPacked && side(3, GROUPS),
    pastK: past(4),
    pastV: past(5),
    lastPositions: int32s(...lengths.map((length) => length - 1)),
    total: scalar('int32', total),
    cos: pairs && angles('cos', pairs),
    sin: pairs && angles('sin', pairs),
    positions: positions && tabulate([batch, steps], (b, step) => 7 + step + (steps === 1 ? b : 0), 'int64'),
    bias: bias && random(6, batch, 1, steps, total),
    sinks: sinks && random(7, HEADS),
  };
}

const STEPS = [
  { steps: 5, lengths: [5, 5] },
  { steps: 70, lengths: [70] },
  { steps: 1, lengths: [41] },
  { steps: 1, lengths: [9, 4, 1] },
  { steps: 30, lengths: [50] },
];

const LAYERS = {
  'no options': {},
  'the defaults written out': {
    attributes: { smooth_softmax: -1, local_window_size: -1, k_quant_type: 'NONE' },
  },
  'one packed input': { isPacked: true },
  'a scale and a cap': { attributes: { scale: 0.5, softcap: 1.5 } },
  'a window': { attributes: { local_window_size: 3 } },
  'rotary embeddings': { isPacked: true, pairs: 16, attributes: { do_rotary: 1 } },
  'interleaved ones on half of a head': { pairs: 8, attributes: { do_rotary: 1, rotary_interleaved: 1 } },
  'given positions': { pairs: 16, positions: true, attributes: { do_rotary: 1 } },
  'a bias': { bias: true },
  'a smooth softmax': { attributes: { smooth_softmax: 1 } },
  sinks: { sinks: true },
};

const GROUP_QUERY = 'com.microsoft.GroupQueryAttention';
const COUNTS = { num_heads: HEADS, kv_num_heads: GROUPS };

for (const [name, layer] of Object.entries(LAYERS)) {
  test(`GroupQueryAttention with ${name}`, async (t) => {
    for (const step of STEPS) {
      const inputs = groupQuery({ ...layer, ...step });
      await assertNodeLikeOnnxruntime(t, GROUP_QUERY, inputs, { ...COUNTS, ...layer.attributes }, WITH_CACHE);
    }
  });
}

test('GroupQueryAttention with a cache that has room to spare', (t) =>
  assertNodeLikeOnnxruntime(
    t,
    GROUP_QUERY,
    groupQuery({ steps: 1, lengths: [6, 3], room: 16 }),
    COUNTS,
    WITH_CACHE,
  ));

test('GroupQueryAttention refuses lengths and positions that its inputs do not reach', async (t) => {
  const { positions, bias, sinks, ...feeds } = groupQuery({ steps: 1, lengths: [300], pairs: 16 });
  const nodes = [node(GROUP_QUERY, Object.keys(feeds), 'y', { ...COUNTS, do_rotary: 1 })];
  const session = await open(t, model(nodes, { inputs: feeds }));
  await assert.rejects(session.run(feeds), { code: 'ERR_TENON_OUT_OF_RANGE', message: /position 299/ });
  for (const last of [-2, 300, 2 ** 31 - 1]) {
    const run = session.run({ ...feeds, lastPositions: int32s(last) });
    await assert.rejects(run, { code: 'ERR_TENON_OUT_OF_RANGE', message: /a length of/ });
  }
});

test("onnxruntime's RotaryEmbedding", async (t) => {
  const check = (x, positions, pairs, attributes) => {
    const inputs = { x, positions, cos: angles('cos', pairs), sin: angles('sin', pairs) };
    return assertNodeLikeOnnxruntime(t, 'com.microsoft.RotaryEmbedding', inputs, attributes);
  };
  const scattered = tabulate([2, 5], (b, step) => (37 * step + 11 * b) % 100, 'int64');
  for (const interleaved of [0, 1]) {
    await check(random(1, 2, 5, 48), scattered, 8, { interleaved, scale: real(1) });
    await check(random(1, 2, 3, 5, 16), ints(9), 8, { interleaved });
    await check(random(1, 2, 5, 48), ints(0), 4, { interleaved, num_heads: 3, rotary_embedding_dim: 8 });
  }
});
