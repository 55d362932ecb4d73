// Publishes tarballs in the order given: node scripts/publish.mjs TARBALL...
// It passes over a version that the registry has, so a release that broke off half-way can be run again.

import { spawnSync } from 'node:child_process';

/** @type {(...args: string[]) => import('node:child_process').SpawnSyncReturns<string>} */
const npm = (...args) => spawnSync('npm', args, { encoding: 'utf8', stdio: ['inherit', 'pipe', 'pipe'] });

/** @type {(tarball: string) => string} */
function nameAndVersion(tarball) {
  const { stdout, status } = spawnSync('tar', ['-xzOf', tarball, 'package/package.json'], {
    encoding: 'utf8',
  });
  if (status !== 0) throw new Error(`${tarball} is not a package's tarball`);
  const { name, version } = JSON.parse(stdout);
  return `${name}@${version}`;
}

const tarballs = process.argv.slice(2);
if (tarballs.length === 0) {
  console.error('Usage: node scripts/publish.mjs TARBALL...');
  process.exit(2);
}
for (const [tarball, id] of tarballs.map((tarball) => [tarball, nameAndVersion(tarball)])) {
  if (npm('view', id, 'version', '--prefer-online').stdout.trim() !== '') {
    console.log(`${id} is there already`);
    continue;
  }
  const { status, stderr } = npm('publish', tarball, '--access', 'public');
  if (status !== 0) {
    console.error(stderr);
    process.exit(1);
  }
  console.log(`${id} is published`);
}
