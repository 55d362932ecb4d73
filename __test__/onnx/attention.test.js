// The Attention op, against the standard's formulas. The node tests of onnx 1.17 are older than the op.

const { test } = require('node:test');
const { at, mergeHeads, range, sum, tabulate } = require('../support/naive_tensors');
const { assertNodeGives, ints, randomFloats } = require('../support/onnx_models');

const HIDDEN = Number.NEGATIVE_INFINITY;

function withPast(past, x) {
  if (!past) return x;
  const [[batch, heads, steps, size], before] = [x.dims, past.dims[2]];
  return tabulate([batch, heads, before + steps, size], (b, head, step, c) =>
    step < before ? at(past, b, head, step, c) : at(x, b, head, step - before, c),
  );
}

/** A query that may see no key gives zeros. */
function softmax(scores) {
  const known = scores.dims[3];
  return tabulate(scores.dims, (b, head, step, key) => {
    const row = range(known).map((each) => at(scores, b, head, step, each));
    const best = Math.max(...row);
    return best === HIDDEN ? 0 : Math.exp(row[key] - best) / sum(known, (each) => Math.exp(row[each] - best));
  });
}

function reference({ q, k, v, mask, pastK, pastV, lengths }, attributes) {
  const [batch, heads, steps, size] = q.dims;
  const { scale = size ** -0.5, softcap, is_causal, qk_matmul_output_mode = 0 } = attributes;
  const [keys, values] = [withPast(pastK, k), withPast(pastV, v)];
  const [, groups, known, valueSize] = values.dims;
  const groupOf = (head) => Math.floor(head / (heads / groups));

  function bias(b, head, step, key) {
    if (lengths && key >= at(lengths, b)) return HIDDEN;
    const earlier = lengths ? at(lengths, b) - steps : (pastK?.dims[2] ?? 0);
    if (is_causal && key > earlier + step) return HIDDEN;
    if (!mask) return 0;
    if (key >= mask.dims.at(-1)) return HIDDEN;
    const value = at(mask, b, head, step, key);
    return mask.type === 'bool' ? (value ? 0 : HIDDEN) : value;
  }

  const dims = [batch, heads, steps, known];
  const raw = tabulate(dims, (b, head, step, key) =>
    sum(size, (c) => scale * at(q, b, head, step, c) * at(keys, b, groupOf(head), key, c)),
  );
  const capped = softcap
    ? tabulate(dims, (...place) => softcap * Math.tanh(at(raw, ...place) / softcap))
    : raw;
  const masked = tabulate(dims, (...place) => at(capped, ...place) + bias(...place));
  const weights = softmax(masked);
  const y = tabulate([batch, heads, steps, valueSize], (b, head, step, c) =>
    sum(known, (key) => at(weights, b, head, step, key) * at(values, b, groupOf(head), key, c)),
  );
  return { y, keys, values, scores: [raw, capped, masked, weights][qk_matmul_output_mode] };
}

const allowing = (dims, isAllowed) => tabulate(dims, (...place) => Number(isAllowed(...place)), 'bool');
const causal = { is_causal: 1 };

/** Unless a case says otherwise: a batch of 2, 4 heads of size 8, 3 queries and 5 keys. */
const CASES = {
  'no options': {},
  'a scale': { attributes: { scale: 0.9 } },
  'values of another size than the keys': { valueSize: 5 },
  'grouped heads': { heads: 6, groups: 2 },
  'one group for all heads': { groups: 1 },
  'causal order': { steps: 5, attributes: causal },
  'causal order, and more keys than queries': { attributes: causal },
  'causal order, and more queries than keys': { steps: 7, attributes: causal },
  'a float mask for all heads': { mask: randomFloats([3, 5], { low: -3, high: 3 }) },
  'a float mask for each head': { mask: randomFloats([2, 4, 3, 5], { low: -3, high: 3 }), groups: 2 },
  'a float mask with infinities': {
    mask: tabulate([3, 5], (step, key) => (key === step ? HIDDEN : key / 4)),
  },
  'a bool mask of padding': { mask: allowing([2, 1, 3, 5], (b, _head, _step, key) => key < 2 + 2 * b) },
  'a query that may see no key': { mask: allowing([3, 5], (step, key) => step !== 1 && key !== 2) },
  'a mask and causal order': { mask: allowing([3, 5], (_step, key) => key !== 1), attributes: causal },
  'a mask that is shorter than the keys': { opset: 24, mask: randomFloats([3, 4]) },
  'a soft cap': { attributes: { softcap: 0.75 } },
  'a soft cap and a mask': {
    mask: allowing([3, 5], (step, key) => key !== step),
    attributes: { softcap: 0.75 },
  },
  'past keys': { past: 4 },
  'past keys, a mask and grouped heads': { past: 4, groups: 2, mask: randomFloats([3, 9]) },
  'past keys and causal order': { past: 4, fresh: 3, attributes: causal },
  'one step of decoding': { past: 20, steps: 1, fresh: 1, groups: 2, attributes: causal },
  'a cache that is partly filled': { opset: 24, lengths: ints(2, 4) },
  'such a cache and causal order': { opset: 24, lengths: ints(3, 5), attributes: causal },
  'sizes past any tile': { heads: 2, steps: 37, fresh: 67, size: 19, valueSize: 33, attributes: causal },
  ...Object.fromEntries(
    ['products', 'capped scores', 'masked scores', 'weights'].map((shown, mode) => [
      `the ${shown} as an output`,
      { past: 2, mask: randomFloats([3, 7]), attributes: { softcap: 0.75, qk_matmul_output_mode: mode } },
    ]),
  ),
};

for (const [name, options] of Object.entries(CASES)) {
  const { heads = 4, groups = heads, steps = 3, fresh = 5, past, size = 8, valueSize = size } = options;
  const { opset = 23, mask, lengths, attributes = {} } = options;

  test(`Attention with ${name}`, async (t) => {
    const random = (seed, ...dims) => randomFloats([2, ...dims], { seed, low: -2, high: 2 });
    const inputs = {
      q: random(1, heads, steps, size),
      k: random(2, groups, fresh, size),
      v: random(3, groups, fresh, valueSize),
      mask,
      pastK: past && random(4, groups, past, size),
      pastV: past && random(5, groups, past, valueSize),
      lengths,
    };
    const { y, keys, values, scores } = reference(inputs, attributes);
    const rest = { ...(past && { keys, values }), ...('qk_matmul_output_mode' in attributes && { scores }) };
    await assertNodeGives(t, { op: 'Attention', opset, inputs, attributes }, { y, ...rest });

    const merged = {
      inputs: { ...inputs, q: mergeHeads(inputs.q), k: mergeHeads(inputs.k), v: mergeHeads(inputs.v) },
      attributes: { ...attributes, q_num_heads: heads, kv_num_heads: groups },
    };
    await assertNodeGives(t, { op: 'Attention', opset, ...merged }, { y: mergeHeads(y), ...rest });
  });
}
