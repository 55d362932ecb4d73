import * as tf from '@tensorflow/tfjs';
import { withoutPasswords } from '../../core/errors';
import { fromFileSystem, fromNodeHttp } from '../lazy';
import { forEachCopy } from './other_copies';
import { upgrade } from './upgrade';

export const fileSystem = fromFileSystem('fileSystem');
export const nodeHTTPRequest = fromNodeHttp('nodeHTTPRequest');

/** TF.js's `io`, with the handlers for Node. */
export const io: typeof tf.io & { fileSystem: typeof fileSystem; nodeHTTPRequest: typeof nodeHTTPRequest } = {
  ...tf.io,
  fileSystem,
  nodeHTTPRequest,
};

/** Teaches a copy of TF.js `file://` URLs, unless it knows them: with two routers for one URL, it uses neither. */
function addFileRouter(copy: typeof tf.io): void {
  // TF.js expects null from a router that declines, though its type does not say so.
  const router = fromFileSystem('nodeFileSystemRouter') as (url: string | string[]) => tf.io.IOHandler;
  if (copy.getLoadHandlers('file://').length === 0) copy.registerLoadRouter(router);
  if (copy.getSaveHandlers('file://').length === 0) copy.registerSaveRouter(router);
}

/** TF.js's own handler for `http://` URLs gets Keras 3 models, and errors that quote no password. */
function improveHttpHandler(copy: typeof tf.io): void {
  const handler: Required<tf.io.IOHandler> = Object.getPrototypeOf(copy.http('http://localhost'));
  const { load, save } = handler;
  handler.load = function () {
    return withoutPasswords(async () => upgrade(await load.call(this)));
  };
  handler.save = function (artifacts) {
    return withoutPasswords(() => save.call(this, artifacts));
  };
}

export function registerRouters(): void {
  forEachCopy((copy) => {
    addFileRouter(copy);
    improveHttpHandler(copy);
  });
}
