/** A machine with a real containerd, kubelet and kube-proxy, and a simulated Bottlerocket host API. */
import { randomUUID } from 'node:crypto';
import {
  appendFileSync,
  chmodSync,
  chownSync,
  globSync,
  mkdirSync,
  readFileSync,
  realpathSync,
  writeFileSync,
} from 'node:fs';
import { dirname, join } from 'node:path';
import { Host } from '../machines/host.js';
import type { Daemon } from '../support/processes.js';
import type { Testbed } from '../testbed/testbed.js';
import { eventually, inBackground } from '../support/wait.js';
import { isReady } from '../machines/world.js';
import { HUB, nodeAddress, nodeName, podRange } from './addresses.js';
import { makeCgroup, ownHierarchies, removeCgroup } from './cgroups.js';
import { copyStore } from './image-store.js';
import { rootFiles, sysctlFiles } from './node-files.js';
import { CGROUP_LIST, IMAGE_STORE, NODE_ROOT, SOURCES, toolSet } from './places.js';

/** Says whether the running release crashes workloads. They read it through a hostPath volume. */
export const DEFECT_FILE = '/etc/release-defect';

const API_GROUP = 274;

function writeAll(directory: string, files: Record<string, string>): void {
  for (const [path, text] of Object.entries(files)) {
    mkdirSync(dirname(join(directory, path)), { recursive: true });
    writeFileSync(join(directory, path), `${text}\n`);
  }
}

export class RealNode {
  readonly name: string;
  readonly host: Host;
  readonly disk: string;
  readonly faults: {
    /** From the next boot on, the host's socket refuses the agent. */
    locksAgentOut?: boolean;
  } = {};
  uid = '';
  up = false;
  downByOrder = false;
  reboots = 0;
  private readonly socketPath: string;
  private running?: { init: Daemon; cgroups: string[] };

  constructor(
    private readonly cluster: Testbed<RealNode> & { directory: string },
    readonly number: number,
  ) {
    this.name = nodeName(number);
    this.disk = join(cluster.directory, this.name);
    this.socketPath = cluster.supervisor.path(`${this.name}.sock`);
    const onReboot = async (): Promise<void> => {
      if (this.downByOrder) return;
      this.downByOrder = true;
      await cluster.observer.onRebootRequest(this, true);
      this.reboots += 1;
      setImmediate(() => inBackground(cluster.signal, this.reboot()));
    };
    const { name, socketPath } = this;
    this.host = new Host({
      name,
      socketPath,
      version: '1.9.0',
      repository: cluster.repository,
      stageMs: 500,
      onReboot,
    });
    for (const folder of ['memory', 'lib/kubelet', 'log']) mkdirSync(join(this.disk, folder), { recursive: true });
    copyStore(IMAGE_STORE, join(this.disk, 'lib/containerd'));
  }

  /** Returns once the kubelet has reported this boot as Ready. */
  async powerOn(): Promise<void> {
    const { plane, repository, supervisor, world, signal } = this.cluster;
    const bootId = randomUUID();
    writeAll(join(this.disk, 'sysctl'), sysctlFiles(bootId));
    writeAll(join(this.disk, 'files'), {
      ...rootFiles(this.number, plane, this.host.osImage),
      [DEFECT_FILE]: repository.defectOf(this.host.version) ?? 'none',
    });
    await this.host.listen();
    signal.throwIfAborted();
    this.admitAgent(!this.faults.locksAgentOut);

    const cgroups = ownHierarchies().map((hierarchy) => {
      const directory = join(hierarchy.parent, `gantry-${bootId}`);
      appendFileSync(CGROUP_LIST, `${directory}\n`);
      makeCgroup(directory, hierarchy);
      return { directory, ...hierarchy };
    });
    const env = {
      ...this.bootVariables(),
      // The last boot's port leaves the bridge some time after its node, so each has a name of its own.
      PORT: `port-${bootId.slice(0, 8)}`,
      CGROUPS: cgroups.map(({ directory, mountPoint }) => `${directory} ${mountPoint}`).join('\n'),
    };
    const init = supervisor.daemon(this.name, { command: 'sh', args: [join(SOURCES, 'boot.sh')], env }).start();
    this.running = { init, cgroups: cgroups.map(({ directory }) => directory) };

    const reported = (): boolean => {
      const node = world.nodes.get(this.name);
      return node?.status?.nodeInfo?.bootID === bootId && isReady(node);
    };
    await eventually(`${this.name} to boot`, () => !init.pid || reported(), 180_000);
    if (!init.pid) throw new Error(`${this.name} did not boot: ${init.log}`);
    Object.assign(this, { uid: world.nodes.get(this.name)?.uid, up: true, downByOrder: false });
  }

  /** Without notice: the Node reads as Ready until the control plane misses its heartbeat. */
  async powerOff(): Promise<void> {
    const { running } = this;
    this.up = false;
    this.host.close();
    await running?.init.stop();
    await eventually(`the processes of ${this.name} to end`, () => (running?.cgroups.forEach(removeCgroup), true));
  }

  admitAgent(admitted: boolean): void {
    chownSync(this.socketPath, 0, API_GROUP);
    chmodSync(this.socketPath, admitted ? 0o660 : 0o600);
  }

  /** What a container holds that cannot be reclaimed. Its page cache is left out: all nodes share their images' files. */
  memoryOf(containerId: string): number {
    const id = containerId.replace('containerd://', '');
    const [file] = globSync((this.running?.cgroups ?? []).map((cgroup) => `${cgroup}/**/${id}/memory.stat`));
    const counts = readFileSync(String(file), 'utf8').matchAll(/^(?:rss|anon|shmem) (\d+)$/gm);
    return [...counts].reduce((sum, [, bytes]) => sum + Number(bytes), 0);
  }

  private async reboot(): Promise<void> {
    await this.powerOff();
    this.host.boot();

    await this.powerOn();
  }

  private bootVariables(): NodeJS.ProcessEnv {
    const others = [...this.cluster.machines.values()].filter((other) => other !== this);
    return {
      PATH: '/usr/sbin:/usr/bin:/sbin:/bin',
      NAME: this.name,
      ADDRESS: nodeAddress(this.number),
      MAC: `02:00:00:00:00:0${this.number}`,
      ROUTES: [`default ${HUB}`, ...others.map(({ number }) => `${podRange(number)} ${nodeAddress(number)}`)].join(
        '\n',
      ),
      DISK: this.disk,
      NODE_ROOT: realpathSync(NODE_ROOT),
      NETWORK_DISK: join(this.cluster.directory, 'network-disk'),
      HOST_SOCKET: this.socketPath,
      LAB_TOOLS: toolSet('lab'),
      CLUSTER_TOOLS: toolSet('cluster'),
    };
  }
}
