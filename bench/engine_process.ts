import { type ChildProcess, fork } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import type { Contention } from './contention';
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
  workers?: number;
}

export type Reply = { samples: Sample[]; outcome?: string; description: string } | { error: string };

/** The samples of all, or the first error. */
export function joinReplies(replies: Reply[]): Reply {
  const samples = replies.flatMap((reply) => ('samples' in reply ? reply.samples : []));
  return replies.find((reply) => 'error' in reply) ?? { ...replies[0], samples };
}

/** A child process that is idle between its turns. */
class EngineProcess {
  readonly child: ChildProcess;
  private readonly ended: Promise<Reply>;

  constructor(assignment: Assignment, threads?: number) {
    const count = assignment.engine === 'one-thread' ? 1 : threads;
    const threadSettings = count && { TENON_THREADS: String(count), TF_NUM_INTRAOP_THREADS: String(count) };
    this.child = fork(path.join(__dirname, 'engine_main.js'), {
      execPath: executableFor(assignment),
      execArgv: ['--expose-gc'],
      env: { TF_CPP_MIN_LOG_LEVEL: '2', ...process.env, ...threadSettings },
      // Whatever a library prints stays out of the report.
      stdio: ['ignore', 2, 2, 'ipc'],
    });
    this.ended = new Promise((resolve) => {
      this.child.on('error', ({ message }) => resolve({ error: message }));
      this.child.on('exit', (code, signal) => resolve({ error: `the process ended with ${signal ?? code}` }));
    });
  }

  takeTurn(request: TurnRequest): Promise<Reply> {
    const reply = new Promise<Reply>((resolve) => this.child.once('message', resolve));
    this.child.send(request);
    return Promise.race([reply, this.ended]);
  }

  async stop(): Promise<void> {
    if (this.child.connected) this.child.disconnect();
    await this.ended;
  }
}

/** The processes of one engine: one, unless the contention is between several. */
export class Contender {
  private readonly processes: EngineProcess[];

  constructor(
    private readonly assignment: Assignment,
    private readonly contention: Contention = {},
  ) {
    const { processes = 1, threads } = contention;
    this.processes = Array.from({ length: processes }, () => new EngineProcess(assignment, threads));
  }

  /** Samples for the given time, and at least once. The first turn also loads the engine and the model. */
  async takeTurn(seconds: number): Promise<Reply> {
    const request = { assignment: this.assignment, seconds, workers: this.contention.workers };
    const imposed = await this.contention.impose?.(this.processes.flatMap(({ child }) => child.pid ?? []));
    const reply = joinReplies(await Promise.all(this.processes.map((each) => each.takeTurn(request))));
    await imposed?.lift();
    if ('error' in reply || !imposed?.method) return reply;
    return { ...reply, description: `${reply.description}, ${imposed.method}` };
  }

  async stop(): Promise<void> {
    await Promise.all(this.processes.map((each) => each.stop()));
  }
}

/** Has no process between its turns. Each turn starts one, and takes a single sample from it. */
export class FreshContender {
  constructor(private readonly assignment: Assignment) {}

  async takeTurn(): Promise<Reply> {
    const contender = new Contender(this.assignment);
    return contender.takeTurn(0).finally(() => contender.stop());
  }

  async stop(): Promise<void> {}
}

/** A tfjs-node that was built by hand may need its own Node, or a wrapper that sets up its libraries. */
function executableFor({ engine, tfjsNodeFolder }: Assignment): string {
  const own = engine === 'tfjs-node' && tfjsNodeFolder && path.join(tfjsNodeFolder, 'node');
  return own && fs.statSync(own, { throwIfNoEntry: false })?.isFile() ? own : process.execPath;
}
