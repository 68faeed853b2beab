/** Bottlerocket's API on its unix socket. */
import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import type { HostSettings } from '../domain/protocol/index.js';
import { oneLine } from '../domain/lib/text.js';
import {
  failureText,
  parseOs,
  parseSettings,
  parseUpdateStatus,
  writtenVersion,
  type Os,
  type UpdateStatus,
} from './host-replies.js';
import { send, type RawReply } from './http.js';

// An import would read every export, and one of them loads all of `fetch`.
const { request } = process.getBuiltinModule('node:http');

const REQUEST_TIMEOUT_MS = 30_000;
/** The host restarts its API within 5 s. */
const STALE_SOCKET_MS = 30_000;
/** With these answers the host has not carried the request out, so it is asked again. The text is for giving up. */
const NOT_NOW: Record<number, string> = {
  408: "the host's API is still busy with another client's request",
  423: "the host's update lock is still held",
};

const ACTIONS = {
  refresh: 'refresh-updates',
  prepare: 'prepare-update',
  activate: 'activate-update',
  deactivate: 'deactivate-update',
};

/** The host gave an answer, and it was no. */
export class HostRefusal extends Error {}

/** The host was still busy or locked at the deadline. */
class HostTimeout extends HostRefusal {}

/** Trying again cannot mend this. */
export class StaleSocket extends Error {}

/** The deadline of a request that belongs to no command. */
const soon = (): number => performance.now() + REQUEST_TIMEOUT_MS;

function expectSuccess({ status, body }: RawReply, what: string): string {
  if (status >= 300) throw new HostRefusal(`${what} answered ${status}: ${oneLine(body)}`);
  return body;
}

export class HostApi {
  /** The last prepare that was seen in the host's single result slot, whoever asked for it. */
  lastPrepare?: { wrote: string | undefined };
  /** The last status that was read. */
  latest?: UpdateStatus;
  /** A download clears the spare partition's boot flag, but the host's status goes on showing the old flag. */
  private bootFlagIsStale = false;
  /** Since when the socket has refused every connection. */
  private refusedSince?: number;

  constructor(
    private readonly socketPath: string,
    private readonly signal: AbortSignal,
    private readonly staleSocketMs = STALE_SOCKET_MS,
  ) {}

  /** A restarted host API makes a new socket file, which only a new container gets to see. */
  get socketIsStale(): boolean {
    return performance.now() - (this.refusedSince ?? Infinity) > this.staleSocketMs;
  }

  expectLiveSocket(): void {
    if (this.socketIsStale)
      throw new StaleSocket(
        `the host's socket has refused connections for ${this.staleSocketMs / 1000}s; exiting so that it is mounted again`,
      );
  }

  /** Something like `updog update` has activated an image, and the API neither names it nor can deactivate it. */
  get armedOutsideApi(): boolean {
    return this.latest?.activeBootsNext === false && this.latest.state !== 'Ready' && !this.bootFlagIsStale;
  }

  async os(): Promise<Os> {
    const reply = await this.ask('GET', '/os', soon());
    return parseOs(expectSuccess(reply, 'GET /os'));
  }

  /** Empty if the host hides them, as it does from the moment that it is locked down. */
  async settings(deadline: number): Promise<HostSettings> {
    const { status, body } = await this.ask('GET', '/settings?prefix=updates', deadline);
    return status >= 300 ? {} : parseSettings(body);
  }

  /** In a transaction of its own, so that no other client's pending edits are committed with it. */
  async changeSettings({ versionLock, ignoreWaves }: HostSettings, deadline: number): Promise<void> {
    const tx = `gantry-${randomUUID()}`;
    const updates = { 'version-lock': versionLock, 'ignore-waves': ignoreWaves };
    expectSuccess(await this.ask('PATCH', `/settings?tx=${tx}`, deadline, { updates }), 'changing settings');
    const committed = await this.ask('POST', `/tx/commit_and_apply?tx=${tx}`, deadline);
    if (committed.status >= 300) await this.ask('DELETE', `/tx?tx=${tx}`, deadline);
    expectSuccess(committed, 'committing settings');
  }

  /** Undefined after a boot, until the first action. */
  async status(deadline: number): Promise<UpdateStatus | undefined> {
    const reply = await this.ask('GET', '/updates/status', deadline);
    const status =
      reply.status === 404 ? undefined : parseUpdateStatus(expectSuccess(reply, 'reading the update status'));
    if (status?.last?.type === 'prepare') {
      this.lastPrepare = { wrote: status.last.ok ? writtenVersion(status.last.stderr) : undefined };
    }
    if (status?.activeBootsNext !== false) this.bootFlagIsStale = false;
    return (this.latest = status);
  }

  /**
   * Runs an action to its end: the 204 says only that it has begun. `confirmed` is false when another client overwrote
   * the result or the host's worker died, and then only the state can tell what happened.
   */
  async act(action: keyof typeof ACTIONS, deadline: number): Promise<{ confirmed: boolean }> {
    const before = (await this.status(deadline))?.last?.timestamp;
    const downloads = action === 'prepare';
    if (downloads) this.lastPrepare = { wrote: undefined };
    expectSuccess(await this.ask('POST', `/actions/${ACTIONS[action]}`, deadline), action);
    const status = await this.status(deadline).catch((error: unknown) => {
      // The lock is most likely held by this very download.
      throw downloads && error instanceof HostTimeout ? new HostRefusal('the download did not finish in time') : error;
    });
    if (!status) throw new HostRefusal(`the host has no update status after ${action}`);
    const { last } = status;
    const confirmed = last !== undefined && last.timestamp !== before && last.type === action;
    if (confirmed && !last.ok) throw new HostRefusal(failureText(last.stderr) || `${action} failed`);
    if (confirmed && downloads && this.lastPrepare?.wrote) this.bootFlagIsStale = !status.activeBootsNext;
    return { confirmed };
  }

  /**
   * `expectSafe` runs before every request, because a busy host can outlast an order. The reply races with the shutdown,
   * so a cut connection is no failure.
   */
  async reboot(deadline = soon(), expectSafe?: () => Promise<void>): Promise<void> {
    const reply = await this.untilTaken(deadline, async () => {
      await expectSafe?.();
      return this.call('POST', '/actions/reboot').catch((error: unknown) => {
        const neverSent = (error as NodeJS.ErrnoException).syscall === 'connect';
        if (neverSent) throw error;
        return { status: 204, headers: {}, body: '' };
      });
    });
    expectSuccess(reply, 'reboot');
  }

  private ask(method: string, path: string, deadline: number, json?: unknown): Promise<RawReply> {
    return this.untilTaken(deadline, () => this.call(method, path, json));
  }

  private async untilTaken(deadline: number, attempt: () => Promise<RawReply>): Promise<RawReply> {
    for (let delayMs = 10; ; delayMs = Math.min(delayMs * 1.3, 500)) {
      const reply = await attempt();
      const notNow = NOT_NOW[reply.status];
      if (!notNow) return reply;
      if (performance.now() > deadline) throw new HostTimeout(notNow);
      await sleep(delayMs, undefined, { signal: this.signal });
    }
  }

  /** A connection for each request: the host closes idle ones, and a reused one could lose an action. */
  private async call(method: string, path: string, json?: unknown): Promise<RawReply> {
    const { socketPath, signal } = this;
    try {
      const reply = await send(request, { socketPath, method, path, agent: false, signal }, REQUEST_TIMEOUT_MS, json);
      this.refusedSince = undefined;
      return reply;
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code === 'ECONNREFUSED') this.refusedSince ??= performance.now();
      throw error;
    }
  }
}
