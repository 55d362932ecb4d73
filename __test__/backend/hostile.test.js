// Calls every kernel and every native entry point with seeded nonsense. Each call must return, or throw an
// error with a code. An internal error is a caught panic, and so a failure.

const assert = require('node:assert/strict');
const { test } = require('node:test');
const tf = require('../..');
const { addon, NATIVE_DTYPES } = require('../../dist/native');
const { fixture } = require('../support/saved_models');
const { seededRandom } = require('../support/seeded_random');

const NUMBERS = [
  0,
  0,
  1,
  1,
  1,
  2,
  3,
  -1,
  -3,
  0.5,
  65536,
  2 ** 31 - 1,
  2 ** 31,
  2 ** 53,
  -(2 ** 31),
  NaN,
  Infinity,
];
const SIZES = [1, 1, 1, 2, 2, 3, 4, 0];
const DTYPES = ['float32', 'float32', 'float32', 'int32', 'int32', 'bool', 'complex64', 'string'];
const WORDS = {
  activation: ['linear', 'relu', 'prelu', 'leakyrelu'],
  dataFormat: ['NHWC', 'NHWC', 'NCHW'],
  dimRoundingMode: [undefined, 'ceil', 'round'],
  dtype: DTYPES,
  equation: ['ij,jk->ik', 'i->', 'ii->i', 'i,i,i->i', '->'],
  fillMode: ['constant', 'reflect', 'wrap', 'nearest'],
  interpolation: ['bilinear', 'nearest'],
  pad: ['same', 'valid'],
};

function checkError(error, what) {
  assert.ok(error instanceof Error && typeof error.code === 'string', `${what} threw ${error}`);
  assert.notEqual(error.code, 'ERR_TENON_INTERNAL', `${what}: ${error.message}`);
}

function hostileTensor({ pick, below }, rank) {
  const shape = Array.from({ length: below(4) > 0 ? rank : below(6) }, () => pick(SIZES));
  const dtype = pick(DTYPES);
  const values = Array.from({ length: tf.util.sizeFromShape(shape) }, () =>
    below(8) > 0 ? below(2) : pick(NUMBERS),
  );
  if (dtype === 'string') return tf.tensor(values.map(String), shape, dtype);
  return tf.tensor(Float32Array.from(values), shape).cast(dtype);
}

function hostileAttribute(random, name, rank) {
  const { pick, below } = random;
  const list = (item) => Array.from({ length: pick([rank, rank, 2, below(6)]) }, item);
  const number = () => (below(3) > 0 ? below(3) : pick(NUMBERS));
  if (WORDS[name] && below(8) > 0) return pick(WORDS[name]);
  const kinds = [
    number,
    number,
    number,
    () => list(number),
    () => list(number),
    () => list(() => [number(), number()]),
  ];
  return pick([...kinds, () => pick([undefined, null, 'nonsense', true, {}])])();
}

/** Makes each property when it is first asked for, so that no kernel's names need listing here. */
function onDemand(make, made = {}) {
  return new Proxy(made, {
    get(_, name) {
      if (typeof name === 'string' && !(name in made)) made[name] = make(name);
      return made[name];
    },
  });
}

test('every native kernel survives hostile inputs and attributes', () => {
  tf.tenon.configure({ memoryLimit: 2 ** 22 });
  const backend = tf.backend();
  let successes = 0;
  for (const [index, name] of tf.tenon.info().nativeKernels.entries()) {
    const { kernelFunc } = tf.getKernel(name, 'tensorflow');
    const random = seededRandom(index);
    for (let round = 0; round < 300; round++) {
      const rank = random.pick([0, 1, 2, 3, 4, 4, 4, 5]);
      const tensor = () => hostileTensor(random, rank);
      tf.tidy(() => {
        const isList = ['AddN', 'Concat', 'Einsum', 'Pack'].includes(name);
        // The usual names may be there from the start, for kernels that go through their inputs.
        const inputs = isList
          ? Array.from({ length: random.below(4) }, tensor)
          : onDemand(tensor, random.pick([{}, { x: tensor() }, { a: tensor(), b: tensor() }]));
        const attrs = onDemand((attribute) => hostileAttribute(random, attribute, rank));
        try {
          for (const output of [kernelFunc({ backend, inputs, attrs })].flat()) {
            tf.engine().makeTensorFromTensorInfo(output).dataSync();
          }
          successes++;
        } catch (error) {
          checkError(error, `${name}, round ${round}`);
        }
      });
    }
  }
  tf.tenon.flush();
  assert.ok(successes > 10_000, `only ${successes} calls got past the checks`);
  assert.deepEqual([tf.tenon.stats().handles, tf.tenon.stats().liveBytes], [0, 0]);
});

function hostileArrays() {
  const detached = new Float64Array(64);
  structuredClone(detached.buffer, { transfer: [detached.buffer] });
  const resizable = new ArrayBuffer(512, { maxByteLength: 1024 });
  const shrunkAway = new Float64Array(resizable, 256, 16);
  resizable.resize(64);
  return [
    detached,
    shrunkAway,
    new Float64Array(resizable),
    new Float64Array(new SharedArrayBuffer(512)),
    new Uint8Array(new ArrayBuffer(70), 3),
    new Uint8Array(0),
    new BigInt64Array(8),
    new DataView(new ArrayBuffer(8)),
    new ArrayBuffer(8),
    Buffer.from('ffd8ffe000104a464946', 'hex'),
  ];
}

function methodsOf(object) {
  const names = Object.getOwnPropertyNames(Object.getPrototypeOf(object));
  return names.filter((name) => name !== 'constructor').map((name) => [object, name]);
}

test('every native entry point survives hostile arguments', async () => {
  const { pick, below } = seededRandom(1);
  const session = new addon.Session();
  session.configure(2, addon.availableSimd()[0], true, 2 ** 22);
  const handles = ['bool', 'uint8', 'int32', 'float32'].map((dtype) =>
    session.write(NATIVE_DTYPES.indexOf(dtype), 12, new Int32Array(12)),
  );
  const handle = () => (below(4) > 0 ? pick(handles) : below(2 ** 30) * below(2 ** 23));
  const number = () => (below(2) > 0 ? below(5) : pick(NUMBERS));
  const shape = () => pick([[2, 2, 3], [12, 1, 1], [0, 4, 3], [number(), number(), number()], []]);
  const array = () =>
    below(2) > 0 ? pick(hostileArrays()) : Float64Array.from({ length: 64 }, () => pick([handle, number])());
  const request = () =>
    onDemand((name) => {
      if (name === 'entry' || name === 'xmp') return pick(['image', 'gif', '']);
      return /^(auto|fancy|recover|progressive|optimize|chroma|per)/.test(name) ? below(2) > 0 : number();
    });
  const objects = [session.beginRead(handles[3]), session.beginPng(handles[1], [2, 2, 3], 1)];
  const loading = session.beginSavedModel(fixture('signatures'), ['serve'], 'serving_default');
  loading.runNow();
  const model = session.finishLoad(loading);
  const node = () => pick(model.nodes()).name;
  const crossing = () => [handle(), pick([number(), NATIVE_DTYPES.indexOf('string')])].concat(shape());
  const names = () => [node()];
  const hooks = () => (below(2) > 0 ? [...model.select(node()), number()] : []);
  objects.push(session.newFiles());
  const object = () => pick([session, ...objects]);
  const junk = () => pick([undefined, null, 'text', {}, () => {}, Symbol.iterator]);
  const anything = () => pick([handle, number, shape, array, request, object, junk])();
  const usual = {
    beginDecode: [request, array],
    beginJpeg: [handle, shape, request],
    beginPng: [handle, shape, number],
    beginRead: [handle],
    beginRun: [() => model, names, () => [crossing()], names, hooks, number],
    decodeImage: [request, array],
    finishDecode: [object],
    finishRead: [object],
    finishStretch: [object],
    imageFormat: [array],
    read: [handle, array],
    readPart: [handle, number, number, array],
    replace: [object, number, crossing],
    rewire: [node, number, node],
    run: [() => below(addon.opNames().length + 1), () => below(12), array],
    runLater: [() => () => {}],
    stretch: [number],
    takeFile: [array],
    write: [number, number, array],
  };

  // Valid arguments to this one would only take time.
  for (const threads of [0, -1, NaN, 2 ** 31, 'two']) assert.throws(() => addon.measureFmaPeak(threads));
  const functions = Object.keys(addon).filter((name) => /^[a-z]/.test(name) && name !== 'measureFmaPeak');
  for (let round = 0; round < 30_000; round++) {
    const [owner, name] = pick([
      ...functions.map((name) => [addon, name]),
      ...methodsOf(session),
      ...methodsOf(pick(objects)),
      ...methodsOf(model).filter(([, method]) => method !== 'dispose'),
    ]);
    const args = [0, 1, 2, 3].map((at) => ((below(8) > 0 && usual[name]?.[at]) || anything)());
    if (['dispose', 'giveBack', 'keep'].includes(name))
      args[0] = handles.includes(args[0]) ? -args[0] : args[0];
    try {
      const result = await owner[name](...args);
      if (name.startsWith('begin') || name === 'stretch') objects.push(result);
    } catch (error) {
      // While napi-rs converts an argument of the wrong type, V8 may throw first, and its errors have no code.
      if (!(error instanceof TypeError)) checkError(error, `${name}, round ${round}`);
    }
  }
  const out = new Float32Array(12).fill(1);
  session.read(handles[3], out);
  assert.deepEqual(out, new Float32Array(12));
});
