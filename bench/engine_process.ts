import { type ChildProcess, fork } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import type { EngineName } from './engine';
import type { Sample } from './suite';

export interface Assignment {
  engine: EngineName;
  suite: string;
  workload: string;
  tfjsNodeFolder?: string;
  modelsFolder?: string;
}

export interface TurnRequest {
  assignment: Assignment;
  seconds: number;
}

export type Reply = { samples: Sample[]; outcome?: string; description: string } | { error: string };

/** A child process that is idle between its turns. */
export class EngineProcess {
  private readonly child: ChildProcess;
  private readonly ended: Promise<Reply>;

  constructor(readonly assignment: Assignment) {
    this.child = fork(path.join(__dirname, 'engine_main.js'), {
      execPath: executableFor(assignment),
      execArgv: ['--expose-gc'],
      env: { TF_CPP_MIN_LOG_LEVEL: '2', ...process.env },
      // Whatever a library prints stays out of the report.
      stdio: ['ignore', 2, 2, 'ipc'],
    });
    this.ended = new Promise((resolve) => {
      this.child.on('error', ({ message }) => resolve({ error: message }));
      this.child.on('exit', (code, signal) => resolve({ error: `the process ended with ${signal ?? code}` }));
    });
  }

  /** Samples for the given time, and at least once. The first turn also loads the engine and the model. */
  takeTurn(seconds: number): Promise<Reply> {
    const reply = new Promise<Reply>((resolve) => this.child.once('message', resolve));
    this.child.send({ assignment: this.assignment, seconds } satisfies TurnRequest);
    return Promise.race([reply, this.ended]);
  }

  async stop(): Promise<void> {
    if (this.child.connected) this.child.disconnect();
    await this.ended;
  }
}

/** A tfjs-node that was built by hand may need its own Node, or a wrapper that sets up its libraries. */
function executableFor({ engine, tfjsNodeFolder }: Assignment): string {
  const own = engine === 'tfjs-node' && tfjsNodeFolder && path.join(tfjsNodeFolder, 'node');
  return own && fs.statSync(own, { throwIfNoEntry: false })?.isFile() ? own : process.execPath;
}
