const path = require('node:path');
const { App } = require('../support/app');
const { toolPath } = require('../support/tool_path');
const { pinned } = require('./pinned');

/** A PATH whose `npm` is version 12, with a Node that is new enough for it. */
function pathWithNpm12(t) {
  const tools = new App(t, { dependencies: pinned('npm') }).install();
  const folders = [tools.path('node_modules', '.bin'), path.dirname(toolPath('node-26', 'node'))];
  return [...folders, process.env.PATH].join(path.delimiter);
}

module.exports = { pathWithNpm12 };
