const assert = require('node:assert/strict');
const fs = require('node:fs');
const path = require('node:path');
const { test } = require('node:test');
const tf = require('@tensorflow/tfjs-node');
const { crc32c, readSummaries } = require('../support/read_events');
const { runProgram } = require('../support/run_node');
const { tempFolder } = require('../support/temp_folder');

test("the test reader's checksum is CRC-32C", () => {
  assert.equal(crc32c(Buffer.from('123456789')), 0xe3069283);
});

test('a writer starts its file at once, and there is one for each folder', (t) => {
  const folder = path.join(tempFolder(t), 'a', 'b');
  const writer = tf.node.summaryFileWriter(folder);
  assert.equal(tf.node.summaryFileWriter(`${folder}/../b`), writer);
  assert.match(
    fs.readdirSync(folder)[0],
    new RegExp(`^events\\.out\\.tfevents\\.\\d+\\..+\\.${process.pid}\\.\\d+\\.v2$`),
  );
  assert.deepEqual(readSummaries(folder), []);
});

test('scalars wait for flush, also in a writer made inside tidy', (t) => {
  const folder = tempFolder(t);
  tf.tidy(() => void tf.node.summaryFileWriter(folder));
  const writer = tf.node.summaryFileWriter(folder);
  writer.scalar('précision', 0.5, 300);
  writer.scalar('loss', tf.scalar(3, 'int32'), -1);
  assert.deepEqual(readSummaries(folder), []);
  writer.flush();
  assert.deepEqual(readSummaries(folder), [
    { tag: 'précision', step: 300, value: 0.5 },
    { tag: 'loss', step: -1, value: 3 },
  ]);
});

test('a full queue and flushMillis each flush', (t) => {
  t.mock.timers.enable({ apis: ['setTimeout'] });
  const folder = tempFolder(t);
  const writer = tf.node.summaryFileWriter(folder, 2, 1000);
  for (const step of [1, 2, 3, 4]) writer.scalar('loss', 1, step);
  assert.equal(readSummaries(folder).length, 3);
  t.mock.timers.tick(1000);
  assert.equal(readSummaries(folder).length, 4);
});

test('summaries are written at exit, which a writer does not delay', (t) => {
  const folder = tempFolder(t);
  const { status } = runProgram(
    (tf, logdir) => tf.node.summaryFileWriter(logdir, 10, 1e12).scalar('x', 1, 2),
    folder,
  );
  assert.equal(status, 0);
  assert.deepEqual(readSummaries(folder), [{ tag: 'x', step: 2, value: 1 }]);
});

test('a failed flush keeps its summaries, and a removed folder is made again', (t) => {
  const folder = path.join(tempFolder(t), 'logs');
  const writer = tf.node.summaryFileWriter(folder);
  writer.scalar('x', 1, 2);
  fs.rmSync(folder, { recursive: true });
  fs.writeFileSync(folder, '');
  assert.throws(() => writer.flush(), { code: 'ERR_TENON_IO' });
  fs.rmSync(folder);
  writer.flush();
  assert.deepEqual(readSummaries(folder), [{ tag: 'x', step: 2, value: 1 }]);
});

test('histograms hold left, right and count, whatever the data', (t) => {
  const folder = tempFolder(t);
  const writer = tf.node.summaryFileWriter(folder);
  writer.histogram('spread', tf.tensor([1, 2, 3, 4]), 7, 2, 'four values');
  writer.histogram('constant', tf.fill([2, 2], 5), 7, 2);
  writer.histogram('diverged', tf.tensor([0, NaN, 2, Infinity]), 7, 2);
  writer.histogram('empty', tf.zeros([0]), 7, 2);
  writer.histogram('default', tf.range(0, 100), 7);
  writer.flush();
  const [spread, constant, diverged, empty, byDefault] = readSummaries(folder);
  assert.deepEqual(spread, {
    tag: 'spread',
    step: 7,
    plugin: 'histograms',
    description: 'four values',
    shape: [2, 3],
    values: [1, 2.5, 2, 2.5, 4, 2],
  });
  assert.deepEqual(constant.values, [5, 5, 0, 5, 5, 4]);
  assert.deepEqual(diverged.values, [0, 1, 1, 1, 2, 1]);
  assert.deepEqual(empty.values, [0, 0, 0, 0, 0, 0]);
  assert.deepEqual(byDefault.shape, [30, 3]);
});

test('bad arguments throw, and write nothing', (t) => {
  const folder = tempFolder(t);
  const writer = tf.node.summaryFileWriter(folder);
  for (const call of [
    () => tf.node.summaryFileWriter(''),
    () => writer.scalar('x', 1, 1.5),
    () => writer.scalar('x', 1, 2 ** 31),
    () => writer.scalar('x', tf.tensor([1, 2]), 1),
    () => writer.scalar('x', '1', 1),
    () => writer.histogram('x', [1, 2], 1),
    () => writer.histogram('x', tf.tensor([1]), 1, 0),
  ]) {
    assert.throws(call, { code: 'ERR_TENON_INVALID_ARGUMENT' });
  }
  assert.throws(() => writer.scalar('x', 1, 1, 'a description'), { code: 'ERR_TENON_UNSUPPORTED' });
  writer.flush();
  assert.deepEqual(readSummaries(folder), []);
});
