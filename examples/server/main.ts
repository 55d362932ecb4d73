// An HTTP service that classifies photos, and keeps answering under load.

import { parseArgs } from 'node:util';
import { wholeNumber } from '../whole_number';
import { DEFAULTS, startServer } from './server';

const USAGE = `Usage: npm run serve -- [options]

  --host ADDRESS   Where to listen (default ${DEFAULTS.host})
  --port N         0 takes any free port (default ${DEFAULTS.port})
  --workers N      Threads that find faces (default ${DEFAULTS.workers})
  --max-bytes N    The largest upload (default ${DEFAULTS.maxBytes})
  --max-pixels N   The largest image (default ${DEFAULTS.maxPixels})
  --max-pending N  Requests in progress for each route; more get 503 (default ${DEFAULTS.maxPending})`;

async function main(): Promise<void> {
  const { values } = parseArgs({
    options: {
      host: { type: 'string' },
      port: { type: 'string' },
      workers: { type: 'string' },
      'max-bytes': { type: 'string' },
      'max-pixels': { type: 'string' },
      'max-pending': { type: 'string' },
      help: { type: 'boolean', short: 'h' },
    },
  });
  if (values.help) return console.log(USAGE);
  const server = await startServer({
    // To Node, an empty host means every interface.
    host: values.host || DEFAULTS.host,
    port: wholeNumber('port', values.port, DEFAULTS.port, 0),
    workers: wholeNumber('workers', values.workers, DEFAULTS.workers),
    maxBytes: wholeNumber('max-bytes', values['max-bytes'], DEFAULTS.maxBytes),
    maxPixels: wholeNumber('max-pixels', values['max-pixels'], DEFAULTS.maxPixels),
    maxPending: wholeNumber('max-pending', values['max-pending'], DEFAULTS.maxPending),
  });
  // Ctrl-C arrives twice under npm: from the terminal, and passed on.
  const stopRequested = new Promise((resolve) => process.on('SIGINT', resolve).on('SIGTERM', resolve));
  console.log(`Listening on ${server.url}\nTry: curl --data-binary @photo.jpg ${server.url}/classify`);
  await stopRequested;
  await server.close();
}

main().catch((error: NodeJS.ErrnoException) => {
  console.error(error.code?.startsWith('ERR_PARSE_ARGS') ? `${error.message}\n\n${USAGE}` : error.message);
  process.exitCode = 2;
});
