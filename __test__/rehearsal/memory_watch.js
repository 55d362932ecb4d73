// Follows the resident memory of all of this process's descendants together. It runs in a worker, so that the
// main thread may block on them.

const { execFileSync } = require('node:child_process');
const { once } = require('node:events');
const { isMainThread, parentPort, Worker } = require('node:worker_threads');

const SAMPLE_MS = 250;

function descendantBytes() {
  const table = execFileSync('ps', ['-e', '-o', 'pid=,ppid=,rss='], { encoding: 'utf8' });
  const rows = table
    .trim()
    .split('\n')
    .map((row) => row.trim().split(/ +/).map(Number));
  const below = (parent) =>
    rows.reduce(
      (sum, [pid, ppid, kibibytes]) => sum + (ppid === parent ? 1024 * kibibytes + below(pid) : 0),
      0,
    );
  return below(process.pid);
}

/** Resolves to a function that ends the watch, and resolves to the peak in bytes. */
async function watchMemory() {
  const worker = new Worker(__filename);
  await once(worker, 'online');
  worker.unref();
  return async () => {
    worker.postMessage('stop');
    const [peak] = await once(worker, 'message');
    await worker.terminate();
    return peak;
  };
}

if (!isMainThread) {
  let peak = 0;
  setInterval(() => {
    peak = Math.max(peak, descendantBytes());
  }, SAMPLE_MS);
  parentPort.once('message', () => parentPort.postMessage(peak));
}

module.exports = { watchMemory };
