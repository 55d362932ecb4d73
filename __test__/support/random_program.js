// Random TF.js programs, shaped like the code that the queue fuses. A seed decides everything.

const tf = require('../..');
const { seededRandom } = require('./seeded_random');

const STEPS = 60;
const MAX_SIZE = 60_000;
const UNARY = [
  'relu',
  'relu6',
  'neg',
  'abs',
  'sigmoid',
  'tanh',
  'square',
  'floor',
  'elu',
  'leakyRelu',
  'clone',
];
const BINARY = ['add', 'sub', 'mul', 'div', 'maximum', 'minimum', 'squaredDifference'];
const SPECIAL = [Number.NaN, Number.POSITIVE_INFINITY, Number.NEGATIVE_INFINITY, -0, 0];

class Program {
  /** The images that the program holds, newest last. All have rank 4. */
  images = [];
  /** Weights and operands, which are disposed at random too. */
  constants = [];
  reads = [];

  constructor(seed) {
    this.random = seededRandom(seed).next;
  }

  int = (least, most) => least + Math.floor(this.random() * (most - least + 1));
  pick = (items) => items[this.int(0, items.length - 1)];
  chance = (probability) => this.random() < probability;

  floats(shape, scale = 1) {
    const values = new Float32Array(tf.util.sizeFromShape(shape)).map(() => (2 * this.random() - 1) * scale);
    if (this.chance(0.03)) values[this.int(0, values.length - 1)] = this.pick(SPECIAL);
    return tf.tensor(values, shape);
  }

  /** A constant of this shape: often one that was used before, and so may have been packed. */
  constant(shape, scale) {
    const known = this.constants.find((tensor) => `${tensor.shape}` === `${shape}`);
    if (known && this.chance(0.5)) return known;
    this.constants.push(tf.keep(this.floats(shape, scale)));
    return this.constants.at(-1);
  }

  async newImage() {
    const shape = [this.int(20, 50), this.int(20, 50)];
    if (this.chance(0.5)) return this.floats([this.int(1, 2), ...shape, this.pick([1, 3, 8, 17])]);
    shape.push(this.pick([1, 3, 3, 4]));
    const pixels = tf.tensor(
      new Int32Array(tf.util.sizeFromShape(shape)).map(() => this.int(0, 255)),
      shape,
    );
    const png = await tf.node.encodePng(pixels);
    pixels.dispose();
    return tf.tidy(() => tf.node.decodePng(png).expandDims());
  }

  drop(tensors, index = this.int(0, tensors.length - 1)) {
    tensors.splice(index, 1)[0]?.dispose();
  }

  /** Applies an op, and most often disposes of its input as a model would. */
  apply(op, index = this.chance(0.8) ? this.images.length - 1 : this.int(0, this.images.length - 1)) {
    const x = this.images[index];
    const result = tf.tidy(() => op(this, x.size > MAX_SIZE ? OPS.resize(this, x) : x).clone());
    this.images.push(result);
    if (this.chance(0.75)) this.drop(this.images, index);
  }

  async step() {
    const roll = this.random();
    if (this.images.length === 0 || roll < 0.06) this.images.push(await this.newImage());
    else if (roll < 0.1) this.drop(this.images);
    else if (roll < 0.16) this.drop(this.constants);
    else if (roll < 0.19) this.reads.push(this.pick(this.images).dataSync());
    else if (roll < 0.23) this.reads.push(this.pick(this.images).data());
    else if (roll < 0.25) await this.pick(this.reads);
    else if (roll < 0.26) await new Promise(setImmediate);
    else if (roll < 0.28) this.layers();
    else this.apply(this.pick(Object.values(OPS)));
  }

  /** Enough layers in a row for the run-ahead thread to start. */
  layers() {
    for (let layer = 0; layer < 8; layer++) {
      for (const op of [this.pick([OPS.conv, OPS.depthwise]), OPS.binary, OPS.unary]) {
        this.apply(op, this.images.length - 1);
      }
    }
  }
}

const spatial = (p, depth = [0, 0]) => [
  [0, 0],
  [p.int(0, 2), p.int(0, 2)],
  [p.int(0, 2), p.int(0, 2)],
  depth,
];

/** The input, size, stride, padding, layout and dilation of a window that fits. */
function windowed(p, image) {
  const x = p.chance(0.3) ? image.toFloat().pad(spatial(p)) : image.toFloat();
  const stride = p.chance(0.2) ? 2 : 1;
  const dilation = stride === 1 && p.chance(0.1) ? 2 : 1;
  const pad = Math.min(x.shape[1], x.shape[2]) > 16 ? p.pick(['same', 'valid', 1]) : 'same';
  return [x, p.pick([1, 3, 3, 5]), stride, pad, 'NHWC', dilation];
}

const OPS = {
  /** A block of a MobileNet, whose wide tensor is often large enough to be streamed. */
  invertedResidual(p, image) {
    const wide = tf.conv2d(image.toFloat(), p.constant([1, 1, image.shape[3], 64], 0.3), 1, 'same').relu6();
    const filtered = tf.depthwiseConv2d(wide, p.constant([3, 3, 64, 1], 0.3), p.int(1, 2), 'same');
    return tf.conv2d(filtered, p.constant([1, 1, 64, 8], 0.1), 1, 'same');
  },
  /** As in a model that was converted from PyTorch. */
  channelsFirst(p, image) {
    const op = p.pick([OPS.unary, OPS.binary, OPS.diamond, OPS.clip, OPS.pad]);
    return op(p, image.transpose([0, 3, 1, 2])).transpose([0, 2, 3, 1]);
  },
  unary: (p, x) => tf[p.pick(UNARY)](x.toFloat()),
  clip: (p, x) => x.clipByValue(-p.int(0, 3), p.int(1, 200)),
  cast: (p, x) => x.cast(p.pick(['float32', 'float32', 'int32'])),
  binary(p, x) {
    const shapes = [[], [x.shape[3]], [x.shape[3]], x.shape.map((size) => (p.chance(0.5) ? size : 1))];
    const operands = [x, p.constant(p.pick(shapes))];
    return tf[p.pick(BINARY)](...(p.chance(0.3) ? operands.reverse() : operands));
  },
  join(p, x) {
    const other = p.pick(p.images.filter(({ shape }) => `${shape}` === `${x.shape}`)) ?? x;
    return tf[p.pick(BINARY)](x.toFloat(), other);
  },
  diamond: (p, x) => tf[p.pick(BINARY)](OPS.unary(p, x), OPS.binary(p, x)),
  batchNorm: (p, x) =>
    tf.batchNorm(
      x.toFloat(),
      ...[0, 1, 2, 3].map((at) => {
        const statistic = p.constant([x.shape[3]]);
        return at === 1 ? statistic.abs() : statistic;
      }),
    ),
  conv(p, image) {
    const [x, size, ...rest] = windowed(p, image);
    return tf.conv2d(x, p.constant([size, size, x.shape[3], p.pick([3, 8, 17, 32, 64])], 0.2), ...rest);
  },
  depthwise(p, image) {
    const [x, size, ...rest] = windowed(p, image);
    const multiplier = x.shape[3] < 20 && p.chance(0.2) ? 2 : 1;
    return tf.depthwiseConv2d(x, p.constant([size, size, x.shape[3], multiplier], 0.4), ...rest);
  },
  pool(p, image) {
    const [x, size, stride, pad] = windowed(p, image);
    return tf[p.pick(['maxPool', 'avgPool'])](x, size, stride, pad === 1 ? 'same' : pad);
  },
  matMul(p, x) {
    const [shape, transposed] = [[x.shape[3], p.pick([1, 8, 17, 32])], p.chance(0.3)];
    const weights = p.constant(transposed ? shape.reverse() : shape, 0.4);
    const product = tf.matMul(x.toFloat().reshape([-1, x.shape[3]]), weights, false, transposed);
    return product.reshape([...x.shape.slice(0, 3), -1]);
  },
  pad: (p, x) => x.pad(spatial(p, [0, Number(p.chance(0.1))]), p.pick([0, 0, 1.5, -3, 300])),
  concatFill(p, x) {
    const axis = p.pick([1, 1, 2, 2, 3]);
    const fill = () => tf.fill(x.shape.with(axis, p.int(1, 4)), p.pick([0, 0, 7, -0]), x.dtype);
    return tf.concat([...(p.chance(0.5) ? [fill()] : []), x, fill()], axis);
  },
  resize(p, x) {
    const [resize, mode] = [p.pick(['resizeBilinear', 'resizeNearestNeighbor']), p.int(0, 2)];
    return tf.image[resize](x, [p.int(8, 36), p.int(8, 36)], mode === 1, mode === 2);
  },
  crop(p, x) {
    const box = [-0.1, -0.1, 0.8, 0.8].map((edge) => edge + 0.3 * p.random());
    const [size, method] = [[p.int(8, 36), p.int(8, 36)], p.pick(['bilinear', 'nearest'])];
    return tf.image.cropAndResize(x.toFloat(), [box], [x.shape[0] - 1], size, method, p.int(0, 1));
  },
  reshape(p, x) {
    const [batch, height, width, depth] = x.shape;
    return x.reshape(
      p.pick([
        [batch, width, height, depth],
        [1, batch * height, width, depth],
        [batch, height, depth, width],
      ]),
    );
  },
};

/** Runs a program. Gives all that it read, and the bytes that were live at its end. */
async function runRandomProgram(seed) {
  const program = new Program(seed);
  for (let step = 0; step < STEPS; step++) await program.step();
  const reads = await Promise.all(program.reads);
  tf.tenon.flush();
  const { liveBytes } = tf.tenon.stats();
  reads.push(...program.images.map((image) => image.dataSync()));
  tf.dispose([program.images, program.constants]);
  return { reads, liveBytes };
}

module.exports = { runRandomProgram };
