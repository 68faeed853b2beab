/** Carries out commands on the host, and knows the host's facts. Each command reads the state first, so it can be repeated. */
import { setTimeout as sleep } from 'node:timers/promises';
import {
  ignoresLock,
  MAX_LISTED_RELEASES,
  AGENT_VERSION,
  type HostFacts,
  type HostSettings,
} from '../domain/protocol/index.js';
import { errorMessage } from '../domain/lib/text.js';
import { HostRefusal, type HostApi } from './host-api.js';
import type { Os, UpdateStatus } from './host-replies.js';

/** Long enough for another client's download to end. */
const CHECK_TIMEOUT_MS = 10 * 60_000;
/** The pauses between refreshes while the host's choice contradicts its lock, before that is reported. */
const RENDER_WAITS_MS = [250, 750, 2000, 3000, 4000];
/** Nothing shows whether ignore-waves was rendered, so every change is committed once more, at this check after it. */
const SECOND_COMMIT_AT_CHECK = 3;

/** The repository has moved on since the command was written. */
export class Superseded extends HostRefusal {}

export class Updater {
  /** A host renders a committed setting some time later, or never, so the first checks after a change prove little. */
  checksSinceChange = Infinity;
  private lockIgnored = false;
  private settings: HostSettings = {};
  private lastCheck: HostFacts['check'];

  constructor(
    private readonly host: HostApi,
    private readonly os: Os,
    private readonly bootId: string,
    private readonly signal: AbortSignal,
  ) {}

  private get status(): UpdateStatus | undefined {
    return this.host.latest;
  }

  private get lockedDown(): boolean {
    return this.settings.versionLock === undefined;
  }

  facts(): HostFacts {
    return {
      bootId: this.bootId,
      ...this.os,
      ...this.settings,
      check: this.lastCheck,
      available: this.status?.available.slice(0, MAX_LISTED_RELEASES) ?? [],
      chosen: this.status?.chosen,
      staged: this.staged(),
      armed: this.status?.state === 'Ready' || this.host.armedOutsideApi,
      agentVersion: AGENT_VERSION,
    };
  }

  /** Puts `wanted` into force and looks for updates. A failure becomes a fact; nothing is thrown. */
  async check(wanted: HostSettings, deadline = performance.now() + CHECK_TIMEOUT_MS): Promise<boolean> {
    try {
      const changed = await this.applySettings(wanted, deadline);
      if (changed) this.doubtSettings();
      await this.refresh(deadline);
      if (changed || !this.lockIgnored) await this.awaitLock(deadline);
      this.lockIgnored = ignoresLock(this.facts());
      this.checksSinceChange += 1;
      // A commit has the host render its settings, even if it changes none.
      if (this.lockIgnored || this.checksSinceChange === SECOND_COMMIT_AT_CHECK)
        await this.commitAgain(wanted, deadline);
      this.lastCheck = { ok: true };
    } catch (error) {
      this.lastCheck = { ok: false, error: errorMessage(error) };
    }
    return this.lastCheck.ok;
  }

  doubtSettings(): void {
    this.checksSinceChange = 0;
  }

  /** A key that Gantry has not borrowed is its owner's, who may have changed it since the refresh began. */
  private async commitAgain(wanted: HostSettings, deadline: number): Promise<void> {
    const borrows = Object.keys(wanted).length > 0;
    await this.commit(borrows ? wanted : { versionLock: (await this.host.settings(deadline)).versionLock }, deadline);
  }

  /** False on a host in lockdown, which can begin at any moment. Such a host still takes the update that it chooses. */
  private async commit(settings: HostSettings, deadline: number): Promise<boolean> {
    if (this.lockedDown) return false;
    try {
      await this.host.changeSettings(settings, deadline);
      return true;
    } catch (error) {
      this.settings = await this.host.settings(deadline);
      if (this.settings.versionLock !== undefined) throw error;
      return false;
    }
  }

  private async awaitLock(deadline: number): Promise<void> {
    for (const waitMs of RENDER_WAITS_MS) {
      if (!ignoresLock(this.facts())) return;
      this.doubtSettings();
      await sleep(waitMs, undefined, { signal: this.signal });
      await this.refresh(deadline);
    }
  }

  private lacks(wanted: HostSettings): boolean {
    return Object.entries(wanted).some(([key, value]) => this.settings[key as keyof HostSettings] !== value);
  }

  async stage(version: string, deadline: number): Promise<void> {
    await this.refresh(deadline);
    // Before any way out: the node is in service, and this command may have replaced a disarm.
    await this.disarm(deadline);
    if (this.host.lastPrepare && this.staged() === version) return;
    if (this.status?.chosen !== version)
      throw new Superseded(`the host now chooses ${this.status?.chosen ?? 'no update'}`);
    const { confirmed } = await this.host.act('prepare', deadline);
    if (!confirmed) throw new HostRefusal('the host recorded no result for the download');
    const wrote = this.staged();
    if (wrote === version) return;
    await this.refresh(deadline);
    throw new Superseded(`the host wrote ${wrote ?? 'nothing'} instead of ${version}`);
  }

  async activate(version: string, deadline: number): Promise<void> {
    await this.refresh(deadline);
    if (this.staged() !== version)
      throw new Superseded(`the spare partition holds ${this.staged() ?? 'no known image'}`);
    if (!this.status?.available.includes(version)) throw new Superseded(`${version} has been withdrawn`);
    if (this.facts().armed) return;
    try {
      await this.host.act('activate', deadline);
      if (!this.facts().armed) throw new HostRefusal('the host did not activate the update');
    } catch (error) {
      // The host's status does not notice a spare partition that has become invalid, so the next try downloads again.
      if (error instanceof HostRefusal) this.host.lastPrepare = undefined;
      throw error;
    }
  }

  async disarm(deadline: number): Promise<void> {
    await this.host.status(deadline);
    if (this.host.armedOutsideApi) return this.overwriteSpare(deadline);
    if (!this.facts().armed) return;
    await this.host.act('deactivate', deadline);
    if (this.facts().armed) throw new HostRefusal('the host did not deactivate the update');
  }

  /** The API deactivates only what it has activated. But a download leaves the spare partition inactive. */
  private async overwriteSpare(deadline: number): Promise<void> {
    await this.refresh(deadline);
    if (this.status?.chosen) await this.host.act('prepare', deadline);
    if (this.facts().armed)
      throw new HostRefusal('the host has an update that was activated outside its API, and none to download over it');
  }

  /** Only if the next boot would be `version`. `stillWanted` is asked last, because waiting for the host's lock can outlast an order. */
  reboot(version: string, deadline: number, stillWanted: () => boolean): Promise<void> {
    return this.host.reboot(deadline, async () => {
      await this.host.status(deadline);
      const next = this.facts().armed ? this.staged() : this.os.version;
      if (next !== version)
        throw new HostRefusal(
          version === this.os.version ? 'an update has been activated' : `${version} is not activated`,
        );
      if (!stillWanted()) throw new HostRefusal('the order has expired or was withdrawn');
    });
  }

  /** After a restart the agent has not seen the prepare, and can only pass on the host's claim. */
  private staged(): string | undefined {
    const { lastPrepare, armedOutsideApi } = this.host;
    if (armedOutsideApi) return undefined;
    return this.status?.staging && (lastPrepare ? lastPrepare.wrote : this.status.staging);
  }

  /** A failed refresh keeps the old lists, so only a confirmed one counts. */
  private async refresh(deadline: number): Promise<void> {
    await this.host.status(deadline);
    // The host's owner may have changed them, and a choice can only be judged by the settings that it was made under.
    this.settings = await this.host.settings(deadline);
    for (let tries = 0; tries < 3; tries++) if ((await this.host.act('refresh', deadline)).confirmed) return;
    throw new HostRefusal('the host recorded no result for the update check');
  }

  private async applySettings(wanted: HostSettings, deadline: number): Promise<boolean> {
    if (Object.keys(wanted).length === 0) return false;
    this.settings = await this.host.settings(deadline);
    if (!this.lacks(wanted) || !(await this.commit(wanted, deadline))) return false;
    this.settings = { ...this.settings, ...wanted };
    return true;
  }
}
