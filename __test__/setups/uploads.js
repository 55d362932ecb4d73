// A photo service: a library that wants tfjs-node as a peer, and a folder of what people send.

const assert = require('node:assert/strict');
const sharp = require('sharp');
const { ALIAS, App, pack } = require('../support/app');
const { PHOTO } = require('./faces');

/** Gives the `file:` spec of its tarball. */
function packPeerLibrary(t) {
  const library = new App(t, { name: 'peer-library', peerDependencies: { [ALIAS]: '^4.20.0' } });
  library.write('index.js', `module.exports = require('${ALIAS}').tenon.info().version;`);
  return pack(t, library.folder);
}

async function writeUploads(app) {
  const small = () => sharp(PHOTO).resize(600);
  app.write('uploads/5f3a9c', await small().jpeg().toBuffer());
  app.write('uploads/new.avif', await small().avif({ effort: 0 }).toBuffer());
  app.write('uploads/really-a-webp.png', await small().webp().toBuffer());
}

function assertScansUploads(app, { status, stdout, stderr }) {
  assert.deepEqual([status, stderr], [0, '']);
  const rows = Array.from(stdout.matchAll(/^uploads.(\S+) +600×400 +3 /gm), ([, name]) => name);
  assert.deepEqual(rows, ['5f3a9c', 'new.avif', 'really-a-webp.png']);
  const peersVersion = app.runFile('peer.js', "console.log(require('peer-library'))");
  assert.equal(peersVersion, `${require('../../package.json').version}\n`);
}

module.exports = { assertScansUploads, packPeerLibrary, writeUploads };
