import { execFile, spawn, type ChildProcess } from 'node:child_process';
import { once } from 'node:events';
import { closeSync, existsSync, mkdirSync, mkdtempSync, openSync, readFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { ROOT, toolPath } from './tools.js';

export interface Ran {
  code: number;
  stdout: string;
  stderr: string;
}

export interface Launch {
  command: string;
  args: string[];
  env?: NodeJS.ProcessEnv;
  cwd?: string;
}

const handedOut = new Set<number>();

/** From below the range that the kernel gives to outgoing connections, so that none takes it before its server binds. */
export async function freePort(): Promise<number> {
  for (;;) {
    const port = 12_000 + Math.floor(Math.random() * 20_000);
    if (handedOut.has(port)) continue;
    const probe = createServer();
    try {
      await once(probe.listen(port, '127.0.0.1'), 'listening');
    } catch {
      continue;
    }
    await once(probe.close(), 'close');
    handedOut.add(port);
    return port;
  }
}

/** A program that can be killed and started again, with one log across its lives. */
export class Daemon {
  private child?: ChildProcess;
  /** Called when it ends without having been told to. */
  onCrash?: (code: number) => void;

  constructor(
    private readonly supervisor: Supervisor,
    readonly name: string,
    private readonly launch: Launch,
  ) {}

  get pid(): number | undefined {
    return this.child?.pid;
  }

  get log(): string {
    return this.supervisor.readLog(this.name);
  }

  start(moreArgs: string[] = []): this {
    if (this.child) return this;
    const { command, args, env = {}, cwd } = this.launch;
    const output = openSync(this.supervisor.logPath(this.name), 'a');
    // Its own process group, so that Ctrl-C reaches the lab alone and the lab ends things in order.
    const child = spawn(command, [...args, ...moreArgs], {
      env,
      cwd,
      stdio: ['ignore', output, output],
      detached: true,
    });
    closeSync(output);
    this.child = this.supervisor.adopt(child);
    child.on('exit', (code) => {
      if (this.child !== child) return;
      this.child = undefined;
      this.onCrash?.(code ?? 1);
    });
    return this;
  }

  async stop(signal: NodeJS.Signals = 'SIGKILL'): Promise<void> {
    const { child } = this;
    this.child = undefined;
    if (child?.kill(signal)) await once(child, 'exit');
  }
}

/** Owns the lab's directory and every process in it. */
export class Supervisor {
  readonly directory = mkdtempSync(join(tmpdir(), 'gantry-'));
  private readonly reaper: ChildProcess;
  private closed = false;

  constructor() {
    mkdirSync(this.path('logs'));
    const removes = process.env.GANTRY_KEEP_LAB_FILES ? [] : [this.directory];
    this.reaper = spawn(toolPath('node'), [join(ROOT, 'dist/lab/support/reaper.js'), ...removes], {
      stdio: ['pipe', 'ignore', 'ignore'],
      detached: true,
    });
  }

  path(...parts: string[]): string {
    return join(this.directory, ...parts);
  }

  logPath(name: string): string {
    return this.path('logs', `${name}.log`);
  }

  readLog(name: string): string {
    return existsSync(this.logPath(name)) ? readFileSync(this.logPath(name), 'utf8') : '';
  }

  daemon(name: string, launch: Launch): Daemon {
    return new Daemon(this, name, launch);
  }

  adopt(child: ChildProcess): ChildProcess {
    if (this.closed) child.kill('SIGKILL');
    else if (child.pid) this.reaper.stdin?.write(`+${child.pid}\n`);
    return child.on('exit', () => this.closed || this.reaper.stdin?.write(`-${child.pid}\n`));
  }

  /** Runs a command to its end. A non-zero exit is a result, not an error. */
  run({ command, args, env, cwd }: Launch): Promise<Ran> {
    return new Promise((resolve) => {
      const options = { env: { HOME: this.directory, PATH: process.env.PATH, ...env }, cwd, maxBuffer: 64 << 20 };
      this.adopt(
        execFile(command, args, options, (error, stdout, stderr) =>
          resolve({ code: error ? Number(error.code ?? 1) || 1 : 0, stdout, stderr }),
        ),
      );
    });
  }

  async close(): Promise<void> {
    if (this.closed) return;
    this.closed = true;
    this.reaper.stdin?.end();
    await once(this.reaper, 'exit');
  }
}

export function succeeded(ran: Ran): string {
  if (ran.code !== 0) throw new Error(`exit code ${ran.code}: ${ran.stderr}${ran.stdout}`);
  return ran.stdout;
}
