// Runs TF.js's own op specs, from the installed tfjs-core, on Tenon, and prints the outcome as JSON.
// An argument narrows them to those whose name contains it.

const fs = require('node:fs');
const path = require('node:path');
const { compileFunction } = require('node:vm');
const esbuild = require('esbuild');
const jasmineCore = require('jasmine-core');

const dist = path.dirname(require.resolve('@tensorflow/tfjs-core'));
const APPLICABLE = /^\.\/(ops\/|optimizers\/|(tensor|gradients|variable|globals|debug_mode)_test$)/;

/** The specs are extensionless ES modules, which only a bundler can load. */
function bundleSpecs() {
  const listed = fs.readFileSync(path.join(dist, 'tests.js'), 'utf8').matchAll(/^import '(.+)';$/gm);
  const files = Array.from(listed, ([, file]) => file).filter((file) => APPLICABLE.test(file));
  const contents = `
    import './index';
    import './public/chained_ops/register_all_chained_ops';
    import './register_all_gradients';
    import { setTestEnvs } from './jasmine_util';
    setTestEnvs([{ name: 'tenon', backendName: 'tensorflow', flags: {}, isDataSync: true }]);
    ${files.map((file) => `require('${file}');`).join('\n')}`;
  const { outputFiles } = esbuild.buildSync({
    stdin: { contents, resolveDir: dist },
    bundle: true,
    platform: 'node',
    packages: 'external',
    ignoreAnnotations: true,
    write: false,
    logLevel: 'error',
  });
  return outputFiles[0].text;
}

async function main() {
  // Some specs provoke warnings on purpose, and stdout is for the outcome.
  console.log = console.warn = () => {};
  require('../..');
  const jasmine = jasmineCore.core(jasmineCore);
  const env = jasmine.getEnv();
  Object.assign(globalThis, jasmineCore.interface(jasmine, env));
  env.configure({ random: false, specFilter: (spec) => spec.getFullName().includes(process.argv[2] ?? '') });
  compileFunction(bundleSpecs(), ['require'])(
    require('node:module').createRequire(path.join(dist, 'index.js')),
  );

  const outcome = { passed: 0, failed: [], other: [] };
  const noteFailures = ({ fullName, failedExpectations: [failure] }) =>
    failure && outcome.failed.push(`${fullName}: ${failure.message.slice(0, 300)}`);
  env.addReporter({
    specDone(spec) {
      if (spec.status === 'passed') outcome.passed++;
      else if (!noteFailures(spec) && spec.status !== 'excluded') outcome.other.push(spec.fullName);
    },
    suiteDone: noteFailures,
    jasmineDone: noteFailures,
  });
  await env.execute();
  process.stdout.write(JSON.stringify(outcome, null, 1));
}

main();
