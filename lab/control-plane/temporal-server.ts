import { rmSync } from 'node:fs';
import { freePort, type Daemon, type Supervisor } from '../support/processes.js';
import { toolPath } from '../support/tools.js';
import { eventually } from '../support/wait.js';

/** A file outlives a restart. With `synced`, each write also waits for the disk, as in a user's database. */
export type TemporalStorage = 'memory' | 'file' | 'synced';

/** The real `temporal server start-dev`. It keeps its ports across restarts. */
export class TemporalServer {
  readonly address: string;
  readonly uiUrl: string;
  private readonly daemon: Daemon;
  private readonly database: string;

  private constructor(
    supervisor: Supervisor,
    readonly port: number,
    readonly uiPort: number,
  ) {
    this.address = `127.0.0.1:${port}`;
    this.uiUrl = `http://127.0.0.1:${uiPort}`;
    this.database = supervisor.path('temporal.db');
    const args = [
      'server',
      'start-dev',
      '--ip=127.0.0.1',
      `--port=${port}`,
      `--ui-port=${uiPort}`,
      '--log-level=error',
      '--dynamic-config-value=system.enableActivityEagerExecution=true',
    ];
    const env = { HOME: supervisor.directory, TEMPORAL_VERSION_CHECK_DISABLED: '1', GOGC: '300' };
    this.daemon = supervisor.daemon('temporal', { command: toolPath('temporal'), args, env });
  }

  static async create(supervisor: Supervisor): Promise<TemporalServer> {
    return new TemporalServer(supervisor, await freePort(), await freePort());
  }

  get pid(): number | undefined {
    return this.daemon.pid;
  }

  async start(storage: TemporalStorage, dynamicConfig: Record<string, number> = {}): Promise<void> {
    const settings = Object.entries(dynamicConfig).map(([key, value]) => `--dynamic-config-value=${key}=${value}`);
    if (storage !== 'memory') settings.push(`--db-filename=${this.database}`);
    if (storage !== 'synced') settings.push('--sqlite-pragma=synchronous=OFF');
    this.daemon.start(settings);
    await eventually(
      'Temporal',
      async () => !this.pid || (await fetch(`${this.uiUrl}/api/v1/namespaces/default`)).ok,
      90_000,
      100,
    );
  }

  kill(): Promise<void> {
    return this.daemon.stop();
  }

  async loseDatabase(): Promise<void> {
    await this.kill();
    for (const suffix of ['', '-journal', '-wal', '-shm']) rmSync(this.database + suffix, { force: true });
  }
}
