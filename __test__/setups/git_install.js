// The README's install from a git URL, aimed at the checkout's last commit.

const { pathToFileURL } = require('node:url');
const { commandsOf } = require('../support/doc_snippets');
const { ROOT } = require('../support/run_node');

const [, ...README_INSTALL] = commandsOf('README.md')
  .find((line) => line.includes('git+'))
  .split(' ');
const INSTALL = [
  ...README_INSTALL.map((word) => word.replace('URL_OF_THIS_REPOSITORY', pathToFileURL(ROOT))),
  '--prefer-offline',
  '--no-audit',
  '--no-fund',
];

module.exports = { INSTALL };
