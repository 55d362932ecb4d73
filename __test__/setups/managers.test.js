// Each package manager, with Tenon as a dependency and as the override of a library's tfjs-node.

const { test } = require('node:test');
const { ALIAS, App, pack } = require('../support/app');
const { prepareJob } = require('./job');
const { pinned } = require('./pinned');

/** A published library that depends on the real tfjs-node. */
function packLibrary(t) {
  const library = new App(t, { name: 'photo-library', dependencies: { [ALIAS]: '^4.22.0' } });
  library.write('index.js', `exports.tf = require('${ALIAS}');`);
  return pack(t, library.folder);
}

test('package managers', async (t) => {
  const job = await prepareJob(t);
  const tarball = pack(t);
  const library = packLibrary(t);
  const tools = new App(t, { dependencies: pinned('pnpm', 'yarn', '@yarnpkg/cli-dist') }).install();
  // pnpm's install script links its binary into place.
  tools.run('npm', ['rebuild', 'pnpm']);
  const tool = (file) => tools.path('node_modules', file);
  const registry = tools.run('npm', ['config', 'get', 'registry']).stdout.trim();
  const replaced = { [ALIAS]: tarball };

  const managers = {
    npm: { override: { overrides: replaced }, install: (app) => app.install() },
    pnpm: {
      overrideFile: ['pnpm-workspace.yaml', `overrides:\n  '${ALIAS}': ${tarball}\n`],
      install: (app) => app.run(tool('.bin/pnpm'), ['install', '--ignore-scripts', '--prefer-offline']),
    },
    'Yarn 1': {
      override: { resolutions: replaced },
      // Its cache would keep an earlier tarball of the same version.
      install: (app) =>
        app.run(tool('yarn/bin/yarn.js'), [
          '--ignore-scripts',
          '--registry',
          registry,
          '--cache-folder',
          tools.path('yarn-cache'),
        ]),
    },
    "Yarn 4 with Plug'n'Play": {
      override: { resolutions: replaced },
      node: ['--require', './.pnp.cjs'],
      install(app) {
        const settings = { npmRegistryServer: registry, globalFolder: tools.path('yarn-global') };
        const off = { enableScripts: false, enableTelemetry: false, enableImmutableInstalls: false };
        // TF.js uses these two without declaring them.
        const packageExtensions = {
          '@tensorflow/tfjs@*': { dependencies: { long: '4.0.0', seedrandom: '^3.0.5' } },
        };
        app.write('.yarnrc.yml', JSON.stringify({ ...settings, ...off, packageExtensions }));
        app.run(process.execPath, [tool('@yarnpkg/cli-dist/bin/yarn.js'), 'install']);
      },
    },
  };

  for (const [name, { install, override, overrideFile, node = [] }] of Object.entries(managers)) {
    const installAndRun = (app, imports) => {
      install(app);
      app.write('job.js', job.program(imports));
      job.check(app.run(process.execPath, [...node, 'job.js']).stdout);
    };

    await t.test(`${name} installs it as the only dependency`, (t) => {
      installAndRun(new App(t, { dependencies: replaced }));
    });

    await t.test(`${name} puts it in place of a library's tfjs-node`, (t) => {
      const app = new App(t, { dependencies: { 'photo-library': library }, ...override });
      if (overrideFile) app.write(...overrideFile);
      installAndRun(app, "const { tf } = require('photo-library');");
    });
  }
});
