// Keeps js/core/protocol.ts what the addon says that it must be.

import fs from 'node:fs';

const FILE = 'js/core/protocol.ts';

/** @type {(library: string) => string} */
function protocolOf(library) {
  const addon = { exports: { protocol: () => '' } };
  process.dlopen(addon, library);
  return addon.exports.protocol();
}

/** @type {(library: string) => void} */
export function renewProtocol(library) {
  fs.writeFileSync(FILE, protocolOf(library));
}

/** @type {(library: string) => void} */
export function checkProtocol(library) {
  // Git may check it out with Windows' line ends.
  const text = fs.existsSync(FILE) ? fs.readFileSync(FILE, 'utf8').replaceAll('\r\n', '\n') : '';
  if (text === protocolOf(library)) return;
  console.error(`${FILE} does not match the ops in src/binding. Run \`npm run protocol\` to renew it.`);
  process.exit(1);
}
