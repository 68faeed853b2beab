/** A cluster as plain objects, with a scheduler, controllers and kubelets that move when its clock does. */
import { MINUTE, SECOND } from '../../domain/lib/time.js';
import type { PodView } from '../../domain/model/cluster.js';
import { aPod, NOW } from '../memory/fixtures.js';

export const TICK_MS = 15 * SECOND;
const PODS_PER_NODE = 14;
/** How long a silent node still reads as Ready. */
const NODE_GRACE_MS = 45 * SECOND;

/** What a machine's kubelet and the control plane say of it. */
interface NodeFacts {
  name: string;
  labels: Record<string, string>;
  createdAt: number;
  ready: boolean;
  readyChangedAt: number;
  bootId: string;
  osVersion: string;
  /** Those that the device plugin has registered. */
  gpus: number;
  taints: string[];
  leaving?: boolean;
}

export interface Machine {
  node: NodeFacts;
  /** These three come from its Node in the API. */
  uid: string;
  cordoned: boolean;
  annotations: Record<string, string>;
  version: string;
  /** What it ran before its last update. */
  previousVersion: string;
  gpus: number;
  /** Some defects show on one kind of hardware only. */
  rareHardware: boolean;
  bootedAt: number;
  /** Set while it is down. `until` is Infinity if it does not come back. */
  down?: { since: number; until: number };
}

export interface App {
  name: string;
  kind: 'Deployment' | 'StatefulSet' | 'DaemonSet';
  replicas: number;
  /** The second, while a rollout is under way or stuck. */
  revisions: [current: number, next?: number];
  brokenRevision?: number;
  startMs: number;
  /** Without a readiness probe, a pod is Ready whenever it runs. */
  probed: boolean;
  needsGpu?: boolean;
  /** How long a container runs before it crashes by itself, on average. */
  flakyMs?: number;
  /** Its dependencies never fail. */
  sheltered?: boolean;
  outage?: { until: number; crashes: boolean };
}

export interface Pod {
  view: PodView;
  app: App;
  revision: number;
  restarts: number;
  crashesInARow: number;
  lastExitAt?: number;
  lastRunMs?: number;
  /** When its container started, or else when it will. */
  startAt: number;
  running: boolean;
  /** This run's length, if the app is flaky. */
  runsForMs: number;
}

/** What a release does to a pod. A number is how long it runs before it crashes. */
export type Ailment = number | 'unready' | 'rejected' | undefined;

export class SimulatedCluster {
  now = NOW;
  machines: Machine[] = [];
  pods: Pod[] = [];
  readonly apps: App[] = [];
  ailment: (pod: Pod, machine: Machine) => Ailment = () => undefined;
  private made = 0;

  constructor(readonly random: () => number) {}

  between(low: number, high: number): number {
    return low + this.random() * (high - low);
  }

  pick<T>(items: T[]): T | undefined {
    return items[Math.floor(this.random() * items.length)];
  }

  /** True once in `meanMs`, on average. */
  happens(meanMs: number): boolean {
    return this.random() < TICK_MS / meanMs;
  }

  podsOn({ node }: Machine): Pod[] {
    return this.pods.filter((pod) => pod.view.nodeName === node.name);
  }

  addMachine(version: string, labels: Record<string, string>, gpus: number, rareHardware: boolean): void {
    const { now } = this;
    const name = `node-${++this.made}`;
    const boot = { ready: true, readyChangedAt: now, bootId: `boot-${now}`, osVersion: version };
    this.machines.push({
      node: { name, labels, createdAt: now, ...boot, gpus, taints: [] },
      uid: '',
      cordoned: false,
      annotations: {},
      version,
      previousVersion: version,
      gpus,
      rareHardware,
      bootedAt: now,
    });
  }

  removeMachine(machine: Machine): void {
    this.machines = this.machines.filter((other) => other !== machine);
    this.removePods(this.podsOn(machine));
  }

  removePods(gone: Pod[]): void {
    this.pods = this.pods.filter((pod) => !gone.includes(pod));
  }

  powerOff(machine: Machine, forMs: number): void {
    machine.down = { since: this.now, until: this.now + forMs };
  }

  crash(pod: Pod): void {
    pod.crashesInARow = this.now - pod.startAt > 10 * MINUTE ? 0 : pod.crashesInARow + 1;
    const backoffMs = Math.min(5 * MINUTE, 5 * SECOND * 2 ** pod.crashesInARow);
    Object.assign(pod, {
      running: false,
      lastExitAt: this.now,
      lastRunMs: this.now - pod.startAt,
      startAt: this.now + backoffMs,
    });
  }

  tick(): void {
    this.now += TICK_MS;
    for (const machine of this.machines) this.runMachine(machine);
    for (const app of this.apps) this.reconcile(app);
    for (const pod of this.pods) if (!pod.view.nodeName) this.schedule(pod);
    for (const machine of this.machines) for (const pod of this.podsOn(machine)) this.runPod(pod, machine);
  }

  private runMachine(machine: Machine): void {
    const { now } = this;
    const { node, down } = machine;
    if (down && now >= down.until) {
      Object.assign(machine, { down: undefined, bootedAt: now });
      // A kubelet reports no device until the plugin has registered again.
      Object.assign(node, {
        bootId: `boot-${now}`,
        osVersion: machine.version,
        ready: true,
        readyChangedAt: now,
        gpus: 0,
      });
      for (const pod of this.podsOn(machine))
        Object.assign(pod, { running: false, crashesInARow: 0, lastExitAt: now - SECOND, startAt: now + TICK_MS });
    } else if (down && node.ready && now - down.since >= NODE_GRACE_MS)
      Object.assign(node, { ready: false, readyChangedAt: now });
    else if (!down && now - machine.bootedAt > MINUTE) node.gpus = machine.gpus;
  }

  private addPod(app: App, revision: number, nodeName?: string): void {
    const { now } = this;
    const owner = app.kind === 'Deployment' ? `ReplicaSet/${app.name}-${revision}` : `${app.kind}/${app.name}`;
    const view = aPod(`${app.name}-${++this.made}`, {
      workload: `shop/${owner}`,
      revision: app.kind === 'Deployment' ? undefined : `${revision}`,
      nodeBound: app.kind === 'DaemonSet',
      nodeName,
      phase: 'Pending',
      ready: false,
      createdAt: now,
      readyChangedAt: now,
    });
    this.pods.push({
      view,
      app,
      revision,
      restarts: 0,
      crashesInARow: 0,
      startAt: now + TICK_MS,
      running: false,
      runsForMs: 0,
    });
  }

  /** A rollout replaces one pod at a time, and stops while a new one is not Ready. */
  private reconcile(app: App): void {
    const [current, next] = app.revisions;
    const live = (): Pod[] => this.pods.filter((pod) => pod.app === app && !pod.view.rejected);
    const updated = live().filter(({ revision }) => revision === next);
    const old = live().filter(({ revision }) => revision !== next);
    if (next !== undefined && old.length === 0) app.revisions = [next];
    const advances =
      next !== undefined && updated.every(({ view }) => view.ready && this.now - view.readyChangedAt > MINUTE);
    if (advances) this.removePods([this.pick(old)].filter((pod) => pod !== undefined));
    const revision = advances || app.kind === 'DaemonSet' ? (next ?? current) : current;
    if (app.kind === 'DaemonSet') {
      const covered = new Set(live().map(({ view }) => view.nodeName));
      for (const { node } of this.machines) if (!covered.has(node.name)) this.addPod(app, revision, node.name);
      return;
    }
    this.removePods(live().slice(app.replicas));
    for (let count = live().length; count < app.replicas; count++) this.addPod(app, revision);
  }

  private schedule(pod: Pod): void {
    const load = (machine: Machine): Pod[] => this.podsOn(machine).filter(({ view }) => !view.rejected);
    const fits = (machine: Machine): boolean => {
      const { ready, leaving, taints, gpus } = machine.node;
      const gpuFree = gpus > load(machine).filter(({ app }) => app.needsGpu).length;
      const open = ready && !machine.cordoned && !leaving && taints.length === 0;
      return open && load(machine).length < PODS_PER_NODE && (!pod.app.needsGpu || gpuFree);
    };
    const scored = this.machines
      .filter(fits)
      .map((machine) => ({ machine, score: load(machine).length + this.random() * 2 }));
    const [best] = scored.sort((a, b) => a.score - b.score);
    Object.assign(pod.view, { nodeName: best?.machine.node.name, unscheduled: best ? undefined : 'no node fits' });
    pod.startAt = this.now + TICK_MS;
  }

  private runPod(pod: Pod, machine: Machine): void {
    const { now } = this;
    const { app, view } = pod;
    if (view.rejected) return void (now - view.createdAt > 5 * MINUTE && this.removePods([pod]));
    // The control plane marks a silent node's pods as not Ready, and leaves the rest of their status.
    if (machine.down)
      return void (view.ready && !machine.node.ready && Object.assign(view, { ready: false, readyChangedAt: now }));
    const ailment = this.ailment(pod, machine);
    if (ailment === 'rejected')
      return void Object.assign(view, { phase: 'Failed', rejected: 'UnexpectedAdmissionError' });
    if (!pod.running && now >= pod.startAt) {
      const runsForMs = app.flakyMs ? app.flakyMs * this.between(0.5, 1.5) : Infinity;
      Object.assign(pod, {
        running: true,
        startAt: now,
        runsForMs,
        restarts: pod.restarts + Number(pod.lastExitAt !== undefined),
      });
    }
    const outage = app.outage && now < app.outage.until ? app.outage : undefined;
    const doomed = pod.revision === app.brokenRevision || outage?.crashes;
    const runsForMs = Math.min(
      pod.runsForMs,
      doomed ? TICK_MS : Infinity,
      typeof ailment === 'number' ? ailment : Infinity,
    );
    if (pod.running && now - pod.startAt >= runsForMs) this.crash(pod);

    const passesProbe = now - pod.startAt >= app.startMs && !outage;
    const ready = pod.running && ailment !== 'unready' && (!app.probed || passesProbe);
    const restarts = {
      count: pod.restarts,
      state: pod.running ? 'other' : 'backoff',
      lastExitAt: pod.lastExitAt,
      lastRunMs: pod.lastRunMs,
    } as const;
    Object.assign(view, {
      phase: pod.running || pod.lastExitAt ? 'Running' : 'Pending',
      ready,
      readyChangedAt: ready === view.ready ? view.readyChangedAt : now,
      startedAt: pod.running ? pod.startAt : undefined,
      restarts: pod.restarts > 0 ? [restarts] : undefined,
    });
  }
}
