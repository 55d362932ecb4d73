// Runs every __test__/*.test.js. Node 20 takes no glob, and later versions take no folder.

import { spawnSync } from 'node:child_process';
import fs from 'node:fs';
import { fileURLToPath } from 'node:url';

const folder = fileURLToPath(new URL('../__test__', import.meta.url));
const files = fs.readdirSync(folder).filter((name) => /\.test\.m?js$/.test(name));
const args = ['--test', '--test-reporter=spec', ...files.map((name) => `${folder}/${name}`)];
process.exit(spawnSync(process.execPath, args, { stdio: 'inherit' }).status ?? 1);
