/** A simulated Bottlerocket API and a real agent on each machine, while it is up. */
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { MINUTE } from '../../domain/lib/time.js';
import { Host } from '../machines/host.js';
import { Repository } from '../machines/repository.js';
import { MemoryAgent, serveHost, type AgentMachine } from '../memory/agent.js';
import type { SimulatedCluster } from './cluster.js';
import type { Machine } from './model.js';

interface Hosted extends AgentMachine {
  agent?: MemoryAgent;
  /** The boot that the agent runs on, while the machine is up. */
  bootId?: string;
}

export class Hosts {
  readonly repository = new Repository();
  readonly agentErrors: string[] = [];
  private readonly hosted = new Map<Machine, Hosted>();

  constructor(
    private readonly cluster: SimulatedCluster,
    private readonly directory: string,
    private readonly onRemoved: (machine: Machine) => void,
  ) {}

  /** Starts and stops hosts and agents as their machines boot, go down or leave. */
  update(): void {
    const { machines } = this.cluster;
    for (const machine of machines) this.followPower(machine, !machine.down);
    if (this.hosted.size === machines.length) return;
    for (const machine of this.hosted.keys()) {
      if (machines.includes(machine)) continue;
      this.followPower(machine, false);
      this.hosted.delete(machine);
      this.onRemoved(machine);
    }
  }

  private followPower(machine: Machine, up: boolean): void {
    const hosted = this.hosted.get(machine) ?? this.add(machine);
    const bootId = up ? machine.reported.bootId : undefined;
    if (bootId === hosted.bootId) return;
    void hosted.agent?.stop();
    Object.assign(hosted, { bootId, up, agent: undefined });
    if (!bootId) return;
    hosted.host.boot();
    // A defect may have made the machine fall back.
    hosted.host.version = machine.version;
    writeFileSync(hosted.files.bootIdFile, bootId);
    hosted.agent = new MemoryAgent(hosted, (error) => this.agentErrors.push(String(error)));
    void hosted.agent.start();
  }

  private add(machine: Machine): Hosted {
    const { cluster, repository, directory } = this;
    const { name, version } = machine;
    const files = { socketPath: join(directory, `${name}.sock`), bootIdFile: join(directory, `${name}.boot`) };
    const onReboot = (): Promise<void> => {
      machine.version = host.boot() ?? machine.version;
      cluster.powerOff(machine, cluster.dice.between(MINUTE / 2, 2 * MINUTE));
      // Its API answers the order first.
      setTimeout(() => this.update(), 1);
      return Promise.resolve();
    };
    const arch = machine.arch === 'arm64' ? 'aarch64' : undefined;
    const host: Host = new Host({ name, ...files, version, arch, repository, stageMs: 50, onReboot });
    const hosted = { name, uid: `uid-${name}`, up: false, host, files };
    serveHost(hosted);
    this.hosted.set(machine, hosted);
    return hosted;
  }
}
