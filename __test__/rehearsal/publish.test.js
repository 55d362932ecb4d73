// The release workflow's last job, against a registry on this machine. Only this platform's binary is real.

const assert = require('node:assert/strict');
const { spawn } = require('node:child_process');
const fs = require('node:fs');
const path = require('node:path');
const { test } = require('node:test');
const { setTimeout: sleep } = require('node:timers/promises');
const { addonFileName, platformName } = require('../../dist/platform');
const { prepareJob } = require('../setups/job');
const { ALIAS, App, PLATFORMS } = require('../support/app');
const { freePort } = require('../support/free_port');
const { model, node } = require('../support/onnx_models');
const { ROOT } = require('../support/run_node');
const { toolPath } = require('../support/tool_path');

/** Gives the environment that points npm at it. It fetches other packages from the usual registry, and never Tenon's. */
async function startRegistry(t) {
  const home = new App(t).install('verdaccio@6.10.4');
  const address = `127.0.0.1:${await freePort()}`;
  const ours = { access: '$all', publish: '$all' };
  const config = {
    storage: home.path('storage'),
    max_body_size: '50mb',
    uplinks: { usual: { url: home.run('npm', ['config', 'get', 'registry']).stdout.trim() } },
    packages: { 'tfjs-tenon*': ours, 'onnxruntime-tenon': ours, '**': { access: '$all', proxy: 'usual' } },
    log: { type: 'stdout', level: 'error' },
  };
  // JSON is YAML too.
  home.write('config.yaml', JSON.stringify(config));
  const args = [
    home.path('node_modules/verdaccio/bin/verdaccio'),
    '--config',
    home.path('config.yaml'),
    '--listen',
    address,
  ];
  const server = spawn(toolPath('node-24', 'node'), args, { stdio: ['ignore', 'inherit', 'inherit'] });
  t.after(() => server.kill('SIGKILL'));
  while (!(await fetch(`http://${address}/-/ping`).catch(() => false))) {
    assert.equal(server.exitCode, null, 'The registry has ended.');
    await sleep(100);
  }
  home.write('npmrc', `//${address}/:_authToken=rehearsal\n`);
  return {
    npm_config_registry: `http://${address}/`,
    npm_config_userconfig: home.path('npmrc'),
    npm_config_cache: home.path('cache'),
  };
}

test('both packages and their binaries are published, and a fresh application runs them', async (t) => {
  const [env, job, stage] = [await startRegistry(t), await prepareJob(t), new App(t)];
  for (const platform of PLATFORMS)
    stage.write(`binaries/${addonFileName(platform)}`, 'for another platform');
  fs.copyFileSync(path.join(ROOT, addonFileName()), stage.path('binaries', addonFileName()));
  const script = (name, ...args) => {
    const options = {
      env: { ...env, GITHUB_SERVER_URL: 'https://git.invalid', GITHUB_REPOSITORY: 'owner/tenon' },
    };
    return stage
      .run(process.execPath, [path.join(ROOT, 'scripts', name), ...args], options)
      .stdout.trim()
      .split('\n');
  };
  assert.equal(
    stage.run('npm', ['config', 'get', 'registry'], { env }).stdout.trim(),
    env.npm_config_registry,
  );
  const tarballs = script('release.mjs', 'binaries', stage.path('out'));

  // The first attempt breaks off after two packages.
  script('publish.mjs', ...tarballs.slice(0, 2));
  const outcomes = script('publish.mjs', ...tarballs).map((line) => line.replace(/@\S+/, ''));
  const names = [...PLATFORMS.map((platform) => `tfjs-tenon-${platform}`), 'tfjs-tenon', 'onnxruntime-tenon'];
  assert.deepEqual(
    outcomes,
    names.map((name, at) => `${name} is ${at < 2 ? 'there already' : 'published'}`),
  );

  const app = new App(t);
  const specs = [`${ALIAS}@npm:tfjs-tenon`, 'onnxruntime-node@npm:onnxruntime-tenon'];
  app.run('npm', ['install', '--ignore-scripts', '--no-audit', '--no-fund', ...specs], { env });
  const binaries = fs
    .readdirSync(app.path('node_modules'), { recursive: true })
    .filter((file) => file.endsWith('.node'));
  assert.deepEqual(binaries, [path.join(`tfjs-tenon-${platformName()}`, addonFileName())]);
  // Trusted publishing refuses a package that names another repository, or none.
  for (const name of [ALIAS, 'onnxruntime-node', `tfjs-tenon-${platformName()}`]) {
    assert.equal(
      require(app.path('node_modules', name, 'package.json')).repository.url,
      'git+https://git.invalid/owner/tenon.git',
    );
  }

  job.check(app.runFile('job.js', job.program()));
  app.write('negate.onnx', model([node('Neg', ['x'])]));
  const program = `
    const ort = require('onnxruntime-node');
    ort.InferenceSession.create('negate.onnx')
      .then((session) => session.run({ x: new ort.Tensor('float32', [1, -2]) }))
      .then(({ y }) => console.log(y.data.join()));`;
  assert.equal(app.runFile('onnx.js', program), '-1,2\n');
});
