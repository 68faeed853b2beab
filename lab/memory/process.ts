/** A worker or an apiserver in the lab's process, with a connection, a cache and a log of its own. */
import { setMaxListeners } from 'node:events';
import pino from 'pino';
import { policiesOf } from '../../domain/config/policies.js';
import { DEFAULT_NAMESPACE } from '../../domain/model/names.js';
import { topics } from '../../kube/changes.js';
import { kubeOver } from '../../kube/index.js';
import { ConfigFile } from '../../runtime/config-file.js';
import type { Service } from '../../runtime/process.js';
import { MemoryClient, type MemoryApi } from './api.js';
import { setTimeout as sleep } from './timers.js';

/** As `runService` gives it. */
const SHUTDOWN_GRACE_MS = 10_000;

export class MemoryProcess {
  log = '';
  private running?: { service: Service; client: MemoryClient; life: AbortController; ended: Promise<void> };

  constructor(
    readonly component: 'worker' | 'apiserver',
    private readonly api: MemoryApi,
    private readonly configFile: string,
    private readonly main: (service: Service) => Promise<void>,
  ) {}

  get isRunning(): boolean {
    return this.running !== undefined;
  }

  /** Returns once it watches the cluster, or has been stopped. */
  async start(): Promise<void> {
    const [life, client] = [new AbortController(), new MemoryClient(this.api)];
    setMaxListeners(0, life.signal);
    const format = { base: undefined, timestamp: pino.stdTimeFunctions.isoTime };
    const log = pino(format, { write: (line) => void (this.log += line) });
    const config = new ConfigFile(this.configFile, log, this.component);
    const kube = kubeOver(client, DEFAULT_NAMESPACE, log);
    const service = { log, kube, config, ...policiesOf(config), now: client.clock.now, signal: life.signal };
    this.running = { service, client, life, ended: this.main(service) };
    await kube.cache.whenLive(life.signal).catch(() => undefined);
  }

  async stop(signal: 'SIGTERM' | 'SIGKILL' = 'SIGKILL'): Promise<void> {
    const { running } = this;
    this.running = undefined;
    running?.life.abort();
    if (signal === 'SIGTERM') await Promise.race([running?.ended, sleep(SHUTDOWN_GRACE_MS)]);
    running?.client.disconnect();
  }

  reloadConfig(): void {
    const service = this.running?.service;
    if (service?.config.reload()) service.kube.cache.changes.announce(topics.config, topics.any);
  }
}
