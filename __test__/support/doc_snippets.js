const fs = require('node:fs');
const path = require('node:path');
const { ROOT } = require('./run_node');

const PAGES = ['README.md', ...fs.readdirSync(path.join(ROOT, 'docs')).map((name) => `docs/${name}`)];

/** The JavaScript blocks of a page, in order. */
function snippetsOf(page) {
  const text = fs.readFileSync(path.join(ROOT, page), 'utf8');
  return Array.from(text.matchAll(/^```js\n(.*?)^```/gms), ([, code]) => code);
}

/** The lines of a page's shell blocks, without their comments. */
function commandsOf(page) {
  const text = fs.readFileSync(path.join(ROOT, page), 'utf8');
  const blocks = Array.from(text.matchAll(/^```sh\r?\n(.*?)^```/gms), ([, lines]) =>
    lines.trim().split('\n'),
  );
  return blocks.flat().map((line) => line.replace(/#.*/, '').trim());
}

/** The relative links of a Markdown file that lead to no file, or to no heading in it. */
function deadLinksIn(file) {
  const anchorsOf = (page) =>
    Array.from(fs.readFileSync(page, 'utf8').matchAll(/^#+ (.*)/gm), ([, heading]) =>
      heading
        .toLowerCase()
        .replace(/[^\w -]/g, '')
        .replaceAll(' ', '-'),
    );
  const links = fs.readFileSync(file, 'utf8').matchAll(/\]\((?!\w+:)([^)#\s]*)(?:#([^)]*))?\)/g);
  return [...links].flatMap(([link, name, anchor]) => {
    const target = name ? path.join(path.dirname(file), name) : file;
    const isAlive = fs.existsSync(target) && (!anchor || anchorsOf(target).includes(anchor));
    return isAlive ? [] : [`${path.basename(file)}: ${link}`];
  });
}

module.exports = { commandsOf, deadLinksIn, PAGES, snippetsOf };
