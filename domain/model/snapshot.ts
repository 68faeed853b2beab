/** Everything a decision may read. */
import { Incidents, subjectOf } from './incidents.js';
import {
  NODE_NAME_FIELD,
  type ControllerView,
  type JobView,
  type ServiceView,
  type VolumeView,
  type WebhooksView,
} from './workloads.js';
import type { Attempt } from './attempt.js';
import { gantryComponent, isLive, isReady, qualified, type PdbView, type NodeView, type PodView } from './cluster.js';
import type { Policies, Policy } from '../config/policies.js';
import {
  APP_LABEL,
  BRUPOP_COMPONENT_LABEL,
  CANARY_MARKS_ANNOTATION,
  CORDON_SEEN_LABEL,
  LEFT_CORDONED_ANNOTATION,
} from './names.js';
import { memoized } from '../lib/memo.js';
import { matches } from '../lib/selector.js';
import { shadowOf, type Shadow } from './shadow.js';
import type { FleetState } from './fleet-state.js';
import { Store, type Stored } from '../lib/store.js';

export interface Cluster {
  nodes: Store<NodeView>;
  /** By node name. */
  shadows: Store<Shadow>;
  /** By id. */
  attempts: Store<Attempt & Stored>;
  pods: Store<PodView>;
  pdbs: Store<PdbView>;
  /** These four by `namespace/Kind/name`. A Deployment's key finds its ReplicaSets. */
  deployments: Store<ControllerView>;
  replicaSets: Store<ControllerView>;
  statefulSets: Store<ControllerView>;
  jobs: Store<JobView>;
  volumes: Store<VolumeView>;
  services: Store<ServiceView>;
  validatingWebhooks: Store<WebhooksView>;
  mutatingWebhooks: Store<WebhooksView>;
  incidents: Incidents;
}

export const shadowIn = ({ shadows }: Pick<Cluster, 'shadows'>, node: NodeView): Shadow | undefined =>
  shadowOf(node, shadows.get(node.name));

/** The answer to the operator's Prometheus query. */
export type Gate = { state: 'open' } | { state: 'closed' | 'partial' | 'unreachable'; detail: string };

/** Each pool may ask a question of its own. */
export type Gates = (policy: Policy) => Gate;

export const OPEN_GATES: Gates = () => ({ state: 'open' });

export interface Snapshot extends Cluster, Policies {
  now: number;
  /** Gantry's own. */
  namespace: string;
  state: FleetState;
  crdMissing?: boolean;
  /** Only the planner knows. */
  temporalDown?: boolean;
}

/** Each is a list of `namespace:key=value`, of which a pod needs one, or `namespace:key`. With none, any pod may match. */
function requirementsOf({ namespace, selector }: PdbView): string[][] {
  if (!selector) return [];
  const { matchLabels = {}, matchExpressions = [] } = selector;
  const required = [
    ...Object.entries(matchLabels).map((label) => [label.join('=')]),
    ...matchExpressions.flatMap(({ key, operator, values = [] }) =>
      operator === 'In' ? [values.map((value) => `${key}=${value}`)] : operator === 'Exists' ? [[key]] : [],
    ),
  ];
  return (required.length > 0 ? required : [['']]).map((any) => any.map((label) => `${namespace}:${label}`));
}

export function emptyCluster(): Cluster {
  const [byKey, byName] = [({ key }: ControllerView): string => key, ({ name }: Stored): string => name];
  return {
    nodes: new Store(
      (node) => node.name,
      ({ claim, attempt, unreadableAttempt, cordonedBy, labels, annotations }) => [
        claim || unreadableAttempt || (attempt && attempt.stage.is !== 'Granted') ? 'held' : undefined,
        CANARY_MARKS_ANNOTATION in annotations ? 'canary' : undefined,
        cordonedBy || CORDON_SEEN_LABEL in labels || LEFT_CORDONED_ANNOTATION in annotations ? 'cordoned' : undefined,
      ],
    ),
    incidents: new Incidents(),
    shadows: new Store((shadow) => shadow.nodeName),
    attempts: new Store<Attempt & Stored>(
      ({ id }) => id,
      ({ node, stage, apps = {} }) => [
        `node:${node.uid}`,
        ...(stage.is === 'Finished' ? [] : ['open', ...Object.keys(apps).map((key) => `app:${key}`)]),
      ],
    ),
    pods: new Store<PodView>(qualified, (pod) => [
      pod.nodeName && `node:${pod.nodeName}`,
      pod.workload,
      isReady(pod) ? undefined : `down:${pod.workload}`,
      isReady(pod) && !pod.restarts ? undefined : `unsteady:${pod.workload}`,
      pod.longRunning ? undefined : subjectOf(pod),
      `namespace:${pod.namespace}`,
      pod.detachedHash && 'detached',
      BRUPOP_COMPONENT_LABEL in pod.labels && isLive(pod) ? 'brupop' : undefined,
      pod.unscheduled !== undefined && isLive(pod) ? `unscheduled:${pod.namespace}` : undefined,
      pod.unscheduled !== undefined && isLive(pod) ? 'unscheduled' : undefined,
      pod.labels[APP_LABEL] === 'gantry' && !pod.nodeBound && isLive(pod) ? `gantry:${pod.namespace}` : undefined,
    ]),
    deployments: new Store(byKey),
    replicaSets: new Store<ControllerView>(byKey, ({ deployment }) => [deployment]),
    statefulSets: new Store(byKey, ({ namespace }) => [namespace]),
    jobs: new Store<JobView>(({ key }) => key),
    volumes: new Store<VolumeView>(byName, ({ claim }) => [claim]),
    services: new Store<ServiceView>(qualified, ({ namespace, balances }) => [
      `namespace:${namespace}`,
      balances && 'balancer',
    ]),
    validatingWebhooks: new Store<WebhooksView>(byName),
    mutatingWebhooks: new Store<WebhooksView>(byName),
    // Filed under its rarest requirement, so that a pod is not tried against every PDB in its namespace.
    pdbs: new Store<PdbView>(
      qualified,
      (pdb) => requirementsOf(pdb).flat(),
      (pdb, sizeOf) => {
        const crowd = (indexes: string[]): number => Math.max(0, ...indexes.map(sizeOf));
        return requirementsOf(pdb).sort((a, b) => crowd(a) - crowd(b))[0] ?? [];
      },
    ),
  };
}

export const openAttemptsOnApp = ({ attempts }: Cluster, key: string): Attempt[] => attempts.find(`app:${key}`);

export const openAttempts = ({ attempts }: Pick<Cluster, 'attempts'>): Attempt[] => attempts.find('open');

/** Nothing if it has been deleted, even if another node has its name now. */
export function nodeOf({ nodes }: Pick<Cluster, 'nodes'>, attempt: Pick<Attempt, 'node'>): NodeView | undefined {
  const node = nodes.get(attempt.node.name);
  return node?.uid === attempt.node.uid ? node : undefined;
}

export function withAttempts({ attempts }: Pick<Cluster, 'attempts'>, node: NodeView): NodeView {
  const own = attempts.find(`node:${node.uid}`).sort((a, b) => a.grantedAt.localeCompare(b.grantedAt));
  // A planner that was frozen may make an attempt late, after its successor has granted another.
  const open = own.filter(({ stage }) => stage.is !== 'Finished');
  const attempt = open.find(({ id }) => id === node.claim?.attempt) ?? open.at(-1);
  const unreadableAttempt = own.find(({ unreadable }) => unreadable);
  return { ...node, attempt, unreadableAttempt, past: own.filter(({ ended }) => ended) };
}

/** By their value of the label. The name counts as a label, as it does for the scheduler. */
export const nodesBy = ({ nodes }: Cluster, key: string): Map<string | undefined, NodeView[]> =>
  nodes.remember(nodesBy, () =>
    memoized((label: string) =>
      Map.groupBy(nodes.values(), (node) => (label === NODE_NAME_FIELD ? node.name : node.labels[label])),
    ),
  )(key);

export const heldNodes = ({ nodes }: Pick<Cluster, 'nodes'>): NodeView[] => nodes.find('held');
export const markedCanaries = ({ nodes }: Pick<Cluster, 'nodes'>): NodeView[] => nodes.find('canary');
/** With those that still carry a mark from their last cordon. */
export const cordonedNodes = ({ nodes }: Pick<Cluster, 'nodes'>): NodeView[] => nodes.find('cordoned');
export const podsOn = ({ pods }: Cluster, nodeName: string): PodView[] => pods.find(`node:${nodeName}`);
export const podsOf = ({ pods }: Cluster, workload: string): PodView[] => pods.find(workload);
export const podCount = ({ pods }: Cluster, workload: string): number => pods.count(workload);

export const readyCount = ({ pods }: Cluster, workload: string): number =>
  pods.count(workload) - pods.count(`down:${workload}`);

/** Those that are not Ready, or have restarted. All others serve, and need not be looked at. */
export const unsteadyPodsOf = ({ pods }: Cluster, workload: string): PodView[] => pods.find(`unsteady:${workload}`);

export const podsIn = ({ pods }: Cluster, namespace: string): PodView[] => pods.find(`namespace:${namespace}`);

export const detachedPods = ({ pods }: Cluster): PodView[] => pods.find('detached');

export const controllerOf = (
  { deployments, replicaSets, statefulSets }: Cluster,
  key: string,
): ControllerView | undefined => deployments.get(key) ?? replicaSets.get(key) ?? statefulSets.get(key);

/** One for each claim, and undefined where the volume is not known. */
export const volumesOf = ({ volumes }: Cluster, { namespace, claims = [] }: PodView): (VolumeView | undefined)[] =>
  claims.map((name) => volumes.find(`${namespace}/${name}`)[0]);

export const servicesFor = ({ services }: Cluster, { namespace, labels }: PodView): ServiceView[] =>
  services
    .find(`namespace:${namespace}`)
    .filter(({ selector }) => selector && matches({ matchLabels: selector }, labels));

export const podsBehind = (cluster: Cluster, service: ServiceView): PodView[] =>
  cluster.pods.remember(service, () =>
    podsIn(cluster, service.namespace).filter(({ labels }) => matches({ matchLabels: service.selector }, labels)),
  );

export const unscheduledPods = ({ pods }: Cluster): PodView[] => pods.find('unscheduled');
export const brupopPods = ({ pods }: Cluster): PodView[] => pods.find('brupop');

/** Brupop keeps its shadows in its own namespace, and acts on whatever is written to them. */
export const sharesShadowsWithBrupop = (cluster: Cluster, namespace: string): boolean =>
  brupopPods(cluster).some((pod) => pod.namespace === namespace);

/** Gantry's own, without the agents. */
export const ownPods = ({ pods, namespace }: Omit<Snapshot, 'state'>): PodView[] => pods.find(`gantry:${namespace}`);

export const isInService = (node: NodeView): boolean => node.ready && !node.cordonedBy && !node.leaving;

/** The pods of a PDB that the scheduler finds no node for. */
export const unscheduledUnder = ({ pods }: Cluster, pdb: PdbView): PodView[] =>
  pods.remember(pdb, () =>
    pods.find(`unscheduled:${pdb.namespace}`).filter(({ labels }) => pdb.selector && matches(pdb.selector, labels)),
  );

export const hostsTemporal = (snapshot: Snapshot, nodeName: string): boolean =>
  ownPods(snapshot).some((pod) => pod.nodeName === nodeName && gantryComponent(pod, snapshot.namespace) === 'temporal');

/** The replicas of a workload share their labels, and so the answer. */
export function pdbsFor({ pdbs }: Cluster, { namespace, labels }: PodView): PdbView[] {
  const byNamespace = pdbs.remember(labels, () =>
    memoized((within: string) => {
      const indexes = ['', ...Object.entries(labels).flatMap(([key, value]) => [key, `${key}=${value}`])];
      const candidates = indexes.flatMap((index) => pdbs.find(`${within}:${index}`));
      return candidates.filter(({ selector }) => selector && matches(selector, labels));
    }),
  );
  return byNamespace(namespace);
}
