/** Real nodes under a real control plane, with Gantry installed by its README. It runs in main.ts's namespaces. */
import type { V1Pod } from '@kubernetes/client-node';
import { globSync, mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { merged } from '../../domain/lib/json.js';
import { ControlPlane } from '../control-plane/control-plane.js';
import type { Values } from '../testbed/installation.js';
import { allowancesOf } from '../observer/values.js';
import { succeeded, Supervisor } from '../support/processes.js';
import { componentOf } from '../machines/programs.js';
import { Testbed } from '../testbed/testbed.js';
import { ROOT, toolPath } from '../support/tools.js';
import { eventually } from '../support/wait.js';
import { WORKLOAD_NAMESPACE, type Manifest } from '../machines/workloads.js';
import { isReady, keyOf } from '../machines/world.js';
import { HUB, nodeAddress, nodeName, podRange } from './addresses.js';
import { run } from './cache.js';
import { REGISTRY } from './images.js';
import { CORE_DNS, STORAGE } from './manifests.js';
import { RealNode } from './node.js';
import { RELEASE_FILES, RELEASED_TREE, RUN } from './places.js';

/** A checkout's chart, that of the last release's checkout, or the one that `make release` has packaged. */
type Edition = keyof typeof REGISTRY | 'packaged';

const CHECKOUTS = { current: ROOT, released: RELEASED_TREE, packaged: RELEASE_FILES };
const PATIENCE_MS = 300_000;
/** The network is the cluster's own, so the port is free. */
const CHART_REGISTRY = '127.0.0.1:5000';

const ip = (command: string): string => run('ip', command.split(' '));

function documented(checkout: string, start: string): string {
  const pages = ['README.md', 'docs/installing.md'].map((page) => readFileSync(join(checkout, page), 'utf8'));
  const line = pages.flatMap((page) => page.split('\n')).find((one) => one.startsWith(start));
  if (!line) throw new Error(`the manual has no line that starts with "${start}"`);
  return line;
}

const installCommand = (edition: Edition): string =>
  edition === 'packaged'
    ? `${documented(ROOT, 'helm install gantry oci://').replace('REGISTRY', CHART_REGISTRY)} --plain-http`
    : documented(CHECKOUTS[edition], 'helm install gantry ./helm').replace('REGISTRY', REGISTRY[edition]);

export class RealCluster extends Testbed<RealNode> {
  readonly directory = mkdtempSync(join(RUN, 'cluster-'));

  static async start(nodeCount: number): Promise<RealCluster> {
    if (ip('-oneline link').trim().includes('\n'))
      throw new Error('the real cluster needs a network of its own: start it with make test-cluster');
    const numbers = Array.from({ length: nodeCount }, (_, index) => index + 1);
    ip('link add hub address 02:00:00:00:00:fe up type bridge');
    ip(`address add ${HUB}/24 dev hub`);
    for (const number of numbers) ip(`route add ${podRange(number)} via ${nodeAddress(number)}`);

    const supervisor = new Supervisor();
    const plane = await ControlPlane.start(supervisor, 'gantry', {
      realNodes: { address: HUB, names: numbers.map(nodeName) },
    });
    await plane.startControllers(50);
    const cluster = new RealCluster(supervisor, plane, 'gantry', ROOT);
    mkdirSync(join(cluster.directory, 'network-disk'));
    for (const number of numbers) cluster.machines.set(nodeName(number), new RealNode(cluster, number));
    try {
      await Promise.all([...cluster.machines.values()].map((node) => node.powerOn()));
      await cluster.addNamespace(WORKLOAD_NAMESPACE);
      await cluster.deploy(...STORAGE, ...CORE_DNS);
    } catch (error) {
      console.error(cluster.describe());
      await cluster.stop();
      throw error;
    }
    return cluster;
  }

  override async stop(): Promise<void> {
    await super.stop();
    ip('link delete hub');
    // The kernel takes a node's port away some time after the node.
    await eventually('an empty network', () => !ip('-oneline link').trim().includes('\n'));
    rmSync(this.directory, { recursive: true });
  }

  /** Applies them, and waits until their pods are Ready, or have crashed if they are meant to. */
  async deploy(...manifests: Manifest[]): Promise<void> {
    await this.apply(...manifests);
    const settled = (pod: V1Pod): boolean =>
      pod.metadata?.annotations?.['lab/behaviour'] === 'crashloop'
        ? Boolean(pod.status?.containerStatuses?.[0]?.restartCount)
        : isReady(pod);
    for (const { metadata, spec } of manifests) {
      const { replicas = 0 } = (spec ?? {}) as { replicas?: number };
      const running = (): boolean => this.podsOf(metadata.name).filter(settled).length >= replicas;
      await eventually(`the pods of ${metadata.name}`, running, PATIENCE_MS);
    }
  }

  /** Runs a command line as a person would, in a checkout. */
  async shell(line: string, edition: Edition = 'current'): Promise<string> {
    const launch = { command: 'sh', args: ['-c', line], cwd: CHECKOUTS[edition], env: this.env };
    return succeeded(await this.supervisor.run(launch));
  }

  /** Pushes the packaged chart to a registry on loopback. */
  async publishChart(): Promise<void> {
    const args = ['registry', 'serve', '--address', CHART_REGISTRY];
    this.supervisor.daemon('registry', { command: toolPath('crane', 'registry'), args }).start();
    await eventually('the push', () =>
      this.shell(`helm push gantry-*.tgz oci://${CHART_REGISTRY}/charts --plain-http`, 'packaged').then(() => true),
    );
  }

  /** The manual's own lines, for these nodes. */
  async install(edition: Edition = 'current', nodes = [...this.machines.keys()]): Promise<void> {
    await this.shell(installCommand(edition), edition);
    await this.noteAllowances();
    await this.shell(documented(ROOT, 'kubectl label node').replace('NODE', nodes.join(' ')));
  }

  /** `helm upgrade` to that edition's chart and image, with `values` over those that were set before. */
  async upgrade(values: Values, edition: Edition = 'current', flags = ''): Promise<void> {
    const file = this.supervisor.path('values.json');
    writeFileSync(file, JSON.stringify(values));
    const line = installCommand(edition).replace('helm install', 'helm upgrade');
    await this.shell(`${line} --history-max=0 --reset-then-reuse-values --values ${file} ${flags}`, edition);
    await this.noteAllowances();
    // A kubelet refreshes a mounted ConfigMap within 90 s, or at once when its pod changes.
    const metadata = { annotations: { 'lab/config-changed': new Date().toISOString() } };
    for (const { name } of ['worker', 'apiserver', 'agent'].flatMap((component) => this.ownPods(component)))
      await this.unlessGone(() => this.plane.admin.patch(`/api/v1/namespaces/gantry/pods/${name}`, { metadata }));
  }

  /** Returns once every pod of the chart is the latest, and Ready. */
  async whenRolledOut(): Promise<void> {
    await this.shell(`kubectl -n gantry rollout status deployment,daemonset,statefulset --timeout=${PATIENCE_MS}ms`);
  }

  /** What a pod's containers have printed, read from its node's disk so that it works while the node is down. */
  logOf({ metadata, spec }: V1Pod): string {
    const pattern = join(this.directory, `${spec?.nodeName}/log/pods/*_${metadata?.uid}/*/*.log`);
    return globSync(pattern)
      .sort()
      .map((file) => readFileSync(file, 'utf8'))
      .join('');
  }

  override describe(): string {
    const pods = this.world.pods.all().flatMap((pod) => {
      const containers = [...(pod.status?.initContainerStatuses ?? []), ...(pod.status?.containerStatuses ?? [])];
      const states = containers.map(({ name, state, restartCount }) => [name, restartCount, state?.waiting]);
      const showsLog = componentOf(pod) === 'worker' || !isReady(pod);
      const log = showsLog ? this.logOf(pod).split('\n').slice(-20) : [];
      return [`${keyOf(pod)} on ${pod.spec?.nodeName}, Ready ${isReady(pod)}: ${JSON.stringify(states)}`, ...log];
    });
    return [super.describe(), ...pods].join('\n');
  }

  private async noteAllowances(): Promise<void> {
    const values = await this.shell('helm get values gantry -n gantry --all --output json');
    // The released chart has no such values, and promises neither.
    const unpromised = { drain: { keepAvailable: false, surge: false } };
    this.observer.allowances.push(allowancesOf(merged(unpromised, JSON.parse(values) as Values)));
    // A kubelet may take 90 s to refresh a mounted ConfigMap.
    this.observer.allowances.retireEarlier(100_000);
  }
}
