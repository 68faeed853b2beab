/** The real Gantry on the simulated cluster: a worker, the apiserver, and an agent on every host. */
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { releaseKey, type Release } from '../../domain/model/fleet-state.js';
import { DEFAULT_NAMESPACE, shadowName, STATE_MAP } from '../../domain/model/names.js';
import type { Notice } from '../../domain/model/outbox.js';
import { isActive } from '../../domain/model/reasons.js';
import { stateView } from '../../kube/state-map.js';
import { paths } from '../../kube/paths.js';
import type { RawShadow } from '../../kube/views.js';
import { VARIANT } from '../machines/host.js';
import { APISERVER_HOST } from '../memory/apiserver.js';
import { MemoryInstallation } from '../memory/installation.js';
import { KubeApiserver } from '../memory/kube-apiserver.js';
import { listeners, type Listener } from '../memory/network.js';
import { MemoryTemporal } from '../memory/temporal-server.js';
import type { Values } from '../testbed/installation.js';
import { SteppedClock } from './clock.js';
import type { SimulatedCluster } from './cluster.js';
import { Hosts } from './hosts.js';
import { Mirror } from './mirror.js';
import { NEW, OLD, TICK_MS, type Machine } from './model.js';
import { Pace } from './pace.js';
import { holdIdlePolls, skipHeartbeats } from './shortcuts.js';

const RECEIVER_HOST = 'receiver.invalid';

export type ShadowStatus = NonNullable<RawShadow['status']>;

export class SimulatedGantry {
  readonly api = new KubeApiserver(() => Date.now());
  readonly mirror: Mirror;
  /** The release's halt, as `gantry-state` has it. */
  halt: Release['halt'];
  /** What its webhook has received. */
  readonly notices: Notice[] = [];
  /** Told whenever a node's phase or reason changes. */
  onStatus?: (nodeName: string, status: ShadowStatus) => void;
  private readonly pace = new Pace(this.api);
  private readonly clock;
  private readonly restoreHeartbeats = skipHeartbeats();
  private readonly directory = mkdtempSync(join(tmpdir(), 'gantry-simulation-'));
  private readonly installation;
  private readonly hosts;
  private readonly statuses = new Map<string, ShadowStatus>();

  /** It takes over the process's clock until `stop`, and publishes the release. */
  constructor(
    private readonly cluster: SimulatedCluster,
    values: Values,
    seed: number,
  ) {
    const { api, directory } = this;
    this.clock = new SteppedClock(cluster.now, seed);
    this.mirror = new Mirror(cluster, api);
    this.hosts = new Hosts(cluster, directory, ({ name }) =>
      api.remove(paths.shadows(DEFAULT_NAMESPACE, shadowName(name))),
    );
    this.hosts.repository.reset(OLD, NEW);
    api.imitatesHttp = false;
    api.on('change', ({ plural, object }) => {
      if (plural === 'bottlerocketshadows') this.noteStatus(object);
      if (plural === 'configmaps' && object.metadata.name === STATE_MAP) this.noteState(object);
    });
    writeFileSync((process.env.GANTRY_WEBHOOK_URL_FILE = join(directory, 'url')), `http://${RECEIVER_HOST}`);
    listeners.set(RECEIVER_HOST, ({ body }) => {
      this.notices.push(JSON.parse(String(body)) as Notice);
      return { status: 200 };
    });
    this.installation = new MemoryInstallation(api, new MemoryTemporal(), join(directory, 'config.yaml'), 1);
    this.installation.writeConfig(values);
    for (const process of this.installation.of('apiserver')) void process.start();
    listeners.set(APISERVER_HOST, holdIdlePolls(api, listeners.get(APISERVER_HOST) as Listener));
  }

  stop(): void {
    this.clock.stop();
    this.restoreHeartbeats();
    listeners.clear();
    delete process.env.GANTRY_WEBHOOK_URL_FILE;
    rmSync(this.directory, { recursive: true });
  }

  /** Shows Gantry the cluster as it is now, and lets it work until the cluster's next tick. */
  async tick(): Promise<void> {
    const { now, gantryDownUntil } = this.cluster;
    this.mirror.update();
    this.hosts.update();
    for (const worker of this.installation.of('worker')) {
      if (now < gantryDownUntil) void worker.stop();
      else if (!worker.isRunning) void worker.start();
    }
    const isUpdating = this.cluster.machines.some((machine) => this.isUpdating(machine));
    if (!this.pace.beginPolls(now, isUpdating)) this.clock.postponePolls();
    await this.clock.runUntil(now + TICK_MS);
  }

  /** As `kubectl get brs` shows it. */
  statusOf({ name }: Machine): ShadowStatus {
    return this.statuses.get(shadowName(name)) ?? {};
  }

  isUpdating(machine: Machine): boolean {
    return machine.cordoned || isActive(this.statusOf(machine).phase);
  }

  errors(): string[] {
    return [...this.hosts.agentErrors, ...this.installation.errors()];
  }

  private noteStatus({ metadata: { name = '' }, status = {} }: RawShadow): void {
    const before = this.statuses.get(name);
    this.statuses.set(name, status);
    if (before?.phase !== status.phase || before?.reason !== status.reason)
      this.onStatus?.(name.replace('brs-', ''), status);
  }

  private noteState(map: { data?: Record<string, string>; metadata: object }): void {
    // Parsing every write would be slow.
    if (Object.values(map.data ?? {}).some((text) => text.includes('"halt"')))
      this.halt ??= stateView(map).read().releases[releaseKey(VARIANT, NEW)]?.halt;
  }
}
