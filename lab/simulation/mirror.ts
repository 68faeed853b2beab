/** Shows the simulated cluster to Gantry as objects of the API in memory, and brings back its cordons and evictions. */
import type { V1Node } from '@kubernetes/client-node';
import { iso } from '../../domain/lib/time.js';
import { DEFAULT_NAMESPACE, OPT_IN_LABEL, OPT_IN_VALUE, shadowName } from '../../domain/model/names.js';
import { paths } from '../../kube/paths.js';
import type { RawShadow } from '../../kube/views.js';
import { VARIANT } from '../machines/host.js';
import type { Item } from '../memory/api.js';
import type { KubeApiserver } from '../memory/kube-apiserver.js';
import type { Machine, Pod, SimulatedCluster } from './cluster.js';

const NAMESPACE = 'shop';
const LEAVING_TAINT = 'karpenter.sh/disrupted';

const readiness = (ready: boolean, since: number): object => ({
  type: 'Ready',
  status: ready ? 'True' : 'False',
  lastTransitionTime: iso(since),
});

function nodeObject({ node }: Machine): Item {
  const { name, labels, createdAt, ready, readyChangedAt, bootId, osVersion, gpus, taints, leaving } = node;
  return {
    metadata: { name, labels: { ...labels, [OPT_IN_LABEL]: OPT_IN_VALUE }, creationTimestamp: iso(createdAt) },
    spec: { taints: [...taints, ...(leaving ? [LEAVING_TAINT] : [])].map((key) => ({ key, effect: 'NoSchedule' })) },
    status: {
      conditions: [readiness(ready, readyChangedAt)],
      nodeInfo: { bootID: bootId, osImage: `Bottlerocket OS ${osVersion} (${VARIANT})` },
      allocatable: { pods: '110', 'nvidia.com/gpu': `${gpus}` },
    },
  };
}

function podStatus({ view }: Pod): object {
  const { phase, rejected, unscheduled, ready, readyChangedAt, startedAt, restarts: [restarts] = [] } = view;
  const { count = 0, lastExitAt, lastRunMs } = restarts ?? {};
  const lastExit = lastExitAt && {
    finishedAt: iso(lastExitAt),
    startedAt: lastRunMs ? iso(lastExitAt - lastRunMs) : undefined,
  };
  const waiting = { reason: restarts ? 'CrashLoopBackOff' : 'ContainerCreating' };
  const state = startedAt ? { running: { startedAt: iso(startedAt) } } : { waiting };
  const unschedulable = { type: 'PodScheduled', status: 'False', reason: 'Unschedulable', message: unscheduled };
  return {
    phase,
    reason: rejected,
    conditions: [readiness(ready, readyChangedAt), ...(unscheduled ? [unschedulable] : [])],
    containerStatuses: [{ name: 'app', restartCount: count, state, lastState: { terminated: lastExit } }],
  };
}

function podObject({ view: { name, workload = '', revision, createdAt } }: Pod): Item {
  const [, kind, owner] = workload.split('/');
  const ownerReferences = [{ apiVersion: 'apps/v1', kind, name: owner, controller: true }];
  const labels = { 'controller-revision-hash': revision };
  return { metadata: { name, labels, ownerReferences, creationTimestamp: iso(createdAt) }, spec: {} };
}

export class Mirror {
  onCordon: (machine: Machine) => void = () => undefined;
  /** By path, what was written last. */
  private written = new Map<string, string>();

  constructor(
    private readonly cluster: SimulatedCluster,
    private readonly api: KubeApiserver,
  ) {
    api.on('change', ({ plural, type, object }) => {
      const { name, deletionTimestamp } = object.metadata;
      if (plural === 'nodes') this.follow(object);
      if (plural === 'pods' && (type === 'DELETED' || deletionTimestamp))
        cluster.removePods(cluster.pods.filter(({ view }) => view.name === name));
    });
  }

  /** As `kubectl get brs` shows it. */
  statusOf({ node }: Machine): NonNullable<RawShadow['status']> {
    const shadow = { plural: 'bottlerocketshadows', namespace: DEFAULT_NAMESPACE, name: shadowName(node.name) };
    return this.api.find<RawShadow>(shadow)?.status ?? {};
  }

  /** Writes what has changed since the last call. */
  update(): void {
    const { api, cluster, written: before } = this;
    this.written = new Map();
    const ifChanged = (path: string, facts: unknown, write: (isNew: boolean) => void): void => {
      const text = JSON.stringify(facts);
      this.written.set(path, text);
      if (before.get(path) !== text) write(!before.has(path));
    };
    for (const machine of cluster.machines) {
      const path = paths.nodes(machine.node.name);
      ifChanged(path, machine.node, (isNew) => this.put(path, nodeObject(machine), isNew));
    }
    for (const pod of cluster.pods)
      ifChanged(paths.pods(NAMESPACE, pod.view.name), pod.view, (isNew) => this.putPod(pod, isNew));
    const live = cluster.pods.filter(({ view }) => !view.rejected && !view.nodeBound);
    for (const [workload = '', { length: replicas }] of Map.groupBy(live, ({ view }) => view.workload)) {
      const [, kind, name = ''] = workload.split('/');
      const path = (kind === 'ReplicaSet' ? paths.replicaSets : paths.statefulSets)(NAMESPACE, name);
      ifChanged(path, replicas, (isNew) =>
        this.put(path, { metadata: { name }, spec: { replicas, template: {} } }, isNew),
      );
    }
    for (const path of before.keys()) if (!this.written.has(path)) api.remove(path);
  }

  private put(path: string, body: Item, isNew: boolean): void {
    this.api.handle(isNew ? 'POST' : 'PATCH', isNew ? path.slice(0, path.lastIndexOf('/')) : path, { body });
  }

  private putPod(pod: Pod, isNew: boolean): void {
    const { name, nodeName } = pod.view;
    if (isNew) this.put(paths.pods(NAMESPACE, name), podObject(pod), true);
    const stored = this.api.find<Item & { spec: { nodeName?: string } }>({
      plural: 'pods',
      namespace: NAMESPACE,
      name,
    });
    if (stored && nodeName && !stored.spec.nodeName) this.api.bind(stored as never, nodeName);
    this.api.handle('PATCH', paths.pods(NAMESPACE, name), { body: { status: podStatus(pod) } });
  }

  private follow({ metadata, spec }: V1Node): void {
    const machine = this.cluster.machines.find(({ node }) => node.name === metadata?.name);
    if (!machine) return;
    if (spec?.unschedulable && !machine.cordoned) this.onCordon(machine);
    machine.uid = String(metadata?.uid);
    machine.cordoned = spec?.unschedulable === true;
    machine.annotations = metadata?.annotations ?? {};
  }
}
