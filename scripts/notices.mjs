// The licences of the crates in the binary. Most of them ask that their text goes with it.

import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';

/**
 * @typedef {object} Crate
 * @property {string} id
 * @property {string} name
 * @property {string} version
 * @property {string | null} license
 * @property {string[]} authors
 * @property {string} manifest_path
 * @property {{ kind: string[] }[]} targets
 */

/** @typedef {{ id: string, deps: { pkg: string, dep_kinds: { kind: string | null }[] }[] }} CrateNode */

export const NOTICES = 'THIRD_PARTY_NOTICES';

const LICENCE_FILE = /^(licen[cs]e|copying|copyright|notice|patents|unlicense)/i;
const INTRODUCTION = "Tenon's binary holds Rust's standard library (MIT OR Apache-2.0) and these crates.";

/**
 * Those of any platform. Build scripts, macros and tests leave nothing in the binary.
 * @returns {Crate[]}
 */
function linkedCrates() {
  const json = execFileSync('cargo', ['metadata', '--locked', '--format-version=1'], {
    encoding: 'utf8',
    maxBuffer: Infinity,
  });
  /** @type {{ packages: Crate[], resolve: { root: string, nodes: CrateNode[] } }} */
  const { packages, resolve } = JSON.parse(json);
  const macros = packages.filter(({ targets }) => targets.some(({ kind }) => kind.includes('proc-macro')));
  const linked = new Set([resolve.root]);
  for (const id of linked) {
    for (const { pkg, dep_kinds } of resolve.nodes.find((node) => node.id === id)?.deps ?? []) {
      const isAtRunTime = dep_kinds.some(({ kind }) => kind === null);
      if (isAtRunTime && !macros.some((macro) => macro.id === pkg)) linked.add(pkg);
    }
  }
  return packages.filter(({ id }) => linked.has(id) && id !== resolve.root);
}

/** @type {(crate: Crate) => string[]} */
function licenceTexts({ manifest_path, license, authors }) {
  const folder = path.dirname(manifest_path);
  const isFile = (/** @type {string} */ name) => fs.statSync(path.join(folder, name)).isFile();
  /** @type {(name: string) => string[]} */
  const filesOf = (name) =>
    isFile(name) ? [name] : fs.readdirSync(path.join(folder, name)).map((file) => path.join(name, file));
  const entries = fs.readdirSync(folder).filter((name) => LICENCE_FILE.test(name));
  let names = entries.flatMap(filesOf);
  if (names.length === 0)
    return [[`Published under ${license}, without a licence file.`, ...authors].join('\n')];
  // Given the choice, Tenon takes MIT, whose text is a tenth as long.
  const offersMit = !license?.includes(' AND ') && names.some((name) => /mit/i.test(name));
  if (offersMit) names = names.filter((name) => !/apache/i.test(name));
  return names.map((name) => fs.readFileSync(path.join(folder, name), 'utf8').trim());
}

/**
 * Writes the notices into the current folder, unless they are newer than its Cargo.lock.
 * @returns {void}
 */
export function renewNotices() {
  if (fs.existsSync(NOTICES) && fs.statSync(NOTICES).mtimeMs > fs.statSync('Cargo.lock').mtimeMs) return;
  /** @type {Map<string, string[]>} */
  const cratesByText = new Map();
  for (const crate of linkedCrates()) {
    for (const text of licenceTexts(crate)) {
      const title = `${crate.name} ${crate.version} (${crate.license})`;
      cratesByText.set(text, [...(cratesByText.get(text) ?? []), title]);
    }
  }
  const sections = [...cratesByText].map(([text, titles]) => `${titles.join('\n')}\n\n${text}`);
  fs.writeFileSync(NOTICES, `${[INTRODUCTION, ...sections].join(`\n\n${'='.repeat(80)}\n\n`)}\n`);
}
