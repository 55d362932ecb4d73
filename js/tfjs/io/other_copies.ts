// Copies of TF.js share one engine, and so the backend. But each keeps its own list of IO handlers.

import * as tf from '@tensorflow/tfjs';
import { withoutPasswords } from '../../core/errors';
import { standIns } from '../../core/stand_ins';

type Io = typeof tf.io;

const fromFileFetch = standIns<typeof import('./file_fetch')>(() => require('./file_fetch'));

const CORE = /[\\/]@tensorflow[\\/]tfjs-core[\\/]dist[\\/]tf-core\.node\.js$/;

/** Calls `teach` with the `io` of each copy that Node has loaded, now and whenever another arrives. */
export function forEachCopy(teach: (io: Io) => void): void {
  const taught = new WeakSet<object>();
  const teachOnce = (io: Io | undefined) => {
    if (!io || taught.has(io)) return;
    taught.add(io);
    teach(io);
  };
  const search = () => {
    for (const file in require.cache) {
      const module = require.cache[file];
      if (module?.loaded && CORE.test(file)) teachOnce(module.exports.io);
    }
  };
  teachOnce(tf.io);
  search();

  // A copy's core sets the platform as it loads. It has loaded once its backends register, or after this turn.
  const [environment, engine] = [tf.env(), tf.engine()];
  const [{ setPlatform }, { registerBackend }] = [environment, engine];
  environment.setPlatform = (name, platform) => {
    setPlatform.call(environment, name, platform);
    fetchModelFiles(platform);
    queueMicrotask(search);
  };
  engine.registerBackend = (...args) => {
    search();
    return registerBackend.apply(engine, args);
  };
  if (environment.platform) fetchModelFiles(environment.platform);
}

/** A copy inside a bundle is out of reach, but it fetches any URL that it has no handler for. */
function fetchModelFiles(platform: tf.Platform): void {
  const fetch = platform.fetch.bind(platform);
  const fetchFile = fromFileFetch('fetchModelFile');
  platform.fetch = (url, ...rest) => {
    if (typeof url === 'string' && url.startsWith('file://')) return fetchFile(url);
    return withoutPasswords(() => fetch(url, ...rest));
  };
}
