/** A real control plane and a real Temporal, with simulated machines. docs/testing.md describes it. */
import { TEMPORAL_TLS_SECRET } from '../../domain/model/names.js';
import { paths } from '../../kube/paths.js';
import { ControlPlane } from '../control-plane/control-plane.js';
import { deploy } from './deploy.js';
import { HookServer } from './hook-server.js';
import { Installation, type Values } from './installation.js';
import type { Machine, MachineRuntime, MachineSpec } from '../machines/machine.js';
import { MachineGroup } from './machine-group.js';
import {
  faultyApiProxy,
  kubeletEndpoint,
  mutualTlsProxy,
  serviceProxy,
  type ApiFaults,
  type Listener,
} from '../support/network.js';
import { succeeded, Supervisor } from '../support/processes.js';
import { componentOf, programFor, type GantryProcess, type SiteWithPrograms } from '../machines/programs.js';
import { DEFAULT_OPTIONS, type LabOptions } from '../machines/site.js';
import { TemporalServer } from '../control-plane/temporal-server.js';
import { Testbed } from './testbed.js';
import { toolPath } from '../support/tools.js';
import { eventually } from '../support/wait.js';
import { WORKLOAD_NAMESPACE, type Manifest } from '../machines/workloads.js';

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
  readonly runtime: MachineRuntime = {
    pathOf: (name) => this.supervisor.path(name),
    serveHost: ({ host }) => host.listen(),
    programFor: (pod, files) => programFor(this, pod, files),
  };
  private readonly fleet: MachineGroup = new MachineGroup(this);
  private agentsRouted = 0;

  private constructor(
    readonly options: LabOptions,
    supervisor: Supervisor,
    plane: ControlPlane,
    readonly temporal: TemporalServer,
  ) {
    super(supervisor, plane, options.namespace, options.imageRoot);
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

  addMachines(specs: number | MachineSpec[]): Promise<Machine[]> {
    return this.fleet.add(specs);
  }

  removeMachine(machine: Machine): Promise<void> {
    return this.fleet.remove(machine);
  }

  deploy(...manifests: Manifest[]): Promise<void> {
    return deploy(this, manifests);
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

  /** Back to no machines, no workloads and an empty fleet state, with Gantry still running. */
  async reset(): Promise<void> {
    const { world, plane, namespace } = this;
    this.apiFaults = {};
    this.hooks.reset();
    await Promise.all(this.applied.splice(0).map((manifest) => this.remove(manifest)));
    await Promise.all([...this.machines.values()].map((machine) => this.removeMachine(machine)));
    await eventually('an empty cluster', async () => {
      const pods = world.pods.all().map((pod) => paths.pods(pod.metadata?.namespace, pod.name));
      const attempts = world.attempts.all().map(({ name }) => paths.attempts(namespace, name));
      const left = [...pods, ...attempts, ...world.shadows.all().map(({ name }) => paths.shadows(namespace, name))];
      await Promise.all(left.map((path) => this.remove(path)));
      return left.length + world.nodes.all().length === 0;
    });
    const emptied = [{ op: 'add', path: '/data', value: { 'state.json': '{"format":2}' } }];
    await this.unlessGone(() => plane.admin.patch(paths.configMaps(namespace, 'gantry-state'), emptied));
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
