const assert = require('node:assert/strict');
const { test } = require('node:test');
const { filesIn, textOf } = require('../support/sources');

const scripts = filesIn('__test__', /\.[cm]?[jt]s$/).filter((file) => !file.startsWith('__test__/fixtures/'));

test('each script of __test__ is in the folder of an area, and has a snake_case name', () => {
  const misnamed = scripts.filter((file) => !/^__test__\/[a-z\d_]+\/[a-z\d_]+(\.test)?\.js$/.test(file));
  assert.deepEqual(misnamed, []);
});

test('the files that hold tests are the ones that the runner finds', () => {
  const holdsTests = (file) => /require\('node:test'\)/.test(textOf(file));
  const inAreas = scripts.filter((file) => !file.startsWith('__test__/support/'));
  assert.deepEqual(
    inAreas.filter(holdsTests),
    scripts.filter((file) => file.endsWith('.test.js')),
  );
});
