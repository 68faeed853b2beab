/** Reports the host's facts and carries out one command at a time. It decides nothing. */
import { readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Logger } from 'pino';
import { backoffMs, withJitter } from '../domain/lib/backoff.js';
import {
  DEFAULT_CHECK_INTERVAL_MS,
  ignoresLock,
  type CommandResult,
  type Order,
  type Orders,
} from '../domain/protocol/index.js';
import { errorMessage } from '../domain/lib/text.js';
import { ApiserverClient, ApiserverRefusal, type ApiserverAddress } from './apiserver-client.js';
import { HostApi, HostRefusal, StaleSocket } from './host-api.js';
import type { Os } from './host-replies.js';
import { Superseded, Updater } from './updater.js';

const DISARM_TIMEOUT_MS = 10 * 60_000;

export interface AgentOptions {
  apiserver: ApiserverAddress;
  hostSocket: string;
  /** How long the socket may refuse connections before the agent gives up. Default: 30 s. */
  staleSocketMs?: number;
  bootIdFile: string;
  log: Logger;
  signal: AbortSignal;
}

async function persist<T>(what: string, attempt: () => T | Promise<T>, { log, signal }: AgentOptions): Promise<T> {
  for (let failures = 1; ; failures++) {
    try {
      return await attempt();
    } catch (error) {
      signal.throwIfAborted();
      if (error instanceof StaleSocket) throw error;
      // The 1st, 2nd, 4th, 8th... failure, so that a long outage does not flood the log.
      if (Number.isInteger(Math.log2(failures))) log.warn(`cannot ${what}, will keep trying: ${errorMessage(error)}`);
      const asked = error instanceof ApiserverRefusal ? Math.min(error.retryAfterMs, 60_000) : 0;
      await sleep(withJitter(Math.max(asked, backoffMs(failures, 100, 4000))), undefined, { signal });
    }
  }
}

class Agent {
  private orders?: Orders & { receivedAt: number };
  private result?: CommandResult;
  /** Kept here too, because the command can be lost with its shadow. Only success or an activation ends it. */
  private owedDisarm?: Order;
  private reported = '';
  private reportedAt = 0;
  private reporting = Promise.resolve();
  private appliedSettings = '{}';
  private checkedAt = -Infinity;
  private failedChecks = 0;
  private jitter = 0;
  private wake?: () => void;

  constructor(
    private readonly options: AgentOptions,
    private readonly apiserver: ApiserverClient,
    private readonly host: HostApi,
    private readonly updater: Updater,
    private readonly bootId: string,
  ) {}

  async run(): Promise<never> {
    this.options.signal.addEventListener('abort', () => this.wake?.());
    // The boot is reported before the first check, which can take minutes: the node's uncordon waits for it.
    await this.report();
    return Promise.race([this.listen(), this.work()]);
  }

  private async listen(): Promise<never> {
    const { log } = this.options;
    for (;;) {
      const orders = await persist('fetch orders', () => this.apiserver.orders(this.orders?.revision), this.options);
      const { command } = orders;
      if (command?.bootId === this.bootId && command.id !== this.orders?.command?.id) {
        if (command.action === 'disarm') this.owedDisarm = command;
        if (command.action === 'activate') this.owedDisarm = undefined;
      }
      this.orders = { ...orders, receivedAt: performance.now() };
      if (orders.logLevel in log.levels.values || orders.logLevel === 'silent') log.level = orders.logLevel;
      this.wake?.();
      // From here, because the work may be waiting minutes for the host's lock.
      if (orders.reportWanted) await this.report({ evenIfUnchanged: true });
    }
  }

  private async work(): Promise<never> {
    for (;;) {
      this.options.signal.throwIfAborted();
      this.host.expectLiveSocket();
      const command = this.orders?.command;
      const settingsChanged = JSON.stringify(this.orders?.settings ?? {}) !== this.appliedSettings;
      if (settingsChanged || this.checkedAt === -Infinity) await this.check();
      else if (command && command.id !== this.result?.id) await this.carryOut(command);
      else if (this.nextCheckInMs() <= 0) {
        await this.check();
        await this.retryDisarm();
        // One report per interval, changed or not, shows that the agent lives.
        await this.report({ evenIfUnchanged: performance.now() - this.reportedAt >= this.intervalMs() });
      } else await this.idle(this.nextCheckInMs());
      await this.report();
    }
  }

  private async retryDisarm(): Promise<void> {
    const owed = this.owedDisarm;
    if (!owed) return;
    if (owed.id === this.orders?.command?.id) return this.carryOut(owed);
    // No result is reported, since that would replace the answer to the current command.
    await this.disarm(owed.id, Infinity).catch((error: unknown) => {
      this.options.log.warn({ command: owed.id }, `disarm ${owed.version} failed: ${errorMessage(error)}`);
    });
  }

  private async disarm(id: string, deadline: number): Promise<void> {
    await this.updater.disarm(Math.min(deadline, performance.now() + DISARM_TIMEOUT_MS));
    if (this.owedDisarm?.id === id) this.owedDisarm = undefined;
  }

  private intervalMs(): number {
    return Math.max(this.orders?.checkIntervalMs ?? DEFAULT_CHECK_INTERVAL_MS, 1000);
  }

  private nextCheckInMs(): number {
    // After a failure or a change of settings, checks come soon and then ever more rarely.
    const waitMs = backoffMs(this.failedChecks || this.updater.checksSinceChange, 2000, this.intervalMs());
    return this.checkedAt + withJitter(waitMs, this.jitter) - performance.now();
  }

  private async idle(ms: number): Promise<void> {
    let timer: NodeJS.Timeout | undefined;
    await new Promise<void>((resolve) => {
      this.wake = resolve;
      timer = setTimeout(resolve, Math.max(0, ms));
    });
    clearTimeout(timer);
  }

  private async check(): Promise<void> {
    const settings = this.orders?.settings ?? {};
    const before = JSON.stringify(this.updater.facts());
    this.failedChecks = (await this.updater.check(settings)) ? 0 : this.failedChecks + 1;
    this.options.signal.throwIfAborted();
    this.appliedSettings = JSON.stringify(settings);
    this.checkedAt = performance.now();
    this.jitter = Math.random();
    const facts = this.updater.facts();
    if (JSON.stringify(facts) === before) return;
    if (facts.check?.ok)
      this.options.log.info(`running ${facts.version}; the host chooses ${facts.chosen ?? 'no update'}`);
    else this.options.log.warn(`the update check failed: ${facts.check?.error}`);
  }

  private async carryOut(command: Order): Promise<void> {
    const { id, action, version } = command;
    const { log } = this.options;
    const deadline = (this.orders?.receivedAt ?? 0) + command.ttlMs;
    const stillWanted = (): boolean => this.orders?.command?.id === id && performance.now() < deadline;
    const attempt = async (): Promise<HostRefusal | undefined> => {
      try {
        if (command.bootId !== this.bootId) throw new HostRefusal('the command is for another boot');
        if (!stillWanted()) throw new HostRefusal('the command has expired or was withdrawn');
        await this.perform(command, deadline, stillWanted);
        return undefined;
      } catch (error) {
        if (error instanceof HostRefusal) return error;
        if (!this.host.socketIsStale) throw error;
        return new HostRefusal(errorMessage(error));
      }
    };
    const refusal = await persist(`reach the host to ${action}`, attempt, this.options);
    if (refusal) log.warn({ command: id }, `${action} ${version} failed: ${refusal.message}`);
    else log.info({ command: id }, `${action} ${version} done`);
    const state = refusal instanceof Superseded ? 'superseded' : 'failed';
    this.result = refusal ? { id, state, error: refusal.message } : { id, state: 'done' };
  }

  private async perform({ id, action, version }: Order, deadline: number, stillWanted: () => boolean): Promise<void> {
    switch (action) {
      case 'check':
        // Whoever asks for a check may have seen a setting fail to take effect.
        if (this.appliedSettings !== '{}' || ignoresLock(this.updater.facts())) this.updater.doubtSettings();
        return this.check();
      case 'stage':
        // Lets the worker tell a slow download from a dead agent.
        this.result = { id, state: 'running' };
        await this.report();
        return this.updater.stage(version, deadline);
      case 'activate':
        return this.updater.activate(version, deadline);
      case 'disarm':
        return this.disarm(id, deadline);
      case 'reboot':
        return this.updater.reboot(version, deadline, stillWanted);
      default:
        throw new HostRefusal(`this agent does not know the action ${action}`);
    }
  }

  /** One at a time, so that an older report cannot land on a newer one. */
  private report({ evenIfUnchanged = false } = {}): Promise<void> {
    return (this.reporting = this.reporting.then(async () => {
      const report = { host: { ...this.updater.facts(), checkIntervalMs: this.intervalMs() }, result: this.result };
      const text = JSON.stringify(report);
      if (text === this.reported && !evenIfUnchanged) return;
      await persist('report', () => this.apiserver.report(report), this.options);
      this.reported = text;
      this.reportedAt = performance.now();
    }));
  }
}

/** Runs until the signal is aborted, and then rejects. */
export async function runAgent(options: AgentOptions): Promise<never> {
  const { signal } = options;
  const host = new HostApi(options.hostSocket, signal, options.staleSocketMs);
  const bootId = await persist('read the boot id', () => readFileSync(options.bootIdFile, 'utf8').trim(), options);
  const readOs = (): Promise<Os> => {
    host.expectLiveSocket();
    return host.os();
  };
  const os = await persist('reach the host', readOs, options);
  options.log.info(`started on ${os.version}, boot ${bootId}`);
  const apiserver = new ApiserverClient(options.apiserver, signal);
  return new Agent(options, apiserver, host, new Updater(host, os, bootId, signal), bootId).run();
}
