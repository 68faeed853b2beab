/** A simulated Bottlerocket machine: a host API and a kubelet, which go down and come up together. */
import type { V1Node, V1Pod, V1Taint } from '@kubernetes/client-node';
import { randomUUID } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { paths } from '../../kube/paths.js';
import { Host } from './host.js';
import { Kubelet, type Behaviour, type KubeletStep } from './kubelet.js';
import type { Program } from './programs.js';
import type { HostFiles } from './sandbox.js';
import type { MachineSite } from './site.js';
import { inBackground, insist } from '../support/wait.js';
import { isReady, type Whole } from './world.js';

/** The API still answers for this long after it has taken a reboot. It counts towards `rebootMs`. */
const SHUTDOWN_MS = 30;

export interface MachineSpec {
  name?: string;
  version?: string;
  arch?: 'amd64' | 'arm64';
  labelled?: boolean;
  labels?: Record<string, string>;
  annotations?: Record<string, string>;
  /** Over 16 cores, 64Gi and 110 pods. */
  capacity?: Record<string, string>;
  taints?: V1Taint[];
  /** Runs before the machine first boots. */
  prepare?: (machine: Machine) => void;
}

/** What differs between a lab of processes and the lab in memory. */
export interface MachineRuntime {
  /** Where a file of this name goes. */
  pathOf(name: string): string;
  /** Makes the host's API reachable, until the host is closed. */
  serveHost(machine: Machine): Promise<void>;
  programFor(pod: V1Pod, files: HostFiles): Program | undefined;
}

export class Machine {
  readonly host: Host;
  readonly faults: {
    /** After a reboot: the agent's pod gets no address until the node is uncordoned, or none at all. */
    agent?: 'needsUncordon' | 'dead';
    staysDown?: boolean;
    /** What becomes of a healthy pod here. */
    ailment?: (pod: V1Pod) => Behaviour | undefined;
    /** Such a pod does not start here. One that runs already goes on. */
    cannotPull?: (pod: V1Pod) => boolean;
    /** Runs before each of these steps, and may hold it up. */
    before?: (step: 'boot' | KubeletStep) => void | Promise<void>;
  } = {};
  uid = '';
  /** Those that the host's API was asked for. */
  reboots = 0;
  rebootAskedAt?: number;
  /** It went down on such a request, and has not reported back. */
  downByOrder = false;
  private life?: AbortController;
  private kubelet?: Kubelet;
  private bootId = '';
  private retired = false;
  readonly files;

  constructor(
    private readonly site: MachineSite & { runtime: MachineRuntime },
    readonly name: string,
    private readonly spec: MachineSpec,
    onRebootRequest: (machine: Machine, obeys: boolean) => Promise<void>,
  ) {
    const { runtime, repository, options } = site;
    const id = `${name}-${randomUUID().slice(0, 4)}`;
    this.files = { socketPath: runtime.pathOf(`${id}.sock`), bootIdFile: runtime.pathOf(`${id}.boot`) };
    const onReboot = async (obeys: boolean): Promise<void> => {
      const askedAt = Date.now();
      if (this.downByOrder) return;
      this.downByOrder = obeys;
      await onRebootRequest(this, obeys);
      if (!obeys) return;
      this.reboots += 1;
      this.rebootAskedAt = askedAt;
      inBackground(
        site.signal,
        sleep(SHUTDOWN_MS).then(() => this.reboot(askedAt)),
      );
    };
    this.host = new Host({
      name,
      ...this.files,
      version: spec.version ?? '1.9.0',
      arch: spec.arch === 'arm64' ? 'aarch64' : undefined,
      repository,
      stageMs: options.stageMs,
      onReboot,
    });
    spec.prepare?.(this);
  }

  get up(): boolean {
    return this.life !== undefined;
  }

  async join(): Promise<void> {
    const { arch = 'amd64', labelled = true, labels, annotations, taints } = this.spec;
    const optIn = labelled && { 'bottlerocket.aws/updater-interface-version': '2.0.0' };
    const metadata = {
      name: this.name,
      annotations,
      labels: {
        'kubernetes.io/hostname': this.name,
        'kubernetes.io/os': 'linux',
        'kubernetes.io/arch': arch,
        ...optIn,
        ...labels,
      },
    };
    const capacity = { cpu: '16', memory: '64Gi', pods: '110', ...this.spec.capacity };
    const endpoints = {
      addresses: [{ type: 'InternalIP', address: '127.0.0.1' }],
      daemonEndpoints: { kubeletEndpoint: { Port: this.site.kubeletPort } },
    };
    // A kubelet registers its Node with the OS image already in it.
    const status = { capacity, allocatable: capacity, nodeInfo: { osImage: this.host.osImage }, ...endpoints };
    const { admin } = this.site.plane;
    const register = async (): Promise<V1Node> =>
      (await admin.find(paths.nodes(this.name))) ?? admin.create(paths.nodes(), { metadata, spec: { taints }, status });
    this.uid = String((await insist(this.site.signal, register)).metadata?.uid);
    await this.powerOn();
  }

  async powerOn(): Promise<void> {
    if (this.life || this.retired) return;
    const { signal } = (this.life = new AbortController());
    const bootedAt = new Date().toISOString();
    this.bootId = randomUUID();
    writeFileSync(this.files.bootIdFile, `${this.bootId}\n`);
    try {
      await this.site.runtime.serveHost(this);
      await insist(signal, () => this.reportStatus(true));
      signal.throwIfAborted();
    } catch (error) {
      if (signal.aborted) return;
      throw error;
    }
    this.downByOrder = false;
    const { world, repository } = this.site;
    const agentCanStart = (): boolean =>
      this.reboots === 0 ||
      !this.faults.agent ||
      (this.faults.agent === 'needsUncordon' && !world.nodes.get(this.name)?.spec?.unschedulable);
    const crashesWorkloads = repository.defectOf(this.host.version) === 'crashesWorkloads';
    this.kubelet = new Kubelet(this.site, {
      name: this.name,
      bootedAt,
      crashesWorkloads,
      ailment: (pod) => this.faults.ailment?.(pod),
      cannotPull: (pod) => this.faults.cannotPull?.(pod) ?? false,
      agentCanStart,
      programFor: (pod) => this.site.runtime.programFor(pod, this.files),
      before: (step) => this.faults.before?.(step),
    });
    for (const pod of world.podsOn(this.name)) this.kubelet.sync(pod, true);
    inBackground(signal, this.heartbeat(signal));
  }

  /** Without notice: the Node reads as Ready until the control plane misses its heartbeat. */
  async powerOff(): Promise<void> {
    const { kubelet } = this;
    this.life?.abort();
    this.life = this.kubelet = undefined;
    this.host.close();
    await kubelet?.halt();
  }

  async reboot(startedAt = Date.now()): Promise<void> {
    await this.powerOff();
    const tried = this.host.boot();
    await sleep(Math.max(0, startedAt + this.site.options.rebootMs - Date.now()), undefined, {
      signal: this.site.signal,
    });
    await this.faults.before?.('boot');
    if (!this.faults.staysDown && this.site.repository.defectOf(tried ?? '') !== 'neverBoots') await this.powerOn();
  }

  /** Powers off for good. */
  async retire(): Promise<void> {
    this.retired = true;
    await this.powerOff();
  }

  onPod(pod: Whole<V1Pod>, exists: boolean): void {
    this.kubelet?.sync(pod, exists);
  }

  /** With false, stands for the control plane giving up on a silent node, which takes it a minute. */
  async reportStatus(ready: boolean): Promise<void> {
    const now = new Date().toISOString();
    const conditions = [
      { type: 'Ready', status: ready ? 'True' : 'False', lastHeartbeatTime: now, lastTransitionTime: now },
    ];
    const nodeInfo = { bootID: this.bootId, osImage: this.host.osImage, architecture: this.spec.arch ?? 'amd64' };
    await this.site.plane.admin.patch(`${paths.nodes(this.name)}/status`, {
      status: { conditions, ...(ready && { nodeInfo }) },
    });
  }

  private async heartbeat(signal: AbortSignal): Promise<void> {
    const { plane, world, options } = this.site;
    for (;;) {
      await sleep(options.leaseSeconds * 1000, undefined, { signal });
      const spec = { holderIdentity: this.name, renewTime: new Date().toISOString().replace('Z', '000Z') };
      const body = { apiVersion: 'coordination.k8s.io/v1', kind: 'Lease', metadata: { name: this.name }, spec };
      const apply = { body, contentType: 'application/apply-patch+yaml', query: { fieldManager: 'kubelet' } };
      await insist(signal, () => plane.admin.request('PATCH', paths.leases('kube-node-lease', this.name), apply));
      const node = world.nodes.get(this.name);
      if (node && !isReady(node)) await insist(signal, () => this.reportStatus(true));
    }
  }
}
