/** The lab in memory: Gantry's own code on stand-ins for Kubernetes and Temporal, with a fake clock. docs/testing.md describes it. */
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { errorMessage } from '../../domain/lib/text.js';
import { DEFAULT_NAMESPACE } from '../../domain/model/names.js';
import { paths } from '../../kube/paths.js';
import { deploy } from '../testbed/deploy.js';
import { NOW } from './fixtures.js';
import { HookServer } from '../testbed/hook-server.js';
import type { Machine, MachineRuntime, MachineSpec } from '../machines/machine.js';
import { MachineGroup } from '../testbed/machine-group.js';
import { ObservedCluster } from '../testbed/observed-cluster.js';
import type { Ran } from '../support/processes.js';
import { componentOf } from '../machines/programs.js';
import { DEFAULT_OPTIONS, type LabOptions } from '../machines/site.js';
import type { Manifest } from '../machines/workloads.js';
import { AGENT_DAEMON_SET, MemoryAgent, serveHost } from './agent.js';
import { MemoryClient } from './api.js';
import { startClock } from './clock.js';
import { runGantry } from './command-line.js';
import { captureOutput } from './command-process.js';
import { startControllers } from './controller-manager.js';
import { MemoryInstallation } from './installation.js';
import { KubeApiserver } from './kube-apiserver.js';
import { listeners } from './network.js';
import { runTemporalCli } from './temporal-cli.js';
import { MemoryTemporal } from './temporal-server.js';

const HOOKS_HOST = 'hooks.invalid';

/** It takes over the process's clock and network, so only one can run at a time. */
export class MemoryLab extends ObservedCluster<Machine> {
  readonly temporal = new MemoryTemporal();
  readonly hooks = new HookServer();
  readonly gantry: MemoryInstallation;
  readonly kubeletPort = 0;
  readonly runtime: MachineRuntime = {
    pathOf: (name) => join(this.directory, name),
    serveHost: (machine) => Promise.resolve(serveHost(machine)),
    programFor: (pod) => (componentOf(pod) === 'agent' ? this.newAgent(String(pod.spec?.nodeName)) : undefined),
  };
  /** Holds the few files that Gantry reads: its config, a kubeconfig, boot ids and tokens. */
  private readonly directory = mkdtempSync(join(tmpdir(), 'gantry-memory-'));
  private readonly fleet: MachineGroup = new MachineGroup(this);
  private readonly agents = new Map<string, MemoryAgent>();
  private readonly agentCrashes: string[] = [];
  private readonly releaseOutput = captureOutput();

  private constructor(
    readonly options: LabOptions,
    readonly api: KubeApiserver,
    private readonly stopClock: () => Promise<void>,
  ) {
    super({ admin: new MemoryClient(api) }, DEFAULT_NAMESPACE, api);
    const configFile = this.runtime.pathOf('config.yaml');
    this.gantry = new MemoryInstallation(api, this.temporal, configFile, options.workers, this.observer.allowances);
    this.hooks.url = `http://${HOOKS_HOST}`;
    listeners.set(HOOKS_HOST, ({ body, authorization }) => this.hooks.receive(JSON.parse(body), authorization));
    startControllers(api, options.nodeGraceSeconds);
  }

  /** The seed decides every jitter, so the same seed gives the same run. `clockStepMs` makes hours cheap, and waits inexact. */
  static async start(changes: Partial<LabOptions> = {}, seed = 1, clockStepMs?: number): Promise<MemoryLab> {
    const stopClock = startClock(NOW, seed, clockStepMs);
    const lab = new MemoryLab({ ...DEFAULT_OPTIONS, ...changes }, new KubeApiserver(() => Date.now()), stopClock);
    await lab.gantry.configure({});
    await lab.apply(AGENT_DAEMON_SET);
    await Promise.all(lab.gantry.processes.map((process) => process.start()));
    return lab;
  }

  async stop(): Promise<void> {
    await this.stopClock();
    this.releaseOutput();
    listeners.clear();
    rmSync(this.directory, { recursive: true });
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

  agentOf({ name }: Machine): MemoryAgent | undefined {
    return this.agents.get(name);
  }

  errors(): string[] {
    return [...this.agentCrashes, ...this.gantry.errors()];
  }

  override canAct(): boolean {
    return this.gantry.of('worker').some(({ isRunning }) => isRunning);
  }

  override describe(): string {
    return [super.describe(), ...this.gantry.of('worker').flatMap(({ log }) => log.split('\n').slice(-15))].join('\n');
  }

  /** Knows `cordon NODE`, `uncordon NODE` and `annotate node NODE KEY=VALUE`. */
  async kubectl(...args: string[]): Promise<string> {
    const [verb = '', name] = args.filter((arg) => arg !== 'node');
    const [key = '', value] = String(args.at(-1)).split('=');
    const body = {
      cordon: { spec: { unschedulable: true } },
      uncordon: { spec: { unschedulable: null } },
      annotate: { metadata: { annotations: { [key]: value } } },
    }[verb];
    if (!body) throw new Error(`the lab in memory has no kubectl ${verb}`);
    await this.plane.admin.request('PATCH', paths.nodes(name), { body, query: { fieldManager: 'kubectl' } });
    return '';
  }

  temporalCli(...args: string[]): Promise<string> {
    return runTemporalCli(args);
  }

  protected runCli(args: string[]): Promise<Ran> {
    return runGantry(this.api, this.directory, args);
  }

  private newAgent(name: string): MemoryAgent | undefined {
    const machine = this.machines.get(name);
    if (!machine) return undefined;
    const agent = new MemoryAgent(machine, (error) =>
      this.agentCrashes.push(`agent of ${name}: ${errorMessage(error)}`),
    );
    this.agents.set(name, agent);
    return agent;
  }
}
