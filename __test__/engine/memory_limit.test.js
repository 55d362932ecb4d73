// The memory limit refuses no job that fits, and lets nothing grow past it.

const assert = require('node:assert/strict');
const fs = require('node:fs');
const os = require('node:os');
const path = require('node:path');
const { test } = require('node:test');
const tf = require('../..');
const { availableMemory } = require('../../dist/container');
const { assertAll, BYTES, engineTest, SIZE, stored } = require('../support/engine_checks');
const { model, node, open, scalar, tensor } = require('../support/onnx_models');
const { resultOf } = require('../support/run_node');
const { tempFolder } = require('../support/temp_folder');

const { configure, stats } = tf.tenon;
const OUT_OF_MEMORY = { code: 'ERR_TENON_OUT_OF_MEMORY' };

/** Each runs in a process of its own, and gives the job. */
const JOBS = {
  'a photo that is converted, scaled and shrunk': async (tf, photo) => () =>
    tf
      .tidy(() => tf.image.resizeBilinear(tf.node.decodeImage(photo).toFloat().div(255), [64, 64]).mean())
      .array(),

  'the same with each step disposed by hand': async (tf, photo) => () => {
    const steps = [(x) => x.toFloat(), (x) => x.div(255), (x) => x.resizeBilinear([64, 64]), (x) => x.mean()];
    const take = (x, step) => {
      const next = step(x);
      x.dispose();
      return next;
    };
    return steps.reduce(take, tf.node.decodeImage(photo)).array();
  },

  'a long chain in one scope': async (tf) => () =>
    tf
      .tidy(() =>
        Array.from({ length: 60 })
          .reduce((x) => x.add(1).sqrt(), tf.fill([1 << 20], 1))
          .max(),
      )
      .array(),

  nsfwjs: async (tf, photo, models) => {
    const nsfw = await models.loadNsfw();
    return () => nsfw.classify(tf.node.decodeImage(photo));
  },

  'face-api': async (tf, photo, models) => {
    const faceapi = await models.loadFaceApi(['ssdMobilenetv1']);
    return async () => (await faceapi.detectAllFaces(tf.node.decodeImage(photo))).map(({ score }) => score);
  },
};

function assertFits(prepare, timesItsPeak) {
  const program = `async (tf) => {
    console.info = () => {};
    const models = require('./build/examples/models');
    const job = await (${prepare})(tf, require('node:fs').readFileSync(models.SAMPLE_PHOTOS[0]), models);
    return { answer: await job(), peakBytes: tf.tenon.stats().peakBytes };
  }`;
  const under = (limit) =>
    resultOf(program, { env: { TENON_DEFER: '1', TENON_MEMORY_LIMIT: String(limit) } });
  const { answer, peakBytes } = under('');
  assert.deepEqual(under(Math.ceil(timesItsPeak * peakBytes)).answer, answer);
}

for (const [name, prepare] of Object.entries(JOBS)) {
  test(`a limit just above its own peak does not refuse ${name}`, () => assertFits(prepare, 1.1));
}

test('a limit at twice its peak does not refuse a job that ends up working in place', () => {
  const inPlace = (tf) => () =>
    tf
      .tidy(() =>
        tf
          .ones([1 << 20])
          .add(1)
          .sqrt()
          .max(),
      )
      .array();
  assertFits(inPlace, 2);
});

engineTest('a missing dispose of float images fails at the call, and loses none of the others', () => {
  configure({ memoryLimit: 5.5 * BYTES });
  const [image, kept] = [stored(1, [64, SIZE / 128, 2]), []];
  const leak = () => {
    while (kept.length < 20) kept.push(image.add(1));
  };
  assert.throws(leak, OUT_OF_MEMORY);
  assert.equal(kept.length, 4);
  for (const tensor of kept) assertAll(tensor.dataSync(), 2);
});

engineTest('ops that only keep disposed tensors alive run before anything is refused', () => {
  // Run at its call, each job needs three tensors at once. Left in the queue, the inputs would fill the limit.
  configure({ memoryLimit: 4.5 * BYTES });
  const job = () =>
    stored(1, [SIZE / 2, 2])
      .softmax()
      .transpose()
      .max();
  const results = Array.from({ length: 20 }, () => tf.tidy(job));
  assertAll(tf.stack(results).dataSync(), 0.5);
});

test("so do the program's ops, before a model's run is refused", async (t) => {
  const session = await open(
    t,
    model([node('Expand', ['x', 'shape'], 'wide'), node('ReduceMax', ['wide'])], {
      inputs: { x: { type: 'float32' }, shape: { type: 'int64' } },
    }),
  );
  const settings = configure();
  t.after(() => configure(settings));
  configure({ defer: true, memoryLimit: stats().liveBytes + 1.5 * BYTES });
  const unread = tf.tidy(() => stored(1).max());
  const running = session.run({ x: scalar('float32', 3), shape: tensor('int64', [SIZE]) });
  // The event loop would start the queue by itself.
  const cell = new Int32Array(new SharedArrayBuffer(4));
  await null;
  for (let tries = 0; stats().queuedOps > 0 && tries < 3000; tries++) Atomics.wait(cell, 0, 0, 10);
  assert.equal(stats().queuedOps, 0);
  assert.deepEqual([(await running).y.data[0], unread.arraySync()], [3, 1]);
  unread.dispose();
});

engineTest('lowering the limit gives pooled buffers back', () => {
  stored(1, [1 << 20]).dispose();
  assert(stats().pooledBytes > 1 << 20);
  configure({ memoryLimit: 1 << 20 });
  assert(stats().pooledBytes <= 1 << 20);
});

engineTest('the files of waiting decodes count', async () => {
  const png = await tf.node.encodePng(tf.zeros([2, 2, 3], 'int32'));
  const padded = Buffer.concat([png, Buffer.alloc(1 << 20)]);
  configure({ memoryLimit: 5.5 * 2 ** 20 });
  const outcomes = await Promise.allSettled(
    Array.from({ length: 20 }, () => tf.node.decodeImageAsync(padded)),
  );
  const refusals = outcomes.flatMap(({ reason }) => reason?.code ?? []);
  // Five fit, besides the two that may have started.
  assert(refusals.length >= 13 && refusals.length <= 15, `${refusals.length} were refused`);
  assertAll(refusals, OUT_OF_MEMORY.code);
  assert.deepEqual((await tf.node.decodeImageAsync(padded)).shape, [2, 2, 3]);
});

/** A loop of `turns` turns whose body makes `after` from `before`, and may give more outputs to be stacked. */
function loop(start, nodes, { stacked = {}, result }) {
  const body = {
    inputs: { turn: scalar('int64', 0), more: scalar('bool', 1), before: { type: 'float32' } },
    outputs: { again: { type: 'bool' }, after: { type: 'float32' }, ...stacked },
    nodes: [node('Identity', ['more'], 'again'), ...nodes],
  };
  const outputs = ['last', ...Object.keys(stacked).map((name) => `all_${name}`)];
  return model([start, node('Loop', ['turns', '', 'start'], outputs, { body }), result], {
    inputs: { turns: scalar('int64', 0) },
    outputs: { y: { type: 'int64' } },
  });
}

const ZERO = scalar('float32', 0);
const newSequence = (element) =>
  loop(
    node('SequenceEmpty', [], 'start'),
    [element, node('SequenceInsert', ['before', 'element'], 'after')],
    {
      result: node('SequenceLength', ['last']),
    },
  );

const GROWING = {
  "a loop's stacked output": loop(
    node('Identity', [ZERO], 'start'),
    [node('Identity', ['before'], 'after'), node('Add', ['turn', 'turn'], 'twice')],
    {
      stacked: { twice: { type: 'int64' } },
      result: node('Size', ['all_twice']),
    },
  ),
  'a sequence of new scalars': newSequence(node('Cast', ['turn'], 'element', { to: 1 })),
  'a sequence of one scalar, repeated': newSequence(node('Identity', [ZERO], 'element')),
};

for (const [name, bytes] of Object.entries(GROWING)) {
  test(`${name} is refused at the limit, and takes no more memory than that`, () => {
    const limit = 8 << 20;
    const program = async ({ InferenceSession, Tensor, tenon }, bytes, memoryLimit) => {
      const session = await InferenceSession.create(Uint8Array.from(bytes));
      const run = async (turns) =>
        Number((await session.run({ turns: new Tensor('int64', [turns], []) })).y.data[0]);
      tenon.configure({ memoryLimit });
      await run(1);
      const before = process.resourceUsage().maxRSS;
      const { message } = await run(2 ** 40).catch((error) => error);
      return {
        message,
        growth: 1024 * (process.resourceUsage().maxRSS - before),
        afterwards: await run(1000),
      };
    };
    const { message, growth, afterwards } = resultOf(program, {
      module: 'tfjs-tenon/onnx',
      args: [[...bytes], limit],
    });
    assert.match(message, /memory limit of 8388608/);
    assert(growth < 3 * limit, `memory grew by ${growth} bytes`);
    assert.equal(afterwards, 1000);
  });
}

test("a version 1 cgroup's soft limit is no cap, and its hard limit is", (t) => {
  const [soft, hard] = [100e6, 500e6];
  const memoryWith = (folder, hardLimit, reported) => {
    const root = tempFolder(t);
    const files = {
      'proc/self/cgroup': '5:cpu,cpuacct:/other\n4:memory:/docker/abc\n0::/\n',
      [`${folder}/memory.soft_limit_in_bytes`]: `${soft}\n`,
      [`${folder}/memory.stat`]: `cache 1\nhierarchical_memory_limit ${hardLimit}\n`,
    };
    for (const [file, text] of Object.entries(files)) {
      fs.mkdirSync(path.dirname(path.join(root, file)), { recursive: true });
      fs.writeFileSync(path.join(root, file), text);
    }
    t.mock.method(process, 'constrainedMemory', () => reported);
    return availableMemory(root);
  };
  for (const folder of ['sys/fs/cgroup/memory/docker/abc', 'sys/fs/cgroup/memory']) {
    assert.equal(memoryWith(folder, hard, soft), hard);
    assert.equal(memoryWith(folder, '9223372036854771712', soft), os.totalmem());
    assert.equal(memoryWith(folder, soft / 2, soft / 2), soft / 2);
  }
});

engineTest('near the limit, a filter is not kept transformed, and the bits are the same', () => {
  const random = (shape, seed) => tf.randomUniform(shape, -1, 1, 'float32', seed);
  const [image, filter] = [random([1, 2, 64, 256], 1), random([3, 3, 256, 256], 2)];
  const convolve = () => tf.tidy(() => tf.conv2d(image, filter, 1, 'same').dataSync());
  const { memoryLimit } = configure();
  // The filter and its packed form take 4.5 MiB, and a transformed one would take 4 more.
  configure({ memoryLimit: 6 << 20 });
  const nearLimit = convolve();
  const without = stats().liveBytes;
  configure({ memoryLimit });
  assert.deepEqual(convolve(), nearLimit);
  assert.equal(stats().liveBytes - without, 4 << 20);
});
