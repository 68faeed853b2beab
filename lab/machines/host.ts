/** A simulated Bottlerocket host API: the update lock, asynchronous commands, two partitions and settings. */
import { once } from 'node:events';
import { rmSync } from 'node:fs';
import { createServer, type Server } from 'node:http';
import { text } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { lockdownReply, parsePatch, settingKeys, type Reply, type Settings } from './host-settings.js';
import type { Repository } from './repository.js';

export const VARIANT = 'aws-k8s-1.34';
const COMMAND_MS = 15;
const RENDER_MS = 150;
const METADATA_URL = `https://updates.invalid/2020-07-07/${VARIANT}/x86_64/`;
const TARGETS_URL = 'https://updates.invalid/targets/';
const IMAGE_HASH = 'dbdaaa97e76c270dcd1c764cba6566ce9c0d188960159329b6c1e95cd9476827';
const SETTINGS_ROUTE = /^((GET|PATCH) \/settings|(GET|DELETE) \/tx|GET \/v2\/tx|POST \/tx\/commit_and_apply)$/;
const FIXED_SETTINGS = {
  seed: 1234,
  'metadata-base-url': METADATA_URL,
  'targets-base-url': TARGETS_URL,
};

type HostCommand = 'refresh' | 'prepare' | 'activate' | 'deactivate';
type State = 'Idle' | 'Available' | 'Staged' | 'Ready';

const ALLOWED_IN: Record<HostCommand, State[]> = {
  refresh: ['Idle', 'Available', 'Staged', 'Ready'],
  prepare: ['Available', 'Staged'],
  activate: ['Staged'],
  deactivate: ['Ready'],
};

export interface HostFaults {
  noEgress?: boolean;
  /** The metadata can be fetched, but a download breaks off. */
  imagesFail?: boolean;
  /** How long a committed setting takes to reach the updater. The commit succeeds either way. */
  renderMs?: number | 'never';
  /** Commands that are accepted and then record a failure. */
  failing?: HostCommand[];
  /** What those commands print. */
  stderr?: string;
  /** Another client holds the update lock. */
  locked?: boolean;
  /** Whether a request, such as `GET /os`, waits too long behind another client's. It is then not carried out. */
  busy?: (route: string) => boolean;
  /** Settings can be neither read nor changed. */
  lockedDown?: boolean;
  corruptStatus?: boolean;
  /** The image was built without in-place updates. */
  noUpdater?: boolean;
  reboot?: 'ignored' | 'refused' | 'noReply';
  /** Runs as a command begins its work, and may hold it up. */
  before?: (command: HostCommand) => void | Promise<void>;
}

export interface HostOptions {
  arch?: string;
  name: string;
  socketPath: string;
  version: string;
  repository: Repository;
  stageMs: number;
  /** The API has been asked to reboot. `obeys` is false under a fault that makes it do nothing. */
  onReboot: (obeys: boolean) => Promise<void>;
}

interface Status {
  state: State;
  available: string[];
  chosen?: string;
  staging?: string;
  /** Read from the disk when the status is created. After that only activate and deactivate change it. */
  activeBootsNext: boolean;
  last?: object;
}

function fetchFailure(url: string, query: string): string {
  return `Failed to fetch ${url}: Transport 'other' error fetching '${url}?${query}': error sending request for url (${url}?${query})`;
}

export class Host {
  faults: HostFaults = {};
  version: string;
  settings: Settings = { 'version-lock': 'latest', 'ignore-waves': false };
  readonly transactions = new Map<string, Partial<Settings>>();
  /** Every action that was accepted, and every version that was really activated. */
  readonly commands: string[] = [];
  readonly activated: string[] = [];
  lockedReplies = 0;
  /** What the updater reads, which trails the committed settings. */
  private applied = this.settings;
  private readonly weakTransactions = new Set<string>();
  private spare?: { version: string; nextToBoot: boolean };
  private status?: Status;
  private running?: object;
  private server?: Server;

  constructor(private readonly options: HostOptions) {
    this.version = options.version;
  }

  get armed(): boolean {
    return this.spare?.nextToBoot ?? false;
  }

  /** As the host's owner would. */
  setLock(lock: string): void {
    this.applied = this.settings = { ...this.settings, 'version-lock': lock };
  }

  /** As `updog update` in a shell on the host does, without the API's knowledge. */
  armWithUpdog(version: string): void {
    this.spare = { version, nextToBoot: true };
    this.activated.push(version);
  }

  /** The bootloader's part: returns the version that was tried, if a new one was. */
  boot(): string | undefined {
    const tried = this.armed ? this.spare?.version : undefined;
    if (tried && this.options.repository.defectOf(tried) !== 'fallsBack') this.version = tried;
    if (tried) this.spare = undefined;
    this.status = this.running = undefined;
    this.transactions.clear();
    this.weakTransactions.clear();
    this.applied = this.settings;
    return tried;
  }

  async listen(): Promise<void> {
    rmSync(this.options.socketPath, { force: true });
    this.server = createServer((request, response) => {
      const reply = text(request).then((body) => this.answer(String(request.method), request.url ?? '', body));
      reply.then(
        ([status, body, contentType = typeof body === 'object' ? 'application/json' : undefined]) => {
          if (contentType) response.setHeader('content-type', contentType);
          response.writeHead(status).end(typeof body === 'object' ? JSON.stringify(body) : body);
        },
        () => response.destroy(),
      );
    });
    await once(this.server.listen(this.options.socketPath), 'listening');
  }

  close(): void {
    this.running = undefined;
    this.server?.close().closeAllConnections();
    this.server = undefined;
  }

  /** Rejects if the host goes down before it answers. */
  async answer(method: string, path: string, body: string): Promise<Reply> {
    const url = new URL(path, 'http://host');
    const route = `${method} ${url.pathname}`;
    if (this.faults.busy?.(route)) return [408];
    const action = /^POST \/actions\/(?:(refresh)-updates|(prepare|activate|deactivate)-update)$/.exec(route);
    if (action) return this.accept((action[1] ?? action[2]) as HostCommand);
    if (route === 'GET /os')
      return [
        200,
        {
          pretty_name: this.osImage,
          variant_id: VARIANT,
          version_id: this.version,
          build_id: '0a1b2c3d',
          arch: this.options.arch ?? 'x86_64',
        },
      ];
    if (route === 'GET /updates/status') return this.readStatus();
    if (route === 'POST /actions/reboot') return this.reboot();
    if (route === 'POST /actions/lockdown') {
      this.faults.lockedDown = true;
      return [204];
    }
    return SETTINGS_ROUTE.test(route) ? this.handleSettings(route, url.searchParams, body) : [404];
  }

  get osImage(): string {
    return `Bottlerocket OS ${this.version} (${VARIANT})`;
  }

  private handleSettings(route: string, query: URLSearchParams, body: string): Reply {
    const tx = query.get('tx') ?? 'default';
    if (this.faults.lockedDown) return lockdownReply(route, tx);
    const pending = this.transactions.get(tx);
    const settings = pending ? { updates: pending } : {};
    switch (route) {
      case 'GET /settings': {
        const prefix = query.get('prefix');
        if (prefix === '') return [400, "Input 'prefix' cannot be empty"];
        return [200, 'updates'.startsWith(prefix ?? '') ? { updates: { ...FIXED_SETTINGS, ...this.settings } } : {}];
      }
      case 'GET /tx':
        return [200, settings];
      case 'GET /v2/tx': {
        const strength = this.weakTransactions.has(tx) ? '"weak"' : '"strong"';
        return [
          200,
          { settings, metadata: Object.fromEntries(settingKeys(pending).map((key) => [key, { strength }])) },
        ];
      }
      case 'DELETE /tx':
        this.transactions.delete(tx);
        this.weakTransactions.delete(tx);
        return [200, settingKeys(pending)];
      case 'PATCH /settings': {
        const patch = parsePatch(body);
        if (Array.isArray(patch)) return patch;
        if (Object.keys(patch).length > 0) this.transactions.set(tx, { ...pending, ...patch });
        if (query.get('strength') === 'weak') this.weakTransactions.add(tx);
        return [204];
      }
      default:
        return this.commit(tx);
    }
  }

  private commit(tx: string): Reply {
    const pending = this.transactions.get(tx);
    if (!pending) return [422, 'Tried to commit with no pending changes'];
    if (this.weakTransactions.has(tx))
      return [
        500,
        `Data store error during commit: Check constraint function rejected the transaction. Aborting commit : Cannot change setting ${settingKeys(pending)[0]} strength from strong to weak`,
      ];
    this.transactions.delete(tx);
    this.settings = { ...this.settings, ...pending };
    const { renderMs = RENDER_MS } = this.faults;
    if (renderMs !== 'never') setTimeout(() => (this.applied = this.settings), renderMs).unref();
    return [200, settingKeys(pending)];
  }

  private isLocked(): boolean {
    const locked = this.running !== undefined || this.faults.locked === true;
    this.lockedReplies += Number(locked);
    return locked;
  }

  private readStatus(): Reply {
    if (this.isLocked())
      return [
        423,
        'Unable to obtain shared lock for reading update status: Resource temporarily unavailable (os error 11)',
      ];
    if (this.faults.corruptStatus) return [500, 'Update dispatcher failed'];
    if (!this.status || this.faults.noUpdater)
      return [404, 'Update status is uninitialized, refresh-updates to initialize it'];
    const { state, available, chosen, staging, activeBootsNext, last } = this.status;
    const image = (version: string): object => ({ arch: this.options.arch ?? 'x86_64', version, variant: VARIANT });
    return [
      200,
      {
        update_state: state,
        available_updates: available,
        chosen_update: chosen ? image(chosen) : null,
        active_partition: { image: image(this.version), next_to_boot: activeBootsNext },
        staging_partition: staging ? { image: image(staging), next_to_boot: state === 'Ready' } : null,
        most_recent_command: last ?? null,
      },
    ];
  }

  private accept(command: HostCommand): Reply {
    if (this.faults.noUpdater)
      return [500, 'Unable to start the update dispatcher: No such file or directory (os error 2) '];
    if (this.isLocked()) return [423, 'Update lock held'];
    if (this.faults.corruptStatus) return [500, 'Update dispatcher failed'];
    const status = (this.status ??= { state: 'Idle', available: [], activeBootsNext: !this.armed });
    if (!ALLOWED_IN[command].includes(status.state))
      return [409, 'Update action not allowed according to update state'];
    if (command === 'prepare' && !status.chosen) return [404, 'Previously chosen Update no longer exists'];
    this.commands.push(command);
    void this.work(command, status);
    return [204];
  }

  private async work(command: HostCommand, status: Status): Promise<void> {
    const job = (this.running = {});
    await this.faults.before?.(command);
    await sleep(command === 'prepare' ? this.options.stageMs : COMMAND_MS);
    if (this.running !== job) return;
    let result: { cmd_status: string; exit_status: number; stderr: string };
    try {
      result = { cmd_status: 'Success', exit_status: 0, stderr: this.perform(command, status) };
    } catch (error) {
      result = { cmd_status: 'Failed', exit_status: 1, stderr: `${(error as Error).message}\n` };
      if (command === 'refresh' && status.state === 'Available') status.state = 'Idle';
    }
    const nanoseconds = `${process.hrtime.bigint() % 1_000_000n}`.padStart(6, '0');
    status.last = { cmd_type: command, timestamp: new Date().toISOString().replace('Z', `${nanoseconds}Z`), ...result };
    this.running = undefined;
  }

  /** Returns the command's stderr. */
  private perform(command: HostCommand, status: Status): string {
    const { repository, name } = this.options;
    if (this.faults.noEgress)
      throw new Error(
        `Metadata error: ${fetchFailure(`${METADATA_URL}2.root.json`, `seed=1234&version=${this.version}`)}`,
      );
    if (repository.expired) throw new Error('Metadata error: timestamp metadata is expired');
    if (this.faults.failing?.includes(command)) {
      if (command === 'prepare') this.spare = undefined;
      throw new Error(this.faults.stderr ?? `Failed to ${command} the update: No space left on device (os error 28)`);
    }
    const listed = repository.listedFor(name, this.applied['ignore-waves']);
    const choice = repository.choose(listed, this.version, this.applied['version-lock']);
    if (command === 'refresh') {
      Object.assign(status, { available: listed, chosen: choice });
      if (status.state === 'Idle' || status.state === 'Available') status.state = choice ? 'Available' : 'Idle';
      return '';
    }
    if (command === 'prepare') return this.prepare(status, choice);
    if (!this.spare)
      throw new Error(
        'Could not mark inactive partition for boot: Inactive partition /fakedisk/disk has not been marked valid for upgrade',
      );
    this.spare.nextToBoot = command === 'activate';
    status.activeBootsNext = !this.spare.nextToBoot;
    status.state = command === 'activate' ? 'Ready' : 'Staged';
    if (command === 'activate') this.activated.push(this.spare.version);
    return '';
  }

  /** It writes what it would choose now, and reports what it chose at the last refresh. */
  private prepare(status: Status, choice: string | undefined): string {
    const stderr = choice ? `Starting update to ${choice}\n` : 'No update required\n';
    if (choice) {
      if (this.options.repository.migrations?.includes(this.version) === false)
        throw new Error(`${stderr}Reached end of migration chain at ${choice} but target is ${this.version}`);
      this.spare = undefined;
      if (this.faults.imagesFail) {
        const query = `migrations=manifest.json&seed=1234&target=${choice}&version=${this.version}`;
        const failure = fetchFailure(`${TARGETS_URL}${IMAGE_HASH}.${choice}-root.ext4.lz4`, query);
        throw new Error(`${stderr}Failed writing update data to disk: ${failure}`);
      }
      this.spare = { version: choice, nextToBoot: false };
    }
    Object.assign(status, { state: 'Staged', staging: status.chosen });
    return stderr;
  }

  private async reboot(): Promise<Reply> {
    const fault = this.faults.reboot;
    this.commands.push('reboot');
    await this.options.onReboot(fault === undefined || fault === 'noReply');
    if (fault === 'noReply') throw new Error('the host went down before it answered');
    return fault === 'refused'
      ? [500, 'Failed to reboot, exit code: 1, stderr: Operation inhibited by "backup"\n']
      : [204];
  }
}
