// Runs every *.test.js in __test__, or in the folder of it that is named. Node 20 takes no glob, and later versions no folder.

import { spawnSync } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import { fileURLToPath } from 'node:url';

const folder = path.join(fileURLToPath(new URL('../__test__', import.meta.url)), process.argv[2] ?? '');
const files = fs.readdirSync(folder).filter((name) => /\.test\.m?js$/.test(name));
const args = ['--test', '--test-reporter=spec', ...files.map((name) => path.join(folder, name))];
process.exit(spawnSync(process.execPath, args, { stdio: 'inherit' }).status ?? 1);
