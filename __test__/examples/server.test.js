const assert = require('node:assert/strict');
const { spawn } = require('node:child_process');
const { once } = require('node:events');
const fs = require('node:fs');
const http = require('node:http');
const { Readable } = require('node:stream');
const { after, before, test } = require('node:test');
const sharp = require('sharp');
const { SAMPLE_PHOTOS } = require('../../build/examples/files');
const { ROOT } = require('../support/run_node');

const PHOTO = fs.readFileSync(SAMPLE_PHOTOS[0]);
const ROUTES = ['/classify', '/faces'];
const MAX_BYTES = 1_000_000;
const MAX_PENDING = 3;

let server;
let url;

before(async () => {
  const limits = ['--max-bytes', MAX_BYTES, '--max-pending', MAX_PENDING, '--max-pixels', 4_000_000];
  const args = ['build/examples/server/main.js', '--port', 0, ...limits];
  server = spawn(process.execPath, args, { cwd: ROOT, stdio: ['ignore', 'pipe', 'inherit'] });
  const [banner] = await Promise.race([once(server.stdout, 'data'), once(server, 'exit')]);
  assert.match(`${banner}`, /^Listening on http:\/\/127\.0\.0\.1:\d+\n/);
  [url] = /http\S+/.exec(banner);
});

after(() => server.kill('SIGKILL'));

async function post(route, body) {
  const response = await fetch(url + route, { method: 'POST', body, duplex: 'half' });
  return { status: response.status, ...(await response.json()) };
}

const health = async () => (await fetch(`${url}/health`)).json();

async function untilPending(route, count) {
  while ((await health()).pending[route] !== count);
}

/** An upload of the photo that stops after its first byte, until `finish` or `abort`. */
function stalledUpload(route) {
  const request = http.request(url + route, { method: 'POST', agent: false });
  request.write(PHOTO.subarray(0, 1));
  return {
    abort: () => request.on('error', () => {}).destroy(),
    async finish() {
      const [response] = await once(request.end(PHOTO.subarray(1)), 'response');
      return response.resume().statusCode;
    },
  };
}

test('overlapping requests get the answers that lone ones do, and leak nothing', async () => {
  const [content, detection] = [await post('/classify', PHOTO), await post('/faces', PHOTO)];
  assert.deepEqual([content.status, content.classes.length], [200, 5]);
  assert.ok(content.nsfw >= 0 && content.nsfw < 0.5);
  assert.deepEqual([detection.status, detection.faces.length], [200, 3]);

  const { handles } = (await health()).memory;
  const burst = (route) => Promise.all(Array.from({ length: MAX_PENDING }, () => post(route, PHOTO)));
  const expected = [content, detection].map((answer) => Array(MAX_PENDING).fill(answer));
  assert.deepEqual(await Promise.all(ROUTES.map(burst)), expected);
  assert.equal((await health()).memory.handles, handles);
});

test('a bad upload gets a 4xx with a code', async () => {
  const huge = await sharp(PHOTO).resize(3000).jpeg({ quality: 20 }).toBuffer();
  const form = new FormData();
  form.set('photo', new Blob([PHOTO]));
  for (const route of ROUTES) {
    for (const [body, ...expected] of [
      ['', 415, 'ERR_TENON_IMAGE_FORMAT'],
      ['not a photo', 415, 'ERR_TENON_IMAGE_FORMAT'],
      [form, 415, 'MULTIPART'],
      [PHOTO.subarray(0, 20_000), 422, 'ERR_TENON_IMAGE_CORRUPT'],
      [huge, 413, 'ERR_TENON_IMAGE_TOO_LARGE'],
      [Buffer.alloc(MAX_BYTES + 1), 413, 'UPLOAD_TOO_LARGE'],
      [Readable.from([Buffer.alloc(MAX_BYTES), Buffer.alloc(1)]), 413, 'UPLOAD_TOO_LARGE'],
    ]) {
      const { status, code } = await post(route, body);
      assert.deepEqual([status, code], expected);
    }
  }
  assert.equal((await post('/elsewhere', '')).status, 404);
});

test('a full queue turns requests away, spares the other route, and recovers', async () => {
  const [first, ...others] = Array.from({ length: MAX_PENDING }, () => stalledUpload('/faces'));
  await untilPending('faces', MAX_PENDING);
  assert.equal((await post('/faces', PHOTO)).status, 503);
  assert.equal((await post('/classify', PHOTO)).status, 200);

  for (const upload of others) upload.abort();
  assert.equal(await first.finish(), 200);
  await untilPending('faces', 0);
  assert.equal((await post('/faces', PHOTO)).status, 200);
});

test('on SIGTERM, it answers what is in progress and exits', async () => {
  const upload = stalledUpload('/faces');
  await untilPending('faces', 1);
  const exit = once(server, 'exit');
  server.kill('SIGTERM');
  assert.equal(await upload.finish(), 200);
  assert.deepEqual(await exit, [0, null]);
});
