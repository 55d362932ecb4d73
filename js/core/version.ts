export const version: string = require('../../package.json').version;

/** The release of tfjs-node whose API this package has. */
export const TFJS_NODE_VERSION = '4.22.0';
