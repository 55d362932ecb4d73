// The corners of ai.onnx.ml that exporters seldom write. large/pipelines.test.js has what they do write.

const assert = require('node:assert/strict');
const { test } = require('node:test');
const { InferenceSession } = require('../../onnx');
const {
  FLOAT,
  assertNodeLikeOnnxruntime,
  floats,
  ints,
  model,
  node,
  open,
  randomFloats,
  real,
  tensor,
} = require('../support/onnx_models');

const check = (t, op, ...args) => assertNodeLikeOnnxruntime(t, `ai.onnx.ml.${op}`, ...args);
const reals = (count, options) => real([...randomFloats([count], options).data]);
const TRANSFORMS = ['NONE', 'SOFTMAX', 'LOGISTIC', 'SOFTMAX_ZERO'];
const [INT, TEXT] = [{ type: 'int64' }, { type: 'string' }];

const LEVELS = [-1, 0, 0.5, 1, Number.NaN];
const pairs = tensor(
  'float32',
  LEVELS.flatMap((first) => LEVELS.flatMap((second) => [first, second])),
  [25, 2],
);
const x = randomFloats([9, 4]);

/** Two trees of one branch each, whose four leaves vote for the given targets. */
function stumps(prefix, targets, { mode = 'BRANCH_LEQ', weights = [0.125, 0.5, -0.25, 0.375] } = {}) {
  return {
    nodes_treeids: [0, 0, 0, 1, 1, 1],
    nodes_nodeids: [0, 1, 2, 0, 1, 2],
    nodes_featureids: [0, 0, 0, 1, 0, 0],
    nodes_modes: [mode, 'LEAF', 'LEAF', mode, 'LEAF', 'LEAF'],
    nodes_values: real([0.5, 0, 0, 0, 0, 0]),
    nodes_truenodeids: [1, 0, 0, 1, 0, 0],
    nodes_falsenodeids: [2, 0, 0, 2, 0, 0],
    nodes_missing_value_tracks_true: [1, 0, 0, 0, 0, 0],
    [`${prefix}_treeids`]: [0, 0, 1, 1],
    [`${prefix}_nodeids`]: [1, 2, 1, 2],
    [`${prefix}_ids`]: targets,
    [`${prefix}_weights`]: real(weights),
  };
}

test('each kind of branch, on thresholds and missing values', async (t) => {
  for (const kind of ['LEQ', 'LT', 'GTE', 'GT', 'EQ', 'NEQ']) {
    const trees = stumps('target', [0, 0, 0, 0], { mode: `BRANCH_${kind}` });
    await check(t, 'TreeEnsembleRegressor', { pairs }, { ...trees, n_targets: 1 });
  }
});

test('each aggregate and transform of a tree regressor', async (t) => {
  const trees = { ...stumps('target', [0, 1, 0, 1]), n_targets: 2 };
  for (const aggregate_function of ['SUM', 'AVERAGE', 'MIN', 'MAX']) {
    await check(t, 'TreeEnsembleRegressor', { pairs }, { ...trees, aggregate_function });
  }
  for (const post_transform of TRANSFORMS)
    await check(t, 'TreeEnsembleRegressor', { pairs }, { ...trees, post_transform });
  const probit = { target_ids: [0, 0, 1, 1], base_values: [0.3, 0.5], post_transform: 'PROBIT' };
  await check(t, 'TreeEnsembleRegressor', { pairs }, { ...trees, ...probit });
});

for (const post_transform of TRANSFORMS) {
  test(`tree classifiers with the transform ${post_transform}`, async (t) => {
    const classify = (attributes, label) =>
      check(
        t,
        'TreeEnsembleClassifier',
        { pairs },
        { ...attributes, post_transform },
        { label, scores: FLOAT },
      );
    await classify({ ...stumps('class', [0, 1, 2, 0]), classlabels_strings: ['a', 'b', 'c'] }, TEXT);
    for (const weights of [undefined, [0.125, 0.5, 0, 0.25]]) {
      for (const base of [{}, { base_values: [-0.125] }]) {
        await classify(
          { ...stumps('class', [0, 0, 0, 0], { weights }), ...base, classlabels_int64s: [3, 7] },
          INT,
        );
      }
    }
  });

  test(`linear models and SVMs with the transform ${post_transform}`, async (t) => {
    const linear = (count) => ({ coefficients: reals(4 * count), intercepts: reals(count), post_transform });
    const outputs = { label: INT, scores: FLOAT };
    for (const targets of [1, 3]) await check(t, 'LinearRegressor', { x }, { ...linear(targets), targets });
    await check(t, 'LinearClassifier', { x }, { ...linear(1), classlabels_ints: [3, 7] }, outputs);
    await check(t, 'LinearClassifier', { x }, { ...linear(3), classlabels_ints: [3, 7, 5] }, outputs);
    for (const classes of [2, 3]) {
      const svm = {
        classlabels_ints: [3, 7, 5].slice(0, classes),
        vectors_per_class: Array(classes).fill(2),
        support_vectors: reals(8 * classes),
        coefficients: reals(2 * classes * (classes - 1)),
        rho: reals((classes * (classes - 1)) / 2),
        kernel_type: 'RBF',
        kernel_params: [0.5, 0, 0],
      };
      await check(t, 'SVMClassifier', { x }, { ...svm, post_transform }, outputs);
    }
  });
}

test('the steps before a model', async (t) => {
  const rows = tensor('float32', [1, -4, 2, 0, 0, 0, -1, -2, -3], [3, 3]);
  for (const norm of ['MAX', 'L1', 'L2']) await check(t, 'Normalizer', { rows }, { norm });
  await check(
    t,
    'Scaler',
    { counts: tensor('int64', [1, 2, 3, 4], [2, 2]) },
    { offset: [0.5], scale: [1.5] },
  );
  await check(
    t,
    'Imputer',
    { pairs },
    { imputed_value_floats: [7.5, 8.5], replaced_value_float: Number.NaN },
  );
  await check(
    t,
    'Imputer',
    { counts: ints(1, -1, 3) },
    { imputed_value_int64s: [9], replaced_value_int64: -1 },
    { y: INT },
  );
  await check(t, 'FeatureVectorizer', { rows, again: rows }, { inputdimensions: [2, 5] });
  await check(t, 'ArrayFeatureExtractor', { row: floats(5, 6, 7), places: ints(2, 0) });
});

test('the encoders, on known and unknown keys', async (t) => {
  const words = tensor('string', ['b', 'z', 'a', ''], [2, 2]);
  await check(t, 'OneHotEncoder', { words }, { cats_strings: ['a', 'b', 'c'] });
  await check(t, 'OneHotEncoder', { codes: floats(7, 1, 3) }, { cats_int64s: [3, 7] });
  await check(t, 'LabelEncoder', { words }, { keys_strings: ['a', 'b'], values_floats: [0.5, 1.5] });
  const fromFloats = { keys_floats: [0.5, 0], values_strings: ['half', 'none'], default_string: '?' };
  await check(t, 'LabelEncoder', { pairs }, fromFloats, { y: TEXT });
  const categories = {
    cats_strings: ['a', 'b'],
    cats_int64s: [3, 7],
    default_int64: -5,
    default_string: '?',
  };
  await check(t, 'CategoryMapper', { words }, categories, { y: INT });
  await check(t, 'CategoryMapper', { codes: ints(7, 1) }, categories, { y: TEXT });

  const strict = [node('ai.onnx.ml.OneHotEncoder', ['words'], 'y', { cats_strings: ['a'], zeros: 0 })];
  const session = await open(t, model(strict, { inputs: { words } }));
  await assert.rejects(session.run({ words }), { code: 'ERR_TENON_INVALID_ARGUMENT' });
});

test('trees that make no sense are refused at load, and too few features at the run', async (t) => {
  const regressor = (changes) =>
    model([
      node('ai.onnx.ml.TreeEnsembleRegressor', ['x'], 'y', { ...stumps('target', [0, 0, 0, 0]), ...changes }),
    ]);
  for (const [changes, message] of [
    [{ nodes_truenodeids: [0, 0, 0, 1, 0, 0] }, /cycle/],
    [{ nodes_truenodeids: [9, 0, 0, 1, 0, 0] }, /node that does not exist/],
    [{ target_ids: [0, 0, 0, -1] }, /target that does not exist/],
    [{ nodes_featureids: [0] }, /differ in length/],
  ]) {
    await assert.rejects(InferenceSession.create(regressor(changes)), {
      code: 'ERR_TENON_UNSUPPORTED',
      message,
    });
  }
  const session = await open(t, regressor({}));
  await assert.rejects(session.run({ x: randomFloats([3, 1]) }), {
    code: 'ERR_TENON_SHAPE',
    message: /2 features/,
  });
});
