const assert = require('node:assert/strict');
const { once } = require('node:events');
const fs = require('node:fs');
const http = require('node:http');
const path = require('node:path');
const { buffer } = require('node:stream/consumers');
const { test } = require('node:test');
const tf = require('@tensorflow/tfjs-node');
const { linearModel, predictTen } = require('../support/linear_model');
const { tempFolder } = require('../support/temp_folder');

/** Serves a saved model of 2x + 1 on the loopback interface, and records the requests. */
async function serveModel(t) {
  const folder = tempFolder(t);
  await linearModel(2, 1).save(tf.io.fileSystem(folder));
  const requests = [];
  const server = http.createServer(async (request, response) => {
    const { method, url, headers } = request;
    requests.push({ method, url, headers, body: await buffer(request) });
    const file = path.join(folder, path.basename(url.split('?')[0]));
    if (method === 'POST') response.end();
    else if (fs.existsSync(file)) response.end(fs.readFileSync(file));
    else response.writeHead(404).end('<html>No such file</html>');
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  t.after(() => server.close().closeAllConnections());
  return { folder, requests, origin: `http://127.0.0.1:${server.address().port}` };
}

test('a model loads with the headers and the query on every request', async (t) => {
  const { origin, requests } = await serveModel(t);
  const handler = tf.io.nodeHTTPRequest(`${origin}/v1/model.json?key=a/b`, {
    headers: { 'x-team': 'vision' },
  });
  assert.equal(await predictTen(handler), 21);
  assert.deepEqual(
    requests.map(({ url, headers }) => `${url} ${headers['x-team']}`),
    ['/v1/model.json?key=a/b vision', '/v1/weights.bin?key=a/b vision'],
  );
});

test('weights come from weightPathPrefix', async (t) => {
  const { origin, requests } = await serveModel(t);
  assert.equal(
    await predictTen(tf.io.nodeHTTPRequest(`${origin}/model.json`, undefined, `${origin}/cdn/`)),
    21,
  );
  assert.equal(requests[1].url, '/cdn/weights.bin');
});

test('a plain http:// URL loads', async (t) => {
  const { origin } = await serveModel(t);
  assert.equal(await predictTen(`${origin}/model.json`), 21);
});

test('a short or missing shard is named, without the query', async (t) => {
  const { origin, folder } = await serveModel(t);
  const handler = tf.io.nodeHTTPRequest(`${origin}/model.json?key=secret`);
  fs.truncateSync(path.join(folder, 'weights.bin'), 4);
  await assert.rejects(predictTen(handler), {
    code: 'ERR_TENON_MODEL',
    message: `Weight file ${origin}/weights.bin (4 bytes) is cut short: the model needs 4 more bytes.`,
  });
  fs.rmSync(path.join(folder, 'weights.bin'));
  await assert.rejects(predictTen(handler), {
    code: 'ERR_TENON_IO',
    message: `Request to ${origin}/weights.bin failed with status code 404.`,
  });
});

test('saving posts the model as a form', async (t) => {
  const { origin, requests } = await serveModel(t);
  await linearModel(3, 4).save(tf.io.nodeHTTPRequest(`${origin}/upload`));
  const [{ method, headers, body }] = requests;
  const form = await new Response(body, { headers: { 'content-type': headers['content-type'] } }).formData();
  assert.equal(method, 'POST');
  assert.equal(JSON.parse(await form.get('model.json').text()).format, 'layers-model');
  assert.deepEqual([...new Float32Array(await form.get('model.weights.bin').arrayBuffer())], [3, 4]);
});
