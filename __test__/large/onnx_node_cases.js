// Runs the ONNX project's node tests on an engine with onnxruntime's API.

const fs = require('node:fs');
const path = require('node:path');
const { difference } = require('../support/onnx_compare');
const { decode, decodeTensor, typeName } = require('../support/onnx_proto');
const { NODE_CASES } = require('./folders');

/** That of the ONNX project's own runner. */
const TOLERANCE = { absolute: 1e-7, relative: 1e-3 };

/** Their stored answers come from NumPy's generator. */
const RANDOM = [
  'test_bernoulli',
  'test_bernoulli_double',
  'test_bernoulli_double_expanded',
  'test_bernoulli_expanded',
  'test_bernoulli_seed',
  'test_bernoulli_seed_expanded',
  'test_training_dropout',
  'test_training_dropout_default',
  'test_training_dropout_default_mask',
  'test_training_dropout_mask',
];

/** onnxruntime-node runs these, and does not get the stored answer either. A test keeps that true. */
const DISPUTED = [
  'test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True',
  'test_cast_FLOAT_to_STRING',
  'test_castlike_FLOAT_to_STRING',
  'test_castlike_FLOAT_to_STRING_expanded',
  'test_maxunpool_export_with_output_shape',
  'test_qlinearmatmul_2D_int8_float16',
  'test_qlinearmatmul_2D_int8_float32',
  'test_qlinearmatmul_3D_int8_float16',
  'test_qlinearmatmul_3D_int8_float32',
  'test_resize_downsample_scales_cubic_align_corners',
  'test_resize_downsample_scales_linear_align_corners',
];

function readCase(name) {
  const file = path.join(NODE_CASES, name, 'model.onnx');
  const { graph } = decode('Model', fs.readFileSync(file));
  const plain = [...graph.inputs, ...graph.outputs].every(({ type }) => typeName(type.tensor?.element));
  return { name, file, graph, plain };
}

/** The cases whose inputs and outputs are all tensors that JavaScript can hold. */
function plainCases() {
  return fs
    .readdirSync(NODE_CASES)
    .map(readCase)
    .filter(({ plain }) => plain);
}

function opsOf(graph) {
  return graph.nodes.flatMap(({ op, attributes }) => [
    op,
    ...attributes.flatMap((attribute) => (attribute.graph ? opsOf(attribute.graph) : [])),
  ]);
}

function readTensors(folder, kind, values) {
  const read = (index) => decodeTensor(fs.readFileSync(path.join(folder, `${kind}_${index}.pb`)));
  return Object.fromEntries(values.map(({ name }, index) => [name, read(index)]));
}

async function firstDifference(session, { file, graph }) {
  const dataSets = fs.readdirSync(path.dirname(file)).filter((name) => name.startsWith('test_data_set_'));
  if (dataSets.length === 0) return 'it has no data';
  for (const dataSet of dataSets) {
    const folder = path.join(path.dirname(file), dataSet);
    const outputs = await session.run(readTensors(folder, 'input', graph.inputs));
    for (const [name, expected] of Object.entries(readTensors(folder, 'output', graph.outputs))) {
      const found = difference(outputs[name], expected, TOLERANCE);
      if (found) return `${name}: ${found}`;
    }
  }
}

/** `refused` takes an error at load that names one of the model's ops. Any other error is `failed`. */
async function judge(engine, testCase) {
  let session;
  try {
    session = await engine.InferenceSession.create(testCase.file);
    const reason = await firstDifference(session, testCase);
    return { verdict: reason ? 'wrong' : 'right', reason };
  } catch ({ code, message }) {
    const named = opsOf(testCase.graph).some((op) => message.includes(op));
    const refused = !session && code === 'ERR_TENON_UNSUPPORTED' && named;
    const reason = refused ? message : `${code ?? 'error'} at ${session ? 'run' : 'load'}: ${message}`;
    return { verdict: refused ? 'refused' : 'failed', reason };
  } finally {
    await session?.release();
  }
}

/** Lists of `{ name, reason }` by verdict. */
async function judgeAll(engine, cases) {
  const verdicts = { right: [], refused: [], wrong: [], failed: [] };
  for (const testCase of cases) {
    const { verdict, reason } = await judge(engine, testCase);
    verdicts[verdict].push({ name: testCase.name, reason });
  }
  return verdicts;
}

const isLeftOut = ({ name }) => RANDOM.includes(name) || DISPUTED.includes(name);

const formatCounts = (verdicts) =>
  Object.entries(verdicts)
    .map(([verdict, cases]) => `${cases.length} ${verdict}`)
    .join(', ');

module.exports = { DISPUTED, formatCounts, isLeftOut, judgeAll, plainCases, readCase };
