/** Cuts the objects around a pod down to what decisions read. */
import type {
  V1Container,
  V1Deployment,
  V1Job,
  V1NodeSelector,
  V1ObjectMeta,
  V1PersistentVolume,
  V1PodAffinityTerm,
  V1PodFailurePolicyRule,
  V1PodSpec,
  V1ReplicaSet,
  V1RuleWithOperations,
  V1Service,
  V1StatefulSet,
  V1ValidatingWebhookConfiguration,
} from '@kubernetes/client-node';
import { parseQuantity } from '../domain/lib/quantity.js';
import type { Labels, Selector } from '../domain/lib/selector.js';
import type { Stored } from '../domain/lib/store.js';
import { oneLine } from '../domain/lib/text.js';
import { SECOND } from '../domain/lib/time.js';
import {
  HOST_PORT,
  NODE_NAME_FIELD,
  shareOf,
  type ControllerView,
  type JobView,
  type Needs,
  type PodTerm,
  type ServiceView,
  type VolumeView,
  type WebhooksView,
} from '../domain/model/workloads.js';

export const stored = ({ name = '', uid = '', resourceVersion = '' }: V1ObjectMeta = {}): Stored => ({
  name,
  uid,
  resourceVersion,
});

export const amounts = (quantities: Record<string, string> = {}): Record<string, number> =>
  Object.fromEntries(Object.entries(quantities).map(([name, quantity]) => [name, parseQuantity(quantity)]));

/** As the scheduler counts: sidecars run beside the containers, and the other init containers before them. */
function requestsOf({
  containers = [],
  initContainers = [],
  overhead,
  resources,
}: Partial<V1PodSpec>): Needs['requests'] {
  const total: Needs['requests'] = { pods: 1 };
  const add = (more: Needs['requests'], combine = (a: number, b: number): number => a + b): void => {
    for (const [name, amount] of Object.entries(more)) total[name] = combine(total[name] ?? 0, amount);
  };
  const own = (container: V1Container): Needs['requests'] => amounts(container.resources?.requests);
  for (const container of [...containers, ...initContainers.filter(({ restartPolicy }) => restartPolicy)]) {
    add(own(container));
    for (const { hostPort, protocol = 'TCP' } of container.ports ?? [])
      if (hostPort) total[`${HOST_PORT}${hostPort}/${protocol}`] = 1;
  }
  for (const least of [...initContainers.map(own), amounts(resources?.requests)]) add(least, Math.max);
  add(amounts(overhead));
  return total;
}

const nodeTerms = (selector: V1NodeSelector | undefined): Selector[] | undefined =>
  selector?.nodeSelectorTerms.map(({ matchExpressions = [], matchFields = [] }) => ({
    matchExpressions: [...matchExpressions, ...matchFields],
  }));

/** A term that picks namespaces by their labels is left out, and so counts as met. */
const podTerms = (namespace: string, terms: V1PodAffinityTerm[] = []): PodTerm[] =>
  terms.flatMap(({ labelSelector: selector, topologyKey, namespaces = [namespace], namespaceSelector }) =>
    selector && Object.keys(namespaceSelector ?? {}).length === 0
      ? { selector, topologyKey, namespaces: namespaceSelector ? undefined : namespaces }
      : [],
  );

const known = new Map<string, unknown>();

/** One object for all that are equal, which saves memory, and lets replicas share the answers about it. */
export function shared<T>(value: T): T {
  const key = JSON.stringify(value);
  if (known.size > 50_000) known.clear();
  if (!known.has(key)) known.set(key, value);
  return known.get(key) as T;
}

/** `pinned`: whoever made the pod has named its node. */
export function needsOf(namespace: string, spec: Partial<V1PodSpec> = {}, pinned: boolean): Needs {
  const { nodeAffinity, podAffinity, podAntiAffinity } = spec.affinity ?? {};
  const matchLabels = pinned ? { [NODE_NAME_FIELD]: spec.nodeName ?? '' } : spec.nodeSelector;
  const required = nodeTerms(nodeAffinity?.requiredDuringSchedulingIgnoredDuringExecution);
  return shared<Needs>({
    requests: requestsOf(spec),
    nodes: [matchLabels && [{ matchLabels }], required].filter((terms) => terms !== undefined),
    tolerations: spec.tolerations ?? [],
    beside: podTerms(namespace, podAffinity?.requiredDuringSchedulingIgnoredDuringExecution),
    awayFrom: podTerms(namespace, podAntiAffinity?.requiredDuringSchedulingIgnoredDuringExecution),
    spreadsOver: (spec.topologySpreadConstraints ?? []).flatMap(
      ({ whenUnsatisfiable, nodeTaintsPolicy, topologyKey }) =>
        whenUnsatisfiable === 'DoNotSchedule' && nodeTaintsPolicy !== 'Honor' ? topologyKey : [],
    ),
  });
}

function controllerView(kind: string, { metadata, spec }: V1Deployment | V1ReplicaSet | V1StatefulSet): ControllerView {
  return {
    ...stored(metadata),
    key: `${metadata?.namespace}/${kind}/${metadata?.name}`,
    replicas: spec?.replicas ?? 1,
    maxUnavailable: 1,
    maxSurge: 0,
    minReadyMs: (spec?.minReadySeconds ?? 0) * SECOND,
  };
}

export function deploymentView(raw: V1Deployment): ControllerView {
  const view = controllerView('Deployment', raw);
  const { type, rollingUpdate: { maxUnavailable = '25%', maxSurge = '25%' } = {} } = raw.spec?.strategy ?? {};
  if (type === 'Recreate') return { ...view, maxUnavailable: view.replicas };
  return {
    ...view,
    maxUnavailable: shareOf(maxUnavailable, view.replicas, Math.floor),
    maxSurge: shareOf(maxSurge, view.replicas, Math.ceil),
  };
}

export function replicaSetView(raw: V1ReplicaSet): ControllerView {
  const { namespace, ownerReferences = [] } = raw.metadata ?? {};
  const owner = ownerReferences.find(({ controller, kind }) => controller && kind === 'Deployment');
  const failure = raw.status?.conditions?.find(({ type }) => type === 'ReplicaFailure')?.message;
  return {
    ...controllerView('ReplicaSet', raw),
    deployment: owner && `${namespace}/Deployment/${owner.name}`,
    failure: failure && oneLine(failure, 300),
  };
}

export function statefulSetView(raw: V1StatefulSet): ControllerView {
  const view = controllerView('StatefulSet', raw);
  const { maxUnavailable = 1 } = raw.spec?.updateStrategy?.rollingUpdate ?? {};
  return {
    ...view,
    namespace: raw.metadata?.namespace,
    podLabels: raw.spec?.template.metadata?.labels,
    maxUnavailable: shareOf(maxUnavailable, view.replicas, Math.floor),
  };
}

/** An evicted container ends by SIGTERM or by SIGKILL. */
const EVICTED_EXIT_CODES = [137, 143];

const mayMatchEviction = ({ onPodConditions = [], onExitCodes, action }: V1PodFailurePolicyRule): boolean =>
  onPodConditions.some(({ type }) => type === 'DisruptionTarget') ||
  (onExitCodes !== undefined &&
    action !== 'Ignore' &&
    EVICTED_EXIT_CODES.some((code) => onExitCodes.values.includes(code) === (onExitCodes.operator === 'In')));

export function jobView({ metadata, spec, status }: V1Job): JobView {
  const { action = 'Count' } = spec?.podFailurePolicy?.rules.find(mayMatchEviction) ?? {};
  const left = (limit = Infinity): number => (action === 'Count' ? limit : action === 'Ignore' ? Infinity : 0);
  return {
    ...stored(metadata),
    key: `${metadata?.namespace}/Job/${metadata?.name}`,
    retries: left((spec?.backoffLimit ?? 6) - (status?.failed ?? 0)),
    retriesPerIndex: left(spec?.backoffLimitPerIndex),
  };
}

export const volumeView = ({ metadata, spec }: V1PersistentVolume): VolumeView => ({
  ...stored(metadata),
  claim: spec?.claimRef && `${spec.claimRef.namespace}/${spec.claimRef.name}`,
  shared: spec?.accessModes?.some((mode) => mode.endsWith('Many')) ?? false,
  nodes: nodeTerms(spec?.nodeAffinity?.required),
});

const TARGET_NODES = 'service.beta.kubernetes.io/aws-load-balancer-target-node-labels';

const targetLabels = (pairs = ''): Labels =>
  Object.fromEntries(
    [...pairs.matchAll(/([^\s,=]+)\s*=\s*([^\s,]*)/g)].map(([, key = '', value = '']) => [key, value]),
  );

export const serviceView = ({ metadata, spec }: V1Service): ServiceView => ({
  ...stored(metadata),
  namespace: metadata?.namespace ?? '',
  selector: spec?.selector,
  balances: spec?.type === 'LoadBalancer' ? targetLabels(metadata?.annotations?.[TARGET_NODES]) : undefined,
  local: spec?.externalTrafficPolicy === 'Local' || undefined,
});

/** Without these, no pod starts or leaves, or Gantry cannot uncordon a node or record that it has. */
const VITAL_GROUP = /^(|\*|coordination\.k8s\.io|(gantry|brupop)\.bottlerocket\.aws)$/;
const VITAL_RESOURCE =
  /^(\*|pods|nodes|leases|configmaps|nodeupdates|bottlerocketshadows)(\/(\*|status|binding|eviction))?$/;

const isVital = ({ apiGroups = [], resources = [], operations = [] }: V1RuleWithOperations): boolean =>
  apiGroups.some((group) => VITAL_GROUP.test(group)) &&
  resources.some((resource) => VITAL_RESOURCE.test(resource)) &&
  operations.some((operation) => ['*', 'CREATE', 'UPDATE'].includes(operation));

export const webhooksView = ({ metadata, webhooks = [] }: V1ValidatingWebhookConfiguration): WebhooksView => ({
  ...stored(metadata),
  webhooks: webhooks.flatMap(({ name, failurePolicy, clientConfig: { service }, rules = [] }) =>
    service && failurePolicy !== 'Ignore'
      ? { name, service: `${service.namespace}/${service.name}`, vital: rules.some(isVital) }
      : [],
  ),
});
