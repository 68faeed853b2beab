/** The real Gantry with its default timings, on the simulated cluster: a worker, the apiserver, and an agent on every host. */
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { MINUTE, SECOND } from '../../domain/lib/time.js';
import { releaseKey, type Release } from '../../domain/model/fleet-state.js';
import { ARCH_LABEL, DEFAULT_NAMESPACE, shadowName, STATE_MAP } from '../../domain/model/names.js';
import { isActive } from '../../domain/model/reasons.js';
import { stateView } from '../../kube/cache.js';
import { paths } from '../../kube/paths.js';
import { Host, VARIANT } from '../machines/host.js';
import type { Values } from '../testbed/installation.js';
import { MemoryAgent, serveHost, type AgentMachine } from '../memory/agent.js';
import { startClock } from '../memory/clock.js';
import { runGantry } from '../memory/command-line.js';
import { captureOutput } from '../memory/command-process.js';
import { MemoryInstallation } from '../memory/installation.js';
import { KubeApiserver } from '../memory/kube-apiserver.js';
import { listeners } from '../memory/network.js';
import { MemoryTemporal } from '../memory/temporal-server.js';
import { setTimeout as sleep } from '../memory/timers.js';
import { Repository } from '../machines/repository.js';
import { TICK_MS, type Machine, type SimulatedCluster } from './cluster.js';
import { Mirror } from './mirror.js';

/** Gantry's polls wait for the next multiple of this. With a longer step, the planner's Lease would run out between two. */
const CLOCK_STEP_MS = 5 * SECOND;

interface Hosted extends AgentMachine {
  agent?: MemoryAgent;
  /** The boot that the agent runs on, while the machine is up. */
  bootId?: string;
}

export class SimulatedGantry {
  readonly repository = new Repository();
  readonly mirror: Mirror;
  /** No worker runs until then. */
  downUntil = 0;
  /** Runs when a machine is told to reboot into a version. */
  onOrder: (machine: Machine) => void = () => undefined;
  private readonly stopClock;
  private readonly releaseOutput = captureOutput();
  private readonly directory = mkdtempSync(join(tmpdir(), 'gantry-simulation-'));
  private readonly api = new KubeApiserver(() => Date.now());
  private readonly installation;
  private readonly hosted = new Map<Machine, Hosted>();
  private readonly agentErrors: unknown[] = [];

  /** It takes over the process's clock, until `stop`. */
  constructor(
    private readonly cluster: SimulatedCluster,
    values: Values,
    seed: number,
  ) {
    this.stopClock = startClock(cluster.now, seed, CLOCK_STEP_MS);
    this.mirror = new Mirror(cluster, this.api);
    this.installation = new MemoryInstallation(this.api, new MemoryTemporal(), join(this.directory, 'config.yaml'), 1);
    this.installation.writeConfig(values);
    for (const process of this.installation.processes) void process.start();
  }

  async stop(): Promise<void> {
    await this.stopClock();
    this.releaseOutput();
    listeners.clear();
    rmSync(this.directory, { recursive: true });
  }

  /** Shows Gantry the cluster as it is now, and lets it work until the cluster's next tick. */
  async tick(): Promise<void> {
    const { cluster, hosted } = this;
    this.mirror.update();
    for (const machine of new Set([...hosted.keys(), ...cluster.machines])) this.followPower(machine);
    for (const worker of this.installation.of('worker')) {
      if (cluster.now < this.downUntil) void worker.stop();
      else if (!worker.isRunning) void worker.start();
    }
    await sleep(cluster.now + TICK_MS - Date.now());
  }

  /** Its status shows an attempt that is not over. */
  isUpdating(machine: Machine): boolean {
    return isActive(this.mirror.statusOf(machine).phase) || this.isLost(machine);
  }

  isLost(machine: Machine): boolean {
    return machine.cordoned && this.mirror.statusOf(machine).reason === 'NodeLost';
  }

  releaseByForce({ node }: Machine): void {
    void runGantry(this.api, this.directory, ['release', '--force', node.name]);
  }

  /** The judge's record. */
  releaseOf(version: string): Release | undefined {
    const map = this.api.find<object>({ plural: 'configmaps', namespace: DEFAULT_NAMESPACE, name: STATE_MAP });
    return map && stateView(map).read().releases[releaseKey(VARIANT, version)];
  }

  errors(): string[] {
    return [...this.agentErrors.map(String), ...this.installation.errors()];
  }

  /** Starts and stops the machine's host and agent as it boots, goes down or leaves. */
  private followPower(machine: Machine): void {
    const hosted = this.hosted.get(machine) ?? this.addHost(machine);
    const exists = this.cluster.machines.includes(machine);
    const bootId = exists && !machine.down ? machine.node.bootId : undefined;
    if (bootId !== hosted.bootId) {
      void hosted.agent?.stop();
      Object.assign(hosted, { bootId, up: bootId !== undefined, agent: undefined });
      if (bootId) this.boot(machine, hosted);
    }
    if (exists) return;
    this.hosted.delete(machine);
    this.api.remove(paths.shadows(DEFAULT_NAMESPACE, shadowName(hosted.name)));
  }

  private boot(machine: Machine, hosted: Hosted): void {
    hosted.host.boot();
    // A defect may have made the machine fall back.
    hosted.host.version = machine.version;
    writeFileSync(hosted.files.bootIdFile, machine.node.bootId);
    hosted.agent = new MemoryAgent(hosted, (error) => this.agentErrors.push(error));
    void hosted.agent.start();
  }

  private addHost(machine: Machine): Hosted {
    const { cluster, repository, directory } = this;
    const { name, labels } = machine.node;
    const files = { socketPath: join(directory, `${name}.sock`), bootIdFile: join(directory, `${name}.boot`) };
    const onReboot = (): Promise<void> => {
      machine.previousVersion = machine.version;
      machine.version = host.boot() ?? machine.version;
      cluster.powerOff(machine, cluster.between(MINUTE / 2, 2 * MINUTE));
      this.onOrder(machine);
      // Its API answers the order first.
      setTimeout(() => this.followPower(machine), 1);
      return Promise.resolve();
    };
    const arch = labels[ARCH_LABEL] === 'arm64' ? 'aarch64' : undefined;
    const host: Host = new Host({ name, ...files, version: machine.version, arch, repository, stageMs: 50, onReboot });
    const hosted = { name, uid: machine.uid, up: false, host, files };
    serveHost(hosted);
    this.hosted.set(machine, hosted);
    return hosted;
  }
}
