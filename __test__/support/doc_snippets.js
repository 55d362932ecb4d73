const fs = require('node:fs');
const path = require('node:path');
const { ROOT } = require('./run_node');

const PAGES = ['README.md', ...fs.readdirSync(path.join(ROOT, 'docs')).map((name) => `docs/${name}`)];

/** The JavaScript blocks of a page, in order. */
function snippetsOf(page) {
  const text = fs.readFileSync(path.join(ROOT, page), 'utf8');
  return Array.from(text.matchAll(/^```js\n(.*?)^```/gms), ([, code]) => code);
}

module.exports = { PAGES, snippetsOf };
