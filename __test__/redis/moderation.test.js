// `npm run test:redis`. It starts a redis-server of its own, which must be on the PATH.

const assert = require('node:assert/strict');
const { spawn } = require('node:child_process');
const { once } = require('node:events');
const fs = require('node:fs');
const path = require('node:path');
const { test } = require('node:test');
const { setTimeout: sleep } = require('node:timers/promises');
const { SAMPLE_PHOTOS } = require('../../build/examples/files');
const { loadNsfw } = require('../../build/examples/models');
const { connect, openQueue, photoKey } = require('../../build/examples/moderation/queue');
const { classifyContent, withPhoto } = require('../../build/examples/photo');
const { freePort } = require('../support/free_port');
const { ROOT, runNode } = require('../support/run_node');
const { tempFolder } = require('../support/temp_folder');

const MAIN = 'build/examples/moderation/main.js';
const PHOTO_COUNT = 36;

/** Resolves to the process once it has printed `banner`. */
function start(t, command, args, banner) {
  const child = spawn(command, args, { cwd: ROOT, stdio: ['ignore', 'pipe', 'pipe'] });
  child.stderr.pipe(process.stderr);
  t.after(() => child.kill('SIGKILL'));
  let output = '';
  return new Promise((resolve, reject) => {
    child.on('error', reject).on('exit', () => reject(new Error(`${command} ended:\n${output}`)));
    child.stdout.on('data', (chunk) => {
      output += chunk;
      if (output.includes(banner)) resolve(child);
    });
  });
}

function startRedis(t, port, folder) {
  const args = ['--bind', '127.0.0.1', '--port', port, '--save', '', '--dir', folder];
  return start(t, 'redis-server', args, 'Ready to accept connections');
}

async function until(t, condition) {
  while (!(await condition())) await sleep(5, undefined, { signal: t.signal });
}

/** Resolves to the scores that each file should get, by its path. */
async function writeBatch(folder) {
  const model = await loadNsfw();
  const expected = new Map();
  for (const [index, sample] of SAMPLE_PHOTOS.entries()) {
    const content = await withPhoto(fs.readFileSync(sample), (image) => classifyContent(model, image));
    for (let number = index; number < PHOTO_COUNT; number += SAMPLE_PHOTOS.length) {
      const file = path.join(folder, `${number}.jpg`);
      fs.copyFileSync(sample, file);
      expected.set(file, content);
    }
  }
  return expected;
}

test('two workers share a batch, and one is killed half-way', { timeout: 600_000 }, async (t) => {
  const folder = tempFolder(t);
  const port = await freePort();
  await startRedis(t, port, folder);
  const url = `redis://127.0.0.1:${port}`;
  const redis = await connect(url);
  t.after(() => redis.disconnect());
  const queue = openQueue(redis).on('error', () => {});
  const moderate = (...args) => runNode([MAIN, '--redis', url, ...args]);

  const expected = await writeBatch(folder);
  const corrupt = path.join(folder, '7-corrupt.jpg');
  fs.writeFileSync(corrupt, fs.readFileSync(SAMPLE_PHOTOS[0]).subarray(0, 20_000));
  const total = PHOTO_COUNT + 1;

  const workerArgs = [MAIN, 'work', '--redis', url, '--lock-seconds', 3, '--name'];
  const [victim, survivor] = await Promise.all(
    ['victim', 'survivor'].map((name) => start(t, process.execPath, [...workerArgs, name], 'is ready')),
  );
  // Paused, so that the workers do not get through the batch while this process waits for `submit`.
  await queue.pause();
  assert.equal(moderate('submit', folder).stdout, `${total} queued, 0 already known, 0 unreadable\n`);
  await queue.resume();

  await until(t, async () => (await queue.getCompletedCount()) >= PHOTO_COUNT / 2);
  // It is frozen while we look, so that it is sure to die with photos in its hands.
  let orphans;
  await until(t, async () => {
    victim.kill('SIGSTOP');
    await sleep(100);
    orphans = (await queue.getActive()).filter(({ processedBy }) => processedBy === 'victim');
    victim.kill(orphans.length > 0 ? 'SIGKILL' : 'SIGCONT');
    return orphans.length > 0;
  });
  await until(t, async () => (await queue.getJobCountByTypes('completed', 'failed')) === total);

  const results = moderate('results').stdout.trim().split('\n').map(JSON.parse);
  const resultOf = (file) => results.find((result) => result.file === file);

  await t.test('every photo has one stored result, which is its own', async () => {
    assert.deepEqual(results.map(({ file }) => file).sort(), [...expected.keys(), corrupt].sort());
    for (const [file, content] of expected) {
      const { nsfw, classes } = resultOf(file);
      assert.deepEqual({ nsfw, classes }, content);
    }
    const events = await redis.xrange(queue.keys.events, '-', '+');
    const endings = events.filter(([, [, event]]) => event === 'completed' || event === 'failed');
    assert.equal(endings.length, total);
  });

  await t.test("both did a share, and the survivor took over the victim's", () => {
    assert.deepEqual(new Set(results.map(({ worker }) => worker)), new Set(['victim', 'survivor']));
    for (const { data } of orphans) assert.equal(resultOf(data.file).worker, 'survivor');
  });

  await t.test('the corrupt photo failed alone, at its first attempt, with its reason', async () => {
    const failed = await queue.getFailed();
    assert.deepEqual(
      failed.map(({ data, attemptsMade }) => [data.file, attemptsMade]),
      [[corrupt, 1]],
    );
    assert.match(resultOf(corrupt).error, /^ERR_TENON_IMAGE_CORRUPT: .*JPEG/);
  });

  await t.test('submitting again queues nothing, and names a file that is missing', () => {
    const { status, stdout, stderr } = moderate('submit', folder, path.join(folder, 'missing.jpg'));
    assert.deepEqual([status, stdout], [1, `0 queued, ${total} already known, 1 unreadable\n`]);
    assert.match(stderr, /missing\.jpg: ENOENT/);
  });

  await t.test('on SIGTERM a worker ends cleanly, and has left no bytes behind', async () => {
    survivor.kill('SIGTERM');
    assert.deepEqual(await once(survivor, 'exit'), [0, null]);
    const finished = (await queue.getJobs()).filter(({ processedBy }) => processedBy === 'survivor');
    assert.equal(await redis.exists(finished.map(({ id }) => photoKey(id))), 0);
  });
});

test('without a Redis, the command says so and ends', async () => {
  const port = await freePort();
  const { status, stderr } = runNode([MAIN, 'results', '--redis', `redis://127.0.0.1:${port}`]);
  assert.equal(status, 2);
  assert.match(stderr, new RegExp(`^Could not reach Redis at 127.0.0.1:${port}.*\\(ECONNREFUSED\\)`));
});

test('a worker obeys a signal after Redis has gone', { timeout: 600_000 }, async (t) => {
  const port = await freePort();
  const server = await startRedis(t, port, tempFolder(t));
  const worker = await start(
    t,
    process.execPath,
    [MAIN, 'work', '--redis', `redis://127.0.0.1:${port}`],
    'is ready',
  );
  server.kill('SIGKILL');
  // An idle worker that has not noticed yet would close in the usual way.
  let complaints = '';
  worker.stderr.on('data', (chunk) => {
    complaints += chunk;
  });
  await until(t, () => complaints.includes('ECONNREFUSED'));
  worker.kill('SIGTERM');
  assert.deepEqual(await once(worker, 'exit'), [1, null]);
});
