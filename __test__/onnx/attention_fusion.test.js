// Attention as exporters spell it out becomes one pass, which gives the bits of the separate ops.

const assert = require('node:assert/strict');
const { test } = require('node:test');
const { runtime } = require('../../dist/runtime');
const { tenon } = require('../../onnx');
const { tabulate } = require('../support/naive_tensors');
const { assertOutputs, assertSameBits } = require('../support/onnx_compare');
const {
  FLOAT,
  ints,
  model,
  node,
  onnxruntimeAnswer,
  open,
  randomFloats,
  scalar,
} = require('../support/onnx_models');

const BATCH = 2;
const HEADS = 4;
const float = (value) => scalar('float32', value);

/** From `[batch, steps, heads * size]`. The negation stands for a projection. */
function split(name, { size }, perm = [0, 2, 1, 3]) {
  return [
    node('Neg', [name], `${name}_projected`),
    node('Reshape', [`${name}_projected`, ints(0, 0, -1, size)], `${name}_split`),
    node('Transpose', [`${name}_split`], `${name}_heads`, { perm }),
  ];
}

const splitAll = (sizes) => [...split('q', sizes), ...split('k', sizes, [0, 2, 3, 1]), ...split('v', sizes)];
const join = () => [
  node('Transpose', ['mixed'], 'beside', { perm: [0, 2, 1, 3] }),
  node('Reshape', ['beside', ints(0, 0, -1)]),
];

/** `middle` leads from `products` to `weights`. */
const around = (middle) => (sizes) => [
  ...splitAll(sizes),
  node('MatMul', ['q_heads', 'k_heads'], 'products'),
  ...middle,
  node('MatMul', ['weights', 'v_heads'], 'mixed'),
  ...join(),
];

const bert = around([
  node('Div', ['products', float(2.5)], 'scaled'),
  node('Add', ['scaled', 'bias'], 'masked'),
  node('Softmax', ['masked'], 'weights'),
]);

/** `passes` leaves out the three projections. */
const SPELLINGS = {
  'BERT: a division and a mask of padding': { nodes: bert },
  'GPT-2: scores chosen by a condition': {
    nodes: around([
      node('Where', ['allowed', 'products', float(-1e9)], 'masked'),
      node('Softmax', ['masked'], 'weights'),
    ]),
  },
  'DistilBERT: scores replaced by a condition': {
    nodes: around([
      node('Where', ['allowed', float(-1e9), 'products'], 'masked'),
      node('Softmax', ['masked'], 'weights'),
    ]),
  },
  'Gemma: a soft cap, and the mask on the left': {
    nodes: around([
      node('Tanh', ['products'], 'squeezed'),
      node('Mul', [float(3.5), 'squeezed'], 'capped'),
      node('Sub', ['bias', 'capped'], 'masked'),
      node('Softmax', ['masked'], 'weights'),
    ]),
  },
  'PyTorch: zeros for a query that sees no key': {
    nodes: around([
      node('Where', ['allowed', 'products', float(Number.NEGATIVE_INFINITY)], 'masked'),
      node('Softmax', ['masked'], 'raw'),
      node('IsNaN', ['raw'], 'blind'),
      node('Where', ['blind', float(0), 'raw'], 'weights'),
    ]),
    hasBlindQuery: true,
  },
  'Whisper: heads folded into the batch': {
    nodes: (sizes) => [
      ...['q', 'k', 'v'].flatMap((name) => [
        ...split(name, sizes),
        node('Reshape', [`${name}_heads`, ints(BATCH * HEADS, -1, sizes.size)], `${name}_folded`),
      ]),
      node('Transpose', ['k_folded'], 'k_columns', { perm: [0, 2, 1] }),
      node('MatMul', ['q_folded', 'k_columns'], 'products'),
      node('Softmax', ['products'], 'weights'),
      node('MatMul', ['weights', 'v_folded'], 'folded'),
      node('Reshape', ['folded', ints(BATCH, HEADS, -1, sizes.size)], 'mixed'),
      ...join(),
    ],
    // Folding a batch of more than one copies each side.
    passes: 4,
  },
  'one head of keys and values for all': { nodes: bert, groups: 1 },
  // The weights, the copy and the packing of the values, their product, and the copy that joins the heads.
  'weights that are an output too': { nodes: bert, outputs: { y: FLOAT, weights: FLOAT }, passes: 5 },
};

/** Around the vector widths, the two ways through the kernel, and the length from which sums go in blocks. */
const SIZES = [
  { queries: 1, keys: 70, size: 64 },
  { queries: 9, keys: 13, size: 19 },
  { queries: 5, keys: 6, size: 3 },
  { queries: 131, keys: 150, size: 40 },
  { queries: 2, keys: 8200, size: 16 },
  { queries: 25, keys: 8200, size: 8 },
];

function feedsFor({ groups = HEADS, hasBlindQuery }, { queries, keys, size }) {
  const isAllowed = (query, key) => (query + key) % 3 > 0 && !(hasBlindQuery && query === 0);
  return {
    q: randomFloats([BATCH, queries, HEADS * size], { seed: 1 }),
    k: randomFloats([BATCH, keys, groups * size], { seed: 2 }),
    v: randomFloats([BATCH, keys, groups * size], { seed: 3 }),
    bias: randomFloats([BATCH, 1, 1, keys], { low: -4 }),
    allowed: tabulate([queries, keys], (query, key) => Number(isAllowed(query, key)), 'bool'),
  };
}

/** Also checks the answers, against onnxruntime's and those of the separate ops. */
async function passesAtEachLevel(t, bytes, feeds) {
  const [expected, session] = [await onnxruntimeAnswer(bytes, feeds), await open(t, bytes)];
  const [settings, passes] = [tenon.configure(), []];
  try {
    for (const simd of tenon.info().availableSimd) {
      tenon.configure({ simd, defer: false, threads: 1 });
      const separate = await session.run(feeds);
      tenon.configure({ defer: true, threads: 3 });
      const before = runtime.session.fusionCounts().passes;
      const fused = await session.run(feeds);
      passes.push(runtime.session.fusionCounts().passes - before - 3);

      assertOutputs(fused, expected);
      for (const output of Object.keys(fused)) assertSameBits(fused[output], separate[output]);
    }
  } finally {
    tenon.configure(settings);
  }
  return new Set(passes);
}

for (const [name, spelling] of Object.entries(SPELLINGS)) {
  test(name, async (t) => {
    for (const sizes of name.startsWith('BERT') ? SIZES : SIZES.slice(0, 4)) {
      const feeds = feedsFor(spelling, sizes);
      const bytes = model(spelling.nodes(sizes), { inputs: feeds, outputs: spelling.outputs });
      const passes = await passesAtEachLevel(t, bytes, feeds);
      if (sizes.queries > 1) assert.deepEqual(passes, new Set([spelling.passes ?? 1]), JSON.stringify(sizes));
    }
  });
}

test('one head that is wide enough for a matrix unit', async (t) => {
  const feeds = {
    q: randomFloats([1, 300, 256], { seed: 1 }),
    k: randomFloats([1, 256, 700], { seed: 2 }),
    v: randomFloats([1, 700, 256], { seed: 3 }),
  };
  const nodes = [
    ...Object.keys(feeds).map((name) => node('Neg', [name], `${name}_projected`)),
    node('MatMul', ['q_projected', 'k_projected'], 'products'),
    node('Div', ['products', float(16)], 'scaled'),
    node('Softmax', ['scaled'], 'weights'),
    node('MatMul', ['weights', 'v_projected']),
  ];
  assert.deepEqual(await passesAtEachLevel(t, model(nodes, { inputs: feeds }), feeds), new Set([1]));
});

test('the scores are never stored', async (t) => {
  const sizes = { queries: 1000, keys: 1000, size: 8 };
  const feeds = feedsFor({}, sizes);
  const session = await open(t, model(bert(sizes), { inputs: feeds }));
  const settings = tenon.configure();
  t.after(() => tenon.configure(settings));
  // They would take 32 MB.
  tenon.configure({ memoryLimit: tenon.stats().liveBytes + 8e6 });
  assert.deepEqual((await session.run(feeds)).y.dims, [BATCH, 1000, HEADS * 8]);
});
