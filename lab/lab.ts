/** A real control plane and a real Temporal, with simulated machines. docs/testing.md describes it. */
import type { V1PodDisruptionBudget, V1Pod } from '@kubernetes/client-node';
import { matches } from '../domain/lib/selector.js';
import { TEMPORAL_TLS_SECRET } from '../domain/model/names.js';
import { paths } from '../kube/paths.js';
import { ControlPlane } from './control-plane.js';
import { HookServer } from './hook-server.js';
import { Installation, type Values } from './installation.js';
import { Machine, type MachineSpec } from './machine.js';
import {
  faultyApiProxy,
  kubeletEndpoint,
  mutualTlsProxy,
  serviceProxy,
  type ApiFaults,
  type Listener,
} from './network.js';
import { succeeded, Supervisor } from './processes.js';
import { componentOf, type GantryProcess, type SiteWithPrograms } from './programs.js';
import { DEFAULT_OPTIONS, type LabOptions } from './site.js';
import { TemporalServer } from './temporal-server.js';
import { Testbed } from './testbed.js';
import { toolPath } from './tools.js';
import { eventually } from './wait.js';
import { pathOf, WORKLOAD_NAMESPACE, type Manifest } from './workloads.js';
import { isReady } from './world.js';

export class Lab extends Testbed<Machine> implements SiteWithPrograms {
  readonly programs = new Set<GantryProcess>();
  readonly gantry: Installation;
  apiFaults: ApiFaults = {};
  apiProxy?: Listener;
  agentProxy?: Listener;
  /** The bundled Temporal's port for workers. */
  private temporalProxy?: Listener;
  kubeletPort = 0;
  readonly hooks = new HookServer();
  private machinesMade = 0;
  private agentsRouted = 0;

  private constructor(
    readonly options: LabOptions,
    supervisor: Supervisor,
    plane: ControlPlane,
    readonly temporal: TemporalServer,
  ) {
    super(supervisor, plane, options.namespace, options.imageRoot);
    this.world.pods.on('change', (pod, exists) => this.machines.get(pod.spec?.nodeName ?? '')?.onPod(pod, exists));
    this.gantry = new Installation(this, this.observer.allowances);
  }

  /** With Gantry `outside`, installs it with `values` and waits until it is ready. As `pods`, that is left to the caller. */
  static async start(changes: Partial<LabOptions> = {}, values: Values = {}): Promise<Lab> {
    const options = { ...DEFAULT_OPTIONS, ...changes };
    const supervisor = new Supervisor();
    let lab: Lab | undefined;
    try {
      const temporal = await TemporalServer.create(supervisor);
      const outside = options.gantry === 'outside';
      const [plane] = await Promise.all([
        ControlPlane.start(supervisor, options.namespace, options),
        outside && temporal.start(options.temporalStorage),
      ]);
      lab = new Lab(options, supervisor, plane, temporal);
      await lab.connect();
      if (outside) await lab.gantry.configure(values);
      await plane.startControllers(options.nodeGraceSeconds);
      await lab.addNamespace(WORKLOAD_NAMESPACE);
      if (!outside) return lab;
      for (let count = 0; count < options.workers; count++) await lab.gantry.runOutside('worker');
      for (let count = 0; count < options.apiservers; count++) await lab.gantry.runOutside('apiserver');
      await lab.gantry.whenReady();
      return lab;
    } catch (error) {
      await (lab?.stop() ?? supervisor.close());
      throw error;
    }
  }

  get productApiPort(): number {
    return this.apiProxy?.port ?? this.plane.port;
  }

  serviceAddress(service: string): string {
    if (service === 'temporal') return `127.0.0.1:${this.temporalProxy?.port}`;
    return `127.0.0.1:${this.options.serviceProxy ? this.agentProxy?.port : this.nextApiserverPort()}`;
  }

  private nextApiserverPort(): number | undefined {
    const ports = [...this.programs].flatMap(({ pod, sandbox }) =>
      componentOf(pod) === 'apiserver' ? (sandbox.port ?? []) : [],
    );
    return ports[this.agentsRouted++ % ports.length];
  }

  /** Returns once they can take pods. */
  async addMachines(specs: number | MachineSpec[]): Promise<Machine[]> {
    const machines = (typeof specs === 'number' ? Array.from({ length: specs }, (): MachineSpec => ({})) : specs).map(
      (spec) => {
        const name = spec.name ?? `node-${++this.machinesMade}`;
        const machine = new Machine(this, name, spec, (rebooting, obeys) =>
          this.observer.onRebootRequest(rebooting, obeys),
        );
        this.machines.set(name, machine);
        return machine;
      },
    );
    await Promise.all(machines.map((machine) => machine.join()));
    const usable = ({ name, uid }: Machine): boolean =>
      this.node(name)?.uid === uid && !this.node(name)?.spec?.taints?.some(({ key }) => key.endsWith('not-ready'));
    await eventually('the nodes to be Ready', () => machines.every(usable));
    return machines;
  }

  /** As an auto-scaling group would. */
  async removeMachine(machine: Machine): Promise<void> {
    await machine.retire();
    await this.remove(paths.nodes(machine.name));
    this.machines.delete(machine.name);
    this.observer.foreignCordons.delete(machine.name);
    // The pod garbage collector would do this, a minute later.
    await Promise.all(
      this.world.podsOn(machine.name).map((pod) => this.remove(paths.pods(pod.metadata?.namespace, pod.name))),
    );
  }

  /** Applies them, and waits until their pods run and their PDBs have counted them. */
  async deploy(...manifests: Manifest[]): Promise<void> {
    await this.apply(...manifests);
    const settled = (pod: V1Pod): boolean => {
      const behaviour = pod.metadata?.annotations?.['lab/behaviour'];
      const restarts = pod.status?.containerStatuses?.[0]?.restartCount ?? -1;
      return behaviour === 'crashloop' ? restarts > 100 : behaviour === 'healthy' ? isReady(pod) : restarts >= 0;
    };
    for (const manifest of manifests) {
      const {
        kind,
        metadata: { name },
      } = manifest;
      const wanted =
        kind === 'Pod'
          ? 1
          : kind === 'DaemonSet'
            ? this.machines.size
            : (manifest.spec as { replicas?: number } | undefined)?.replicas;
      const ours = (pod: V1Pod): boolean => settled(pod) && `${pod.metadata?.name}-`.startsWith(`${name}-`);
      const running = (): V1Pod[] =>
        this.world.pods.all().filter((pod) => !pod.metadata?.deletionTimestamp && ours(pod));
      if (wanted) await eventually(`the pods of ${name}`, () => running().length >= wanted, 600_000);
    }
    for (const manifest of manifests.filter(({ kind }) => kind === 'PodDisruptionBudget')) {
      await eventually(`the PDB ${manifest.metadata.name}`, async () => {
        const { metadata, spec, status } = await this.plane.admin.request<V1PodDisruptionBudget>(
          'GET',
          pathOf(manifest),
        );
        const selector = spec?.selector ?? {};
        const covered = this.podsOf(selector.matchLabels?.app ?? '').filter((pod) =>
          matches(selector, pod.metadata?.labels ?? {}),
        );
        return (
          status?.observedGeneration === metadata?.generation &&
          status?.currentHealthy === covered.filter(isReady).length
        );
      });
    }
  }

  override canAct(): boolean {
    return this.plane.apiserver.pid !== undefined && this.gantry.of('worker').some(({ daemon }) => daemon?.pid);
  }

  override describe(): string {
    const logs = this.gantry
      .of('worker')
      .flatMap(({ logName }) => this.supervisor.readLog(logName).split('\n').slice(-15));
    return [super.describe(), ...logs].join('\n');
  }

  /** Back to no machines, no workloads and no fleet state, with Gantry still running. */
  async reset(): Promise<void> {
    const { world, plane, namespace } = this;
    this.apiFaults = {};
    this.hooks.reset();
    await Promise.all(this.applied.splice(0).map((manifest) => this.remove(manifest)));
    await Promise.all([...this.machines.values()].map((machine) => this.removeMachine(machine)));
    await eventually('an empty cluster', async () => {
      const pods = world.pods.all().map((pod) => paths.pods(pod.metadata?.namespace, pod.name));
      const left = [...pods, ...world.shadows.all().map(({ name }) => paths.shadows(namespace, name))];
      await Promise.all(left.map((path) => this.remove(path)));
      return left.length + world.nodes.all().length === 0;
    });
    await this.unlessGone(() => plane.admin.patch(paths.configMaps(namespace, 'gantry-state'), { data: null }));
    this.repository.reset('1.9.0');
    this.observer.reset();
  }

  agentOf({ name }: Machine): GantryProcess | undefined {
    return [...this.programs].find(({ pod }) => componentOf(pod) === 'agent' && pod.spec?.nodeName === name);
  }

  override get env(): Record<string, string> {
    return {
      ...super.env,
      ...(this.options.gantry === 'outside' && {
        TEMPORAL_ADDRESS: this.temporal.address,
        TEMPORAL_UI_URL: this.temporal.uiUrl,
      }),
    };
  }

  async temporalCli(...args: string[]): Promise<string> {
    return succeeded(
      await this.supervisor.run({
        command: toolPath('temporal'),
        args,
        env: { TEMPORAL_ADDRESS: this.temporal.address },
      }),
    );
  }

  private async connect(): Promise<void> {
    const { plane, temporal, signal } = this;
    await this.hooks.listen(signal);
    this.agentProxy = await serviceProxy(() => this.nextApiserverPort(), signal);
    this.temporalProxy = await mutualTlsProxy(temporal.port, () => this.world.secrets.get(TEMPORAL_TLS_SECRET), signal);
    this.kubeletPort = (
      await kubeletEndpoint(plane.certificate, (port) => (port === 7233 ? temporal.port : temporal.uiPort), signal)
    ).port;
    if (this.options.faultyApi)
      this.apiProxy = await faultyApiProxy(plane.port, plane.certificate, () => this.apiFaults, signal);
  }
}
