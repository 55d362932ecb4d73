// A face detector as it goes to a serverless platform: one script, the binary and the models, all read-only.

const assert = require('node:assert/strict');
const fs = require('node:fs');
const path = require('node:path');
const { test } = require('node:test');
const { addonFileName } = require('../../dist/platform');
const { ALIAS, App, megabytesIn, pack } = require('../support/app');
const { snippetsOf } = require('../support/doc_snippets');
const { assertFoundFaces, FACE_MODELS, faceProgram, PHOTO } = require('./faces');
const { pinned } = require('./pinned');

/** Root could write to any folder. */
const UNPRIVILEGED = process.getuid() === 0 ? { uid: 65534, gid: 65534 } : {};

/** Each takes the entry and the output folder. Neither has any setting for Tenon. */
const BUNDLERS = {
  esbuild(entry, outdir) {
    const options = { entryPoints: [entry], outdir, bundle: true, minify: true, platform: 'node' };
    console.log(require('esbuild').buildSync(options).warnings);
  },
  webpack(entry, path) {
    const options = { ...require('./webpack.config'), entry, output: { path } };
    require('webpack')({ ...options, optimization: { minimize: false } }, (error, stats) => {
      if (error) throw error;
      const { errors, warnings } = stats.toJson('errors-warnings');
      console.log([...errors, ...warnings]);
    });
  },
};

test('a bundle', async (t) => {
  const dependencies = { [ALIAS]: pack(t), ...pinned('@vladmandic/face-api', ...Object.keys(BUNDLERS)) };
  const app = new App(t, { dependencies }).install();
  app.write('main.js', faceProgram());
  app.write('webpack.config.js', snippetsOf('docs/deployment.md')[0]);

  for (const [name, bundle] of Object.entries(BUNDLERS)) {
    await t.test(`from ${name} runs with only the binary beside it`, (t) => {
      const deployed = new App(t);
      const args = JSON.stringify([app.path('main.js'), deployed.folder]);
      assert.equal(app.runFile('bundle.js', `({ ${bundle} }).${name}(...${args});`), '[]\n');
      fs.rmSync(deployed.path('package.json'));
      fs.cpSync(FACE_MODELS, deployed.path('models'), { recursive: true });
      fs.copyFileSync(PHOTO, deployed.path('photo.jpg'));
      const withoutBinary = "try { require('./main.js'); } catch (error) { console.log(error.message); }";
      assert.match(
        deployed.run(process.execPath, ['-e', withoutBinary]).stdout,
        /Copy that file beside the bundle/,
      );

      fs.copyFileSync(
        path.join(app.path('node_modules', ALIAS), addonFileName()),
        deployed.path(addonFileName()),
      );
      const megabytes = megabytesIn(deployed.folder);
      t.diagnostic(`${megabytes.toFixed(1)} MB, with all of face-api's models`);
      assert.ok(megabytes < 40, `${megabytes} MB`);

      deployed.run('chmod', ['-R', 'a=rX', '.']);
      try {
        const options = { ...UNPRIVILEGED, env: { HOME: deployed.folder, TMPDIR: deployed.folder } };
        assert.equal(deployed.attempt('touch', ['file'], options).status, 1);
        assertFoundFaces(deployed.run(process.execPath, ['main.js', 'models', 'photo.jpg'], options));
      } finally {
        deployed.run('chmod', ['-R', 'u+w', '.']);
      }
    });
  }
});
