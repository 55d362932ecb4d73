// nodes, intercept and rewire on ONNX models.

const assert = require('node:assert/strict');
const { test } = require('node:test');
const { InferenceSession } = require('../../onnx');
const { assertOutputs } = require('../support/onnx_compare');
const {
  FLOAT,
  floats,
  ints,
  model,
  node,
  onnxruntimeAnswer,
  open,
  randomFloats,
  scalar,
  tensor,
} = require('../support/onnx_models');

const CHAIN = model([
  node('Div', ['x', floats(10)], 'scaled'),
  node('Sub', ['scaled', floats(2)], 'shifted'),
  node('Shape', ['x'], 'shape'),
  node('Reshape', ['shifted', 'shape'], 'same'),
  node('Relu', ['same']),
]);
const answer = async (session) => [...(await session.run({ x: floats(10, 50) })).y.data];

test('nodes give names, ops and dtypes', async (t) => {
  const { nodes } = await open(t, CHAIN);
  const { op, inputs, dtypes } = nodes.find(({ name }) => name === 'same_node');
  assert.deepEqual([op, inputs, dtypes], ['Reshape', ['shifted', 'shape'], ['float32']]);
  assert.deepEqual(nodes.find(({ name }) => name === 'shape_node').dtypes, ['int64']);
});

test("a hook sees a node's output, and may replace it", async (t) => {
  const [session, seen] = [await open(t, CHAIN), []];
  session.intercept('shifted_node', ({ data }, where) => void seen.push([[...data], where]));
  assert.deepEqual(await answer(session), [0, 3]);
  assert.deepEqual(seen, [[[-1, 3], { name: 'shifted_node', op: 'Sub', output: 0 }]]);
  const remove = session.intercept('Div', () => floats(7, 8));
  assert.deepEqual(await answer(session), [5, 6]);
  remove();
  assert.deepEqual(await answer(session), [0, 3]);
});

test('a hook sees and gives NCHW, whatever the layout inside', async (t) => {
  const [first, second] = [randomFloats([5, 3, 3, 3]), randomFloats([2, 5, 1, 1])];
  const [x, replacement] = [randomFloats([2, 3, 6, 9]), randomFloats([2, 5, 4, 7])];
  const session = await open(
    t,
    model([node('Conv', ['x', first], 'inner'), node('Conv', ['inner', second])]),
  );
  const seen = {};
  session.intercept('inner_node', (value) => {
    seen.y = value;
    return replacement;
  });
  const convolved = (input, weights) =>
    onnxruntimeAnswer(model([node('Conv', ['x', weights])]), { x: input });
  assertOutputs(await session.run({ x }), await convolved(replacement, second));
  assertOutputs(seen, await convolved(x, first));
});

test('a hook is called for each output of a node', async (t) => {
  const session = await open(t, model([node('Split', ['x'], ['a', 'b']), node('Sub', ['a', 'b'])]));
  session.intercept('Split', (_, { output }) => (output === 1 ? floats(3) : undefined));
  assert.deepEqual(await answer(session), [7]);
});

test('a hook that goes wrong is an ordinary error', async (t) => {
  const [session, thrown] = [await open(t, CHAIN), new RangeError('from the hook')];
  const hooks = [
    [() => assert.fail(thrown), (error) => error === thrown],
    [() => floats(1, 2, 3), { code: 'ERR_TENON_SHAPE', message: /scaled/ }],
    [() => ints(1, 2), { code: 'ERR_TENON_DTYPE', message: /scaled/ }],
    [() => [1, 2], { code: 'ERR_TENON_INVALID_ARGUMENT' }],
  ];
  for (const [hook, error] of hooks) {
    const remove = session.intercept('Div', hook);
    await assert.rejects(answer(session), error);
    remove();
  }
  assert.deepEqual(await answer(session), [0, 3]);

  const doomed = await InferenceSession.create(CHAIN);
  doomed.intercept('Div', () => void doomed.release());
  await assert.rejects(answer(doomed), { code: 'ERR_TENON_INVALID_HANDLE' });
});

test('rewire cuts off preprocessing, and a refused edit changes nothing', async (t) => {
  const session = await open(t, CHAIN);
  const refused = [
    [['scaled_node', 0, 'y_node'], 'INVALID_ARGUMENT', /cycl/],
    [['shifted_node', 0, 'shape_node'], 'DTYPE', /int64/],
    [['shifted_node', 0, 'nowhere'], 'INVALID_ARGUMENT', /nowhere/],
    [['shifted_node', 2, 'x'], 'INVALID_ARGUMENT', /shifted_node/],
  ];
  for (const [edit, code, message] of refused) {
    assert.throws(() => session.rewire(...edit), { code: `ERR_TENON_${code}`, message });
    assert.deepEqual(await answer(session), [0, 3]);
  }
  session.rewire('shifted_node', 0, 'x');
  assert.deepEqual(await answer(session), [8, 48]);
});

test('a branch can be rewired to a value from outside, but not the other way round', async (t) => {
  const branch = (op, name) => ({ nodes: [node(op, ['x'], name)], outputs: { [name]: FLOAT } });
  const branches = { then_branch: branch('Neg', 'negated'), else_branch: branch('Abs', 'size') };
  const nodes = [
    node('Add', ['x', 'x'], 'twice'),
    node('If', ['flag'], 'chosen', branches),
    node('Add', ['chosen', 'twice']),
  ];
  const session = await open(t, model(nodes, { inputs: { x: FLOAT, flag: scalar('bool', 1) } }));
  const run = async (flag) =>
    (await session.run({ x: floats(3), flag: tensor('bool', [flag], []) })).y.data[0];
  const named = (op) => session.nodes.find((one) => one.op === op).name;
  for (const user of ['y_node', named('Abs')]) {
    assert.throws(() => session.rewire(user, 0, named('Neg')), {
      code: 'ERR_TENON_INVALID_ARGUMENT',
      message: /branch|scope/,
    });
  }
  assert.deepEqual([await run(1), await run(0)], [3, 9]);
  session.rewire(named('Neg'), 0, 'twice_node');
  assert.deepEqual([await run(1), await run(0)], [0, 9]);
});
