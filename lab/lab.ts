/** A real control plane and a real Temporal, with simulated machines. docs/testing.md describes it. */
import type { CoreV1Event, V1Node, V1PodDisruptionBudget, V1Pod } from '@kubernetes/client-node';
import { setMaxListeners } from 'node:events';
import { join } from 'node:path';
import type { ShadowStatus } from '../domain/shadow.js';
import { hasCode } from '../kube/client.js';
import { connectKube } from '../kube/index.js';
import { paths } from '../kube/paths.js';
import { ControlPlane } from './control-plane.js';
import { Installation, type Values } from './installation.js';
import { Machine, type MachineSpec } from './machine.js';
import { faultyApiProxy, kubeletEndpoint, serviceProxy, type ApiFaults, type Listener } from './network.js';
import { Observer } from './observer.js';
import { succeeded, Supervisor, type Ran } from './processes.js';
import { componentOf, type GantryProcess } from './programs.js';
import { Repository } from './repository.js';
import { DEFAULT_OPTIONS, type LabOptions, type Site } from './site.js';
import { TemporalServer } from './temporal-server.js';
import { toolPath } from './tools.js';
import { eventually, insist } from './wait.js';
import { pathOf, WORKLOAD_NAMESPACE, type Manifest } from './workloads.js';
import { isReady, World, type Whole } from './world.js';

export class Lab implements Site {
  readonly namespace: string;
  readonly signal: AbortSignal;
  readonly world: World;
  readonly repository = new Repository();
  readonly programs = new Set<GantryProcess>();
  readonly machines = new Map<string, Machine>();
  readonly observer: Observer;
  readonly gantry: Installation;
  apiFaults: ApiFaults = {};
  apiProxy?: Listener;
  agentProxy?: Listener;
  kubeletPort = 0;
  private readonly life = new AbortController();
  private applied: Manifest[] = [];
  private machinesMade = 0;

  private constructor(
    readonly options: LabOptions,
    readonly supervisor: Supervisor,
    readonly plane: ControlPlane,
    readonly temporal: TemporalServer,
  ) {
    this.namespace = options.namespace;
    this.signal = this.life.signal;
    setMaxListeners(0, this.signal);
    this.world = new World(plane.admin, this.namespace, this.signal);
    this.world.pods.on('change', (pod, exists) => this.machines.get(pod.spec?.nodeName ?? '')?.onPod(pod, exists));
    this.observer = new Observer(this, this.machines);
    this.gantry = new Installation(this, (allowances) => this.observer.allowances.push(allowances));
    this.repository.reset('1.9.0');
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
        ControlPlane.start(supervisor, options.namespace),
        outside && temporal.start(options.temporalStorage),
      ]);
      lab = new Lab(options, supervisor, plane, temporal);
      await lab.connect();
      if (outside) await lab.gantry.configure(values);
      plane.startControllers(options.nodeGraceSeconds);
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
    return service === 'temporal' ? this.temporal.address : `127.0.0.1:${this.agentProxy?.port}`;
  }

  async stop(): Promise<void> {
    this.life.abort();
    await Promise.all([...this.machines.values()].map((machine) => machine.powerOff()));
    await this.supervisor.close();
    this.plane.admin.close();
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

  async addNamespace(name: string): Promise<void> {
    await this.put({ apiVersion: 'v1', kind: 'Namespace', metadata: { name } });
    await this.put({ apiVersion: 'v1', kind: 'ServiceAccount', metadata: { name: 'default', namespace: name } });
  }

  /** Applies the manifests, which `reset` removes again. */
  async apply(...manifests: Manifest[]): Promise<void> {
    this.applied.push(...manifests);
    await Promise.all(manifests.map((manifest) => this.put(manifest)));
  }

  /** Applies them, and waits until their pods run and their budgets have counted them. */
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
      if (wanted)
        await eventually(`the pods of ${name}`, () => this.podsOf(name).filter(settled).length >= wanted, 600_000);
    }
    for (const manifest of manifests.filter(({ kind }) => kind === 'PodDisruptionBudget')) {
      await eventually(`the budget ${manifest.metadata.name}`, async () => {
        const { metadata, spec, status } = await this.plane.admin.request<V1PodDisruptionBudget>(
          'GET',
          pathOf(manifest),
        );
        return (
          status?.observedGeneration === metadata?.generation &&
          status?.currentHealthy === this.podsOf(spec?.selector?.matchLabels?.app ?? '').filter(isReady).length
        );
      });
    }
  }

  async remove(target: Manifest | string): Promise<void> {
    const body = { gracePeriodSeconds: 0, propagationPolicy: 'Background' };
    await this.unlessGone(() =>
      this.plane.admin.request('DELETE', typeof target === 'string' ? target : pathOf(target), { body }),
    );
  }

  /** Null takes a label off. */
  async label({ name }: Machine, labels: Record<string, string | null>): Promise<void> {
    await this.unlessGone(() => this.plane.admin.patch(paths.nodes(name), { metadata: { labels } }));
  }

  /** For the report of a failure. */
  describe(): string {
    const nodes = [...this.machines.values()].map((machine) => {
      const { phase, reason, message } = this.status(machine);
      const hold = this.node(machine.name)?.metadata?.annotations?.['gantry.bottlerocket.aws/hold'];
      return `${machine.name}: ${machine.host.version}, ${machine.up ? 'up' : 'down'}, ${phase} ${reason ?? ''} ${message ?? ''} ${hold ?? ''}`;
    });
    const logs = this.gantry
      .of('worker')
      .flatMap(({ logName }) => this.supervisor.readLog(logName).split('\n').slice(-15));
    return [...nodes, this.world.configMaps.get('gantry-state')?.data?.['state.json'], ...logs].join('\n');
  }

  /** Back to no machines, no workloads and no control state, with Gantry still running. */
  async reset(): Promise<void> {
    const { world, plane, namespace } = this;
    this.apiFaults = {};
    await Promise.all(this.applied.splice(0).map((manifest) => this.remove(manifest)));
    await Promise.all([...this.machines.values()].map((machine) => this.removeMachine(machine)));
    await eventually('an empty cluster', async () => {
      const pods = world.pods.all().map((pod) => paths.pods(pod.metadata?.namespace, pod.name));
      const left = [...pods, ...world.shadows.all().map(({ name }) => paths.shadows(namespace, name))];
      await Promise.all(left.map((path) => this.remove(path)));
      return left.length + world.nodes.all().length === 0;
    });
    await plane.admin.patch(paths.configMaps(namespace, 'gantry-state'), { data: null });
    this.repository.reset('1.9.0');
    this.observer.reset();
  }

  /** As `gantry pause` and `gantry resume` leave the control state, without the time that starting them takes. */
  async setPaused(paused: boolean): Promise<void> {
    const pause = paused ? { by: 'lab', why: 'setting up', at: new Date().toISOString() } : undefined;
    const { records, client } = connectKube(this.plane.admin.access, this.namespace);
    await records.updateState((state) => Object.assign(state, { pause }));
    client.close();
  }

  node(name: string): Whole<V1Node> | undefined {
    return this.world.nodes.get(name);
  }

  status({ name }: { name: string }): ShadowStatus {
    return this.world.shadows.get(`brs-${name}`)?.status ?? {};
  }

  podsOf(app: string): Whole<V1Pod>[] {
    return this.world.pods.all().filter(({ metadata }) => metadata?.labels?.app === app && !metadata.deletionTimestamp);
  }

  agentOf({ name }: Machine): GantryProcess | undefined {
    return [...this.programs].find(({ pod }) => componentOf(pod) === 'agent' && pod.spec?.nodeName === name);
  }

  async events({ name }: { name: string }): Promise<CoreV1Event[]> {
    const query = { fieldSelector: `involvedObject.name=${name},source=gantry` };
    return (await this.plane.admin.list(paths.events(), (event: CoreV1Event) => event, query)).items;
  }

  /** As a person would, so that the observer does not take it for Gantry's doing. */
  async cordonByHand({ name }: Machine, cordoned = true): Promise<void> {
    if (cordoned) this.observer.foreignCordons.add(name);
    await this.kubectl(cordoned ? 'cordon' : 'uncordon', name);
    if (!cordoned)
      await eventually(
        'the uncordon to be seen',
        () => this.observer.cordons.some(({ node }) => node === name) || !this.node(name)?.spec?.unschedulable,
      );
    if (!cordoned) this.observer.foreignCordons.delete(name);
  }

  /** What a user's shell needs to reach the lab. */
  get env(): Record<string, string> {
    return {
      KUBECONFIG: this.plane.kubeconfig,
      ...(this.options.gantry === 'outside' && { TEMPORAL_ADDRESS: this.temporal.address }),
    };
  }

  async kubectl(...args: string[]): Promise<string> {
    return succeeded(await this.supervisor.run({ command: toolPath('kubectl'), args, env: this.env }));
  }

  cli(...args: string[]): Promise<Ran> {
    return this.supervisor.run({
      command: toolPath('node'),
      args: [join(this.options.imageRoot, 'dist/client.js'), ...args],
      env: this.env,
    });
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

  private async unlessGone(request: () => Promise<unknown>): Promise<void> {
    await insist(this.signal, () =>
      request().catch((error: unknown) => hasCode(error, 404) || Promise.reject(error as Error)),
    );
  }

  private put(manifest: Manifest): Promise<unknown> {
    const apply = {
      body: manifest,
      contentType: 'application/apply-patch+yaml',
      query: { fieldManager: 'lab', force: 'true' },
    };
    return this.plane.admin.request('PATCH', pathOf(manifest), apply);
  }

  private async connect(): Promise<void> {
    const { plane, temporal, signal } = this;
    const apiservers = (): number[] =>
      [...this.programs].flatMap(({ pod, sandbox }) => (componentOf(pod) === 'apiserver' ? (sandbox.port ?? []) : []));
    this.agentProxy = await serviceProxy(apiservers, signal);
    this.kubeletPort = (
      await kubeletEndpoint(plane.certificate, (port) => (port === 7233 ? temporal.port : temporal.uiPort), signal)
    ).port;
    if (this.options.faultyApi)
      this.apiProxy = await faultyApiProxy(plane.port, plane.certificate, () => this.apiFaults, signal);
  }
}
