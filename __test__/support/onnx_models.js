// Builds small ONNX models, and runs them.

const { Tensor } = require('onnxruntime-common');
const { assertOutputs } = require('./onnx_compare');
const { ELEMENT_TYPES, encodeModel, tensorProto } = require('./onnx_proto');
const { seededRandom } = require('./seeded_random');

const sizeOf = (dims) => dims.reduce((product, size) => product * size, 1);

function tensor(type, values, dims = [values.length]) {
  const { List } = ELEMENT_TYPES[type];
  return new Tensor(type, List.from(type.endsWith('int64') ? values.map(BigInt) : values), dims);
}

const floats = (...values) => tensor('float32', values);
const ints = (...values) => tensor('int64', values);
const scalar = (type, value) => tensor(type, [value], []);

function randomFloats(dims, { seed = sizeOf(dims), low = -1, high = 1 } = {}) {
  const { next } = seededRandom(seed);
  return tensor(
    'float32',
    Array.from({ length: sizeOf(dims) }, () => low + (high - low) * next()),
    dims,
  );
}

const REAL = Symbol('real');

/** A number is an integer attribute unless it has a fraction. Anything else that is not a list is a graph. */
function attribute([name, value]) {
  if (value instanceof Tensor) return { name, kind: 4, tensor: tensorProto(value) };
  if (typeof value === 'string') return { name, kind: 3, text: value };
  if (typeof value === 'number') {
    return Number.isInteger(value) ? { name, kind: 2, int: value } : { name, kind: 1, float: value };
  }
  if (Array.isArray(value[REAL])) return { name, kind: 6, floats: value[REAL] };
  if (REAL in value) return { name, kind: 1, float: value[REAL] };
  if (!Array.isArray(value)) return { name, kind: 5, graph: graph(value) };
  if (typeof value[0] === 'string') return { name, kind: 8, texts: value };
  return value.every(Number.isInteger) ? { name, kind: 7, ints: value } : { name, kind: 6, floats: value };
}

/** Marks the value of an attribute as floats, whatever it looks like. */
const real = (value) => ({ [REAL]: value });

/**
 * A node, named after its first output. Its op may have a domain in front, as in `ai.onnx.ml.Scaler`. Its inputs
 * are names, or tensors that become initializers.
 */
function node(qualifiedOp, inputs, outputs = 'y', attributes = {}) {
  const [, domain, op] = /^(?:(.*)\.)?(.*)$/.exec(qualifiedOp);
  const [first] = [outputs].flat();
  const names = inputs.map((input, index) => (input instanceof Tensor ? `${first}_input${index}` : input));
  return {
    op,
    domain,
    name: `${first}_node`,
    inputs: names,
    outputs: [outputs].flat(),
    attributes: Object.entries(attributes).map(attribute),
    constants: inputs.flatMap((input, index) =>
      input instanceof Tensor ? tensorProto(input, names[index]) : [],
    ),
  };
}

/** `dims` may hold symbols, or be left out. */
function valueInfo([name, { type, dims }]) {
  const shape = dims && {
    dims: dims.map((dim) => (typeof dim === 'string' ? { symbol: dim } : { size: dim })),
  };
  return { name, type: { tensor: { element: ELEMENT_TYPES[type].code, shape } } };
}

const FLOAT = { type: 'float32' };
/** Of the domains whose first version lacks something. */
const VERSIONS = { 'ai.onnx.ml': 3 };

function graph({ nodes, inputs = {}, outputs = { y: FLOAT }, initializers = [] }) {
  return {
    name: 'graph',
    nodes,
    initializers: [...initializers, ...nodes.flatMap(({ constants }) => constants)],
    inputs: Object.entries(inputs).map(valueInfo),
    outputs: Object.entries(outputs).map(valueInfo),
  };
}

/** The bytes of a model, by default from the float tensor `x` to the float tensor `y`. */
function model(nodes, { opset = 17, inputs = { x: FLOAT }, domains = [], ...rest } = {}) {
  const standard = [opset].flat().map((version) => ({ domain: '', version }));
  const others = new Set([...domains, ...nodes.flatMap(({ domain }) => domain ?? [])]);
  const opsets = [
    ...standard,
    ...Array.from(others, (domain) => ({ domain, version: VERSIONS[domain] ?? 1 })),
  ];
  return encodeModel({ irVersion: 8, opsets, graph: graph({ nodes, inputs, ...rest }) });
}

/** Takes little in and gives little out, with `layers` softmaxes over a value of the fed `shape` in between. */
function heavyModel(layers) {
  const softmaxes = Array.from({ length: layers }, (_, at) => node('Softmax', [`v${at}`], `v${at + 1}`));
  const nodes = [node('Expand', ['x', 'shape'], 'v0'), ...softmaxes, node('ReduceMax', [`v${layers}`])];
  return model(nodes, { inputs: { x: FLOAT, shape: { type: 'int64' } } });
}

/** A Tenon session, for as long as the test `t` runs. */
async function open(t, source, options) {
  const session = await require('../../onnx').InferenceSession.create(source, options);
  t.after(() => session.release());
  return session;
}

function openInOnnxruntime(source, options) {
  const quiet = { logSeverityLevel: 3, intraOpNumThreads: 1 };
  return require('onnxruntime-node').InferenceSession.create(source, { ...quiet, ...options });
}

async function onnxruntimeAnswer(source, feeds, options) {
  const session = await openInOnnxruntime(source, options);
  return session.run(feeds).finally(() => session.release());
}

/** Runs twice, because the second run finds weights packed and constants folded. */
async function assertLikeOnnxruntime(t, nodes, feeds, options) {
  const bytes = model(nodes, { inputs: feeds, ...options });
  const [expected, session] = [await onnxruntimeAnswer(bytes, feeds), await open(t, bytes)];
  for (let run = 0; run < 2; run++) assertOutputs(await session.run(feeds), expected);
}

/** One node on `inputs`, which are by name and in the op's order, and may have gaps. `outputs` may too. */
async function assertNodeLikeOnnxruntime(t, op, inputs, attributes = {}, outputs = { y: FLOAT }) {
  const namesOf = (values) => Object.keys(values).map((name) => (values[name] ? name : ''));
  const given = (values) => Object.fromEntries(Object.entries(values).filter(([, value]) => value));
  const operands = namesOf(inputs);
  while (operands.at(-1) === '') operands.pop();
  const nodes = [node(op, operands, namesOf(outputs), attributes)];
  await assertLikeOnnxruntime(t, nodes, given(inputs), { outputs: given(outputs) });
}

/**
 * Runs one node on `inputs`, which are by name and in the op's order, and may have gaps. Those after the first are
 * fed, and then constants, which an engine may prepare differently. Each form runs twice.
 */
async function assertNodeGives(t, { op, opset, inputs, attributes }, expected) {
  const names = Object.keys(inputs);
  const given = names.filter((name) => inputs[name]);
  for (const fed of [given, given.slice(0, 1)]) {
    const operands = names.map((name) => (fed.includes(name) ? name : (inputs[name] ?? '')));
    while (operands.at(-1) === '') operands.pop();
    const feeds = Object.fromEntries(fed.map((name) => [name, inputs[name]]));
    const nodes = [node(op, operands, Object.keys(expected), attributes)];
    const session = await open(t, model(nodes, { opset, inputs: feeds, outputs: expected }));
    for (let run = 0; run < 2; run++) {
      assertOutputs(await session.run(feeds), expected, { absolute: 1e-5, relative: 1e-5 });
    }
  }
}

module.exports = {
  assertNodeGives,
  assertNodeLikeOnnxruntime,
  assertLikeOnnxruntime,
  FLOAT,
  floats,
  heavyModel,
  ints,
  model,
  node,
  onnxruntimeAnswer,
  open,
  openInOnnxruntime,
  randomFloats,
  real,
  scalar,
  sizeOf,
  tensor,
};
