// Each shortcut that the queue takes, against the same ops run one at a time.

const assert = require('node:assert/strict');
const { test } = require('node:test');
const tf = require('../..');
const { assertSameBits, watchFusion } = require('../support/engine_checks');
const { seededRandom } = require('../support/seeded_random');

const { configure, info, stats } = tf.tenon;

/**
 * Runs `program` without deferral and with it, on every SIMD level, and compares the tensors that it returns.
 * It gets a maker of random tensors. Gives what was fused on the best level.
 */
function compare(program) {
  const run = (settings) => {
    configure(settings);
    const { next } = seededRandom(1);
    const random = (shape, scale = 1) => {
      const values = new Float32Array(tf.util.sizeFromShape(shape)).map(() => (2 * next() - 1) * scale);
      return tf.tensor(values, shape);
    };
    const fused = watchFusion();
    const results = [tf.tidy(() => program(random))].flat();
    const values = results.map((result) => result.dataSync());
    const forms = results.map(({ shape, dtype }) => [shape, dtype]);
    tf.dispose(results);
    return { values, forms, counts: fused() };
  };
  const outcomes = info().availableSimd.map((simd) => {
    const expected = run({ simd, defer: false, threads: 1 });
    const actual = run({ defer: true, threads: 3 });
    assert.deepEqual(actual.forms, expected.forms);
    for (const [at, values] of expected.values.entries()) assertSameBits(actual.values[at], values, simd);
    return actual.counts;
  });
  assert.equal(stats().liveBytes, 0);
  return outcomes.at(-1);
}

function conv(random, x, size, columns, stride = 1) {
  const filter = random([size, size, x.shape[3], columns], 0.3);
  return tf.conv2d(x, filter, stride, 'same').add(random([columns]));
}

function depthwise(random, x, size, stride = 1) {
  return tf.depthwiseConv2d(x, random([size, size, x.shape[3], 1], 0.4), stride, 'same');
}

for (const [batch, stride] of [
  [1, 1],
  [1, 2],
  [3, 1],
  [2, 2],
]) {
  test(`a chain of layers is streamed, at batch ${batch} and stride ${stride}`, () => {
    const { streamedLayers } = compare((random) => {
      const first = conv(random, random([batch, 181, 150, 3]), 3, 17, 2).relu6();
      const narrow = conv(random, depthwise(random, first, 3).relu(), 1, 16);
      const wide = conv(random, narrow.add(random(narrow.shape)), 1, 48).sigmoid();
      return tf.maxPool(depthwise(random, wide, 5, stride), 3, 2, 'same').neg();
    });
    assert(streamedLayers >= 3, `only ${streamedLayers}`);
  });
}

test('an image that two layers read is stored', () => {
  const { streamedLayers } = compare((random) => {
    const shared = conv(random, random([1, 90, 80, 8]), 1, 32);
    return [depthwise(random, shared, 3), tf.avgPool(shared, 2, 2, 'valid')];
  });
  assert.equal(streamedLayers, 0);
});

const MARGINS = [0, 1, 2, 0].map((amount) => [amount, amount]);

for (const [pool, value, folds] of [
  ['maxPool', Number.NEGATIVE_INFINITY, 1],
  ['maxPool', 0, 0],
  ['avgPool', Number.NEGATIVE_INFINITY, 0],
  ['avgPool', 0, 0],
]) {
  test(`padding with ${value} ${folds ? 'joins' : 'stays out of'} the window of ${pool}`, () => {
    const padded = (random) => random([2, 30, 31, 19]).pad(MARGINS, value);
    const { foldedPads } = compare((random) => tf[pool](padded(random), 2, 2, 'valid'));
    assert.equal(foldedPads, folds);
  });
}

test('padding joins the window of a convolution with one output pixel', () => {
  const { foldedPads } = compare((random) => {
    const padded = random([1, 3, 3, 512]).relu().pad(MARGINS);
    return tf.conv2d(padded, random([5, 7, 512, 130]), 1, 'valid');
  });
  assert.equal(foldedPads, 1);
});

test('a maximum or minimum after a layer keeps the sign of a zero, and a NaN', () => {
  const specials = [0, -0, Number.NaN, 1, -1, Number.POSITIVE_INFINITY, Number.NEGATIVE_INFINITY];
  const bounds = ['maximum', 'minimum'].flatMap((op) =>
    [0, -0, 0.5, Number.NaN].flatMap((bound) => [(x) => tf[op](x, bound), (x) => tf[op](bound, x)]),
  );
  compare(() => {
    const x = tf.tensor(specials).tile([700]).reshape([1, 70, 70, 1]);
    const layer = () => tf.conv2d(x, tf.ones([1, 1, 1, 2]), 1, 'same').mul([1, -1]);
    const shifts = [(y) => y, (y) => y.add([0, 0]), (y) => y.add([-0, -0])];
    return shifts.flatMap((shift) =>
      bounds.flatMap((first) => [(y) => y, ...bounds].map((second) => second(first(shift(layer()))))),
    );
  });
});

for (const resize of ['resizeBilinear', 'resizeNearestNeighbor']) {
  test(`arithmetic after ${resize} joins it`, () => {
    for (const channels of [1, 3, 8, 13, 16, 37]) {
      const { passes } = compare((random) => {
        const larger = tf.image[resize](random([2, 33, 29, channels]), [70, 61]);
        return larger.add(random(larger.shape)).mul(random([channels]));
      });
      assert.equal(passes, 1);
    }
  });
}

const PRODUCERS = {
  resizeBilinear: (image) => tf.image.resizeBilinear(image, [170, 180]),
  'a resize that shrinks': (image) => tf.image.resizeNearestNeighbor(image.mul(2), [70, 80]),
  cropAndResize: (image) => tf.image.cropAndResize(image, [[0.1, 0.1, 0.9, 0.8]], [0], [80, 70]),
  maxPool: (image) => tf.maxPool(image, 2, 2, 'same'),
  avgPool: (image) => tf.avgPool(image, 3, 1, 'same'),
  conv2d: (image, random) => tf.conv2d(image, random([3, 3, image.shape[3], 20]), 1, 'same'),
  depthwiseConv2d: (image, random) => tf.depthwiseConv2d(image, random([3, 3, image.shape[3], 1]), 1, 'same'),
  matMul: (image, random) => tf.matMul(image, random([1, 1, image.shape[3], 6])),
};

for (const [name, produce] of Object.entries(PRODUCERS)) {
  test(`arithmetic joins ${name} through a reshape`, () => {
    for (const channels of [1, 3, 16]) {
      const { epilogueOps } = compare((random) => {
        const image = random([1, 140, 150, channels]);
        const [, height, width, depth] = produce(image, random).shape;
        const shapes = [[height, width, depth], [-1], [1, width, height, depth], [1, depth, height, width]];
        return shapes.map((shape) => {
          const reshaped = produce(image, random).reshape(shape);
          return reshaped.add(random([reshaped.shape.at(-1)])).div(255);
        });
      });
      assert(epilogueOps >= 4, `${epilogueOps} ops joined`);
    }
  });
}

test('a photo without a batch is resized and scaled', () => {
  const resized = tf.tidy(() => tf.fill([100, 100, 3], 51, 'int32').resizeBilinear([224, 224]).div(255));
  assert.deepEqual(resized.shape, [224, 224, 3]);
  assert(resized.dataSync().every((value) => value === Math.fround(0.2)));
  resized.dispose();
});

const first = (image) => image.transpose([0, 3, 1, 2]);
const last = (image) => image.transpose([0, 2, 3, 1]);
const IMAGE = [2, 21, 23, 12];

const BETWEEN_TRANSPOSITIONS = {
  'a function': (x) => x.tanh(),
  'a clamp': (x) => x.clipByValue(-0.2, 0.4),
  'a number': (x) => tf.sub(2, x),
  'a value for each channel': (x, random) => x.div(random([12, 1, 1])),
  'a value for each channel of each image': (x, random) => random([2, 12, 1, 1]).sub(x),
  'another image': (x, random) => x.sub(first(random(IMAGE))),
  padding: (x) => x.pad([0, 0, 1, 2].map((amount) => [amount, 2 * amount])),
  'a concat': (x, random) => tf.concat([x, first(random([2, 21, 23, 5]))], 1),
};

for (const [name, op] of Object.entries(BETWEEN_TRANSPOSITIONS)) {
  test(`two transpositions cancel across ${name}`, () => {
    assert.equal(compare((random) => last(op(first(random(IMAGE)), random))).passes, 1);
    compare((random) => op(first(random(IMAGE)), random));
  });
}

test('other uses of a transposed image give the same', () => {
  compare((random) => {
    const [x, square] = [first(random(IMAGE)), first(random([2, 16, 16, 16]))];
    const integers = first(random(IMAGE, 100).toInt());
    return [
      x,
      x.add(random([23])),
      x.add(random([21, 1])),
      x.add(random(x.shape)),
      x.add(random([3, 1, 1, 1, 1])),
      x.add(first(random([2, 1, 23, 12]))),
      x.reshape([2, 12, 23, 21]).neg(),
      x.reshape([2, 12, -1]).neg(),
      x.transpose([0, 3, 1, 2]),
      square.add(random([16])),
      last(random([2, 16, 16, 16]).transpose([0, 3, 2, 1]).neg()),
      ...[0, 2, 3].map((axis) => tf.concat([x, x.neg()], axis)),
      last(integers.add(x)),
      last(integers.clipByValue(-5, 5).abs()),
    ];
  });
});

test('an error about a transposed image names the shape that the program gave it', () => {
  configure({ defer: true });
  tf.tidy(() => {
    const [x, other] = [IMAGE, [2, 20, 23, 12]].map((shape) => first(tf.randomUniform(shape)));
    const kernel = (name, inputs, attrs) => () => tf.engine().runKernel(name, inputs, attrs);
    assert.throws(kernel('Add', { a: x, b: other }), { message: /2, ?12, ?21, ?23/ });
    assert.throws(kernel('Concat', [x, other], { axis: 1 }), { message: /2, ?12, ?2[01], ?23/ });
  });
});

test('an image of constant channels is not stored for arithmetic', () => {
  const means = () => {
    const planes = [1.5, -0, 7].map((value) => tf.fill([1, 80, 90, 1], value));
    return tf.concat(planes, 3);
  };
  assert.equal(compare((random) => random([1, 80, 90, 3]).sub(means())).passes, 1);
  const expected = tf.tidy(() => means().dataSync());
  assertSameBits(expected.subarray(-6), [1.5, -0, 7, 1.5, -0, 7], 'the last pixels');
  compare((random) => [means(), means().div(random([1, 80, 90, 3])), means().mul(means())]);
});

test('layers run ahead of a program that holds their intermediates, which it can still read', () => {
  for (const readsAll of [false, true]) {
    compare((random) => {
      const held = [random([1, 40, 40, 16])];
      for (let layer = 0; layer < 24; layer++) {
        held.push(conv(random, held.at(-1), 3, 16));
        held.push(held.at(-1).tanh());
        // The thread that runs ahead gets time to start.
        Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 1);
      }
      return readsAll ? held.reverse() : held.at(-1);
    });
  }
});
