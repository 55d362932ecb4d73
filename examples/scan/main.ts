// `npm start`: the installed `tfjs-tenon scan`, from the folder where npm was typed, on samples by default.

import { spawnSync } from 'node:child_process';
import path from 'node:path';
import { ROOT } from '../files';
import { USER_FOLDER } from '../user_path';

const command = [path.join(ROOT, 'dist', 'cli', 'main.js'), 'scan', '--samples', ...process.argv.slice(2)];
const { status, error } = spawnSync(process.execPath, command, { cwd: USER_FOLDER, stdio: 'inherit' });
if (error) console.error(error.message);
process.exitCode = status ?? 2;
