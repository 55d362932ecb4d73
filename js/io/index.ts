import * as tf from '@tensorflow/tfjs';
import { fromFileSystem, fromNodeHttp } from '../lazy';

export const fileSystem = fromFileSystem('fileSystem');
export const nodeHTTPRequest = fromNodeHttp('nodeHTTPRequest');

/** TF.js's `io`, with the handlers for Node. */
export const io: typeof tf.io & { fileSystem: typeof fileSystem; nodeHTTPRequest: typeof nodeHTTPRequest } = {
  ...tf.io,
  fileSystem,
  nodeHTTPRequest,
};

/** Teaches TF.js `file://` URLs, unless it knows them: with two routers for one URL, it refuses to use either. */
export function registerRouters(): void {
  // TF.js expects null from a router that declines, though its type does not say so.
  const router = fromFileSystem('nodeFileSystemRouter') as (url: string | string[]) => tf.io.IOHandler;
  if (tf.io.getLoadHandlers('file://').length === 0) tf.io.registerLoadRouter(router);
  if (tf.io.getSaveHandlers('file://').length === 0) tf.io.registerSaveRouter(router);
}
