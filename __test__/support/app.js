// A user's application, in a folder outside the checkout.

const assert = require('node:assert/strict');
const { spawnSync } = require('node:child_process');
const fs = require('node:fs');
const path = require('node:path');
const { HANG_MS, ROOT } = require('./run_node');
const { tempFolder } = require('./temp_folder');

const ALIAS = '@tensorflow/tfjs-node';
const PLATFORMS = fs.readdirSync(path.join(ROOT, 'npm')).filter((name) => name !== 'onnxruntime-tenon');
/** What an outer `npm test` and Node's test runner pass down would reach into the application. */
const OURS = /^(npm_(?!config_(registry|cache|userconfig)$)|INIT_CWD$|NODE_TEST_CONTEXT$|TENON_BINARY$)/;
const USERS_ENV = Object.fromEntries(Object.entries(process.env).filter(([name]) => !OURS.test(name)));

class App {
  /** It is removed when the test `t` ends. */
  constructor(t, manifest = {}) {
    this.folder = tempFolder(t);
    this.write('package.json', JSON.stringify({ name: 'app', version: '1.0.0', ...manifest }));
  }

  path(...parts) {
    return path.join(this.folder, ...parts);
  }

  write(name, contents) {
    fs.mkdirSync(path.dirname(this.path(name)), { recursive: true });
    fs.writeFileSync(this.path(name), contents);
  }

  /** Gives the `status`, `stdout` and `stderr`. */
  attempt(command, args, { env, ...options } = {}) {
    const shell = process.platform === 'win32' && /^np[mx]$/.test(command);
    const defaults = { cwd: this.folder, shell, encoding: 'utf8', timeout: HANG_MS };
    const result = spawnSync(command, args, { ...defaults, env: { ...USERS_ENV, ...env }, ...options });
    assert.ifError(result.error);
    return result;
  }

  /** Gives the `stdout` and `stderr` of a command that must succeed. */
  run(command, args, options) {
    const { status, signal, stdout, stderr } = this.attempt(command, args, options);
    assert.equal(
      signal ?? status,
      0,
      `${command} ${args.join(' ')}: ${signal ?? status}\n${stdout}${stderr}`,
    );
    return { stdout, stderr };
  }

  /** Writes a program, runs it, and gives all that it printed. */
  runFile(name, source) {
    this.write(name, source);
    const { stdout, stderr } = this.run(process.execPath, [name]);
    return stdout + stderr;
  }

  install(...specs) {
    this.run('npm', ['install', '--ignore-scripts', '--prefer-offline', '--no-audit', '--no-fund', ...specs]);
    return this;
  }

  doctor() {
    return this.attempt('npx', ['--no', 'tfjs-tenon', 'doctor']);
  }
}

/** Packs a folder as it is now, and gives the `file:` spec of the tarball. */
function pack(t, source = ROOT) {
  const destination = new App(t);
  const args = ['pack', '--silent', '--ignore-scripts', '--pack-destination', destination.folder];
  return `file:${destination.path(destination.run('npm', args, { cwd: source }).stdout.trim())}`;
}

/** What `npm run pack` writes, as `file:` specs by the name of the package. */
function packBoth(t) {
  const destination = new App(t);
  destination.run(process.execPath, [path.join(ROOT, 'scripts', 'pack.mjs'), 'out']);
  const spec = (file) => [file.replace(/-[\d.]+\.tgz$/, ''), `file:${destination.path('out', file)}`];
  return Object.fromEntries(fs.readdirSync(destination.path('out')).map(spec));
}

/** Copies the files that would be packed into a new node_modules, beside links to `packages`. Gives their folder. */
function layOutPackage(t, packages) {
  const app = new App(t);
  const installed = app.path('node_modules', 'tfjs-tenon');
  const { stdout } = app.run('npm', ['pack', '--dry-run', '--json', '--ignore-scripts'], { cwd: ROOT });
  // A list until npm 11, and by name from npm 12.
  const [{ files }] = Object.values(JSON.parse(stdout));
  for (const file of files) fs.cpSync(path.join(ROOT, file.path), path.join(installed, file.path));
  for (const name of packages) {
    const link = app.path('node_modules', name);
    fs.mkdirSync(path.dirname(link), { recursive: true });
    fs.symlinkSync(path.join(ROOT, 'node_modules', name), link, 'junction');
  }
  return installed;
}

/** The size of the files in a folder, at any depth. */
function megabytesIn(folder) {
  const stats = fs
    .readdirSync(folder, { recursive: true })
    .map((name) => fs.statSync(path.join(folder, name)));
  return stats.reduce((sum, entry) => sum + (entry.isFile() ? entry.size : 0), 0) / 1e6;
}

module.exports = { ALIAS, App, PLATFORMS, layOutPackage, megabytesIn, pack, packBoth };
