/** Cuts Kubernetes objects down to what decisions read, so that a cache of every pod stays small. */
import { amounts, needsOf, shared, stored } from './workload-views.js';
import type {
  V1ContainerStatus,
  V1ManagedFieldsEntry,
  V1NodeCondition,
  V1Node,
  V1ObjectMeta,
  V1Pod,
  V1PodDisruptionBudget,
  V1Taint,
} from '@kubernetes/client-node';
import { claimOfFormat1 } from '../domain/attempt/format1.js';
import { marksAmong } from '../domain/attempt/marks.js';
import { claimSchema } from '../domain/model/attempt.js';
import type { PdbView, NodeView, PodView, Restarts } from '../domain/model/cluster.js';
import { parseQuantity } from '../domain/lib/quantity.js';
import { isRecord, parseJson } from '../domain/lib/json.js';
import { oneLine } from '../domain/lib/text.js';
import { parseGoDuration, HOUR, iso, SECOND } from '../domain/lib/time.js';
import {
  DO_NOT_DISRUPT_ANNOTATION,
  FIELD_MANAGER,
  CLAIM_ANNOTATION,
  LEAVING_TAINT,
  LEFT_CORDONED_ANNOTATION,
  OPT_IN_LABEL,
  OPT_IN_VALUE,
  shadowName,
  TEMPLATE_HASH_LABEL,
  TEMPLATE_HASH_ANNOTATION,
  SAFE_TO_EVICT_ANNOTATION,
  MAY_GO_DOWN_ANNOTATION,
} from '../domain/model/names.js';
import type { Shadow, ShadowSpec, ShadowStatus } from '../domain/model/shadow.js';

/** The lowest priority of the two built-in critical classes. */
const CRITICAL_PRIORITY = 2_000_000_000;

/** The library types times as Date; on the wire they are text. */
const time = (value: Date | string | undefined | null): number | undefined =>
  value ? new Date(value).getTime() : undefined;

function writersOf(metadata: V1ObjectMeta | undefined, ...path: string[]): V1ManagedFieldsEntry[] {
  const owns = ({ fieldsV1 }: V1ManagedFieldsEntry): boolean =>
    path.reduce<unknown>((parent, key) => (isRecord(parent) ? parent[`f:${key}`] : undefined), fieldsV1) !== undefined;
  return metadata?.managedFields?.filter(owns) ?? [];
}

const isGantry = ({ manager }: V1ManagedFieldsEntry): boolean => manager === FIELD_MANAGER;

/** How long a damaged claim is left alone, if its attempt is gone too. It is longer than any stage's default. */
const UNKNOWN_DEADLINE_MS = HOUR;

/** A claim that cannot be read is still Gantry's, and Kubernetes has on record which marks Gantry wrote. */
function readClaim(annotation: string, { metadata }: V1Node): Pick<NodeView, 'claim' | 'format1Hold'> {
  const written = parseJson(annotation);
  const [claim, old] = [claimSchema.safeParse(written).data, claimOfFormat1(written)];
  if (claim ?? old) return claim ? { claim } : { claim: old, format1Hold: written };
  const [writer] = writersOf(metadata, 'metadata', 'annotations', CLAIM_ANNOTATION);
  const marks = marksAmong(metadata?.labels ?? {}, (kind, key) =>
    writersOf(metadata, 'metadata', kind, key).some(isGantry),
  );
  const giveBackBy = iso((time(writer?.time ?? metadata?.creationTimestamp) ?? 0) + UNKNOWN_DEADLINE_MS);
  return { claim: { attempt: '', marks, giveBackBy } };
}

function signOfLeaving({ metadata, spec }: V1Node): string | undefined {
  if (metadata?.deletionTimestamp) return 'it is being deleted';
  const taint = spec?.taints?.find(({ key }) => LEAVING_TAINT.test(key));
  return taint && `it has the taint ${taint.key}`;
}

function extendedResources(allocatable: Record<string, string> = {}): Record<string, number> {
  const extended = Object.entries(allocatable).filter(
    ([name, quantity]) => /\/|^hugepages-/.test(name) && parseQuantity(quantity),
  );
  return Object.fromEntries(extended.map(([name, quantity]) => [name, parseQuantity(quantity)]));
}

const keepsPodsOff = ({ key, effect }: V1Taint): boolean =>
  effect !== 'PreferNoSchedule' && !/^node\.kubernetes\.io\/(unschedulable|not-ready|unreachable)$/.test(key);

/** By convention a condition names either a fault, as `KernelDeadlock`, or a part that works, as `StorageReady`. */
const isFailing = ({ type, status }: V1NodeCondition): boolean =>
  type !== 'Ready' && status === (/[a-z](Ready|Healthy)$/.test(type) && !/NotReady$/.test(type) ? 'False' : 'True');

export function nodeView(raw: V1Node): NodeView {
  const { metadata, spec, status } = raw;
  const { labels = {}, annotations: { [CLAIM_ANNOTATION]: recorded, ...annotations } = {} } = metadata ?? {};
  const { claim, format1Hold } = recorded === undefined ? {} : readClaim(recorded, raw);
  const readiness = status?.conditions?.find(({ type }) => type === 'Ready');
  const cordoners = writersOf(metadata, 'spec', 'unschedulable');
  const ours = (claim?.marks ?? LEFT_CORDONED_ANNOTATION in annotations) && cordoners.every(isGantry);
  return {
    ...stored(metadata),
    createdAt: time(metadata?.creationTimestamp) ?? 0,
    labels,
    annotations,
    managed: labels[OPT_IN_LABEL] === OPT_IN_VALUE,
    ready: readiness?.status === 'True',
    readyChangedAt: time(readiness?.lastTransitionTime) ?? 0,
    cordonedBy: spec?.unschedulable ? (ours ? 'gantry' : 'other') : undefined,
    cordonedAt: time(cordoners[0]?.time),
    leaving: signOfLeaving(raw),
    bootId: status?.nodeInfo?.bootID ?? '',
    osVersion: /^Bottlerocket OS (\d+\.\d+\.\d+\S*)/.exec(status?.nodeInfo?.osImage ?? '')?.[1],
    osVariant: /^Bottlerocket OS \S+ \((\S+)\)/.exec(status?.nodeInfo?.osImage ?? '')?.[1],
    attachedVolumes: status?.volumesAttached?.length ?? 0,
    resources: extendedResources(status?.allocatable),
    taints: spec?.taints?.filter(keepsPodsOff).map(({ key }) => key) ?? [],
    allTaints: spec?.taints ?? [],
    conditions: status?.conditions?.filter(isFailing).map(({ type, status: value }) => `${type}=${value}`),
    allocatable: status?.allocatable && amounts(status.allocatable),
    taintedByHand: writersOf(metadata, 'spec', 'taints').some(({ manager }) => manager?.startsWith('kubectl')),
    claim,
    format1Hold,
  };
}

function restartsOf({ restartCount, state, lastState }: V1ContainerStatus): Restarts {
  const [startedAt, lastExitAt] = [time(lastState?.terminated?.startedAt), time(lastState?.terminated?.finishedAt)];
  return {
    count: restartCount,
    state: state?.waiting?.reason === 'CrashLoopBackOff' ? 'backoff' : state?.terminated ? 'terminated' : 'other',
    lastExitAt,
    lastRunMs: startedAt && lastExitAt && lastExitAt - startedAt,
  };
}

function toleratesCordon({ spec }: V1Pod): boolean | undefined {
  return spec?.tolerations?.some(
    ({ key, operator, effect, value }) =>
      (!effect || effect === 'NoSchedule') &&
      (key ? key === 'node.kubernetes.io/unschedulable' && (operator === 'Exists' || !value) : operator === 'Exists'),
  );
}

/** A duration counts from the pod's start, as for Karpenter. A value that cannot be read, such as `1d`, still asks for protection. */
function protectedUntil(mark: string | undefined, startedAt = Infinity): number | undefined {
  if (!mark || /^(false|0)$/i.test(mark)) return undefined;
  const duration = parseGoDuration(mark) ?? Infinity;
  return duration ? startedAt + duration : undefined;
}

function schedulersComplaint({ spec, status }: V1Pod): string | undefined {
  const condition = spec?.nodeName ? undefined : status?.conditions?.find(({ reason }) => reason === 'Unschedulable');
  // What follows the count of nodes is the same for every cause.
  return condition && oneLine(condition.message?.split(/\.? (no new claims|preemption:)/)[0] ?? '', 300);
}

/** A kubelet gives a failed pod a reason of its own if it never admitted it, and in these cases. */
const ENDED_BY_KUBELET = [
  'Evicted',
  'Preempting',
  'DeadlineExceeded',
  'Terminated',
  'Shutdown',
  'NodeShutdown',
  'NodeLost',
];

function rejection({ status }: V1Pod): string | undefined {
  const { phase, reason } = status ?? {};
  return phase === 'Failed' && reason && !ENDED_BY_KUBELET.includes(reason) ? oneLine(reason, 80) : undefined;
}

const INDEX_FAILURES_ANNOTATION = 'batch.kubernetes.io/job-index-failure-count';

const flag = (text = ''): boolean | undefined => (/^(true|false)$/i.test(text) ? /^t/i.test(text) : undefined);

export function podView(pod: V1Pod): PodView {
  const { metadata, spec, status } = pod;
  const { namespace = '', labels = {}, annotations = {} } = metadata ?? {};
  const detachedHash = TEMPLATE_HASH_LABEL in labels ? undefined : annotations[TEMPLATE_HASH_ANNOTATION];
  // A ReplicaSet disowns a detached pod, but has named it after itself.
  const formerOwner = detachedHash
    ? { apiVersion: 'apps/v1', kind: 'ReplicaSet', name: metadata?.generateName?.slice(0, -1) }
    : undefined;
  const owner = metadata?.ownerReferences?.find(({ controller }) => controller) ?? formerOwner;
  // The scheduler's binding leaves no entry, so any entry means that whoever made the pod named the node.
  const pinned = writersOf(metadata, 'spec', 'nodeName').length > 0;
  const claims = spec?.volumes?.flatMap((volume) => volume.persistentVolumeClaim?.claimName ?? []);
  const statuses = [...(status?.initContainerStatuses ?? []), ...(status?.containerStatuses ?? [])];
  const waiting = statuses
    .map(({ state }) => state?.waiting?.reason)
    .find((reason) => reason && reason !== 'PodInitializing');
  const readiness = status?.conditions?.find(({ type }) => type === 'Ready');
  const createdAt = time(metadata?.creationTimestamp) ?? 0;
  const isSidecar = ({ name }: V1ContainerStatus): boolean =>
    spec?.initContainers?.find((container) => container.name === name)?.restartPolicy === 'Always';
  const restarted = [
    ...(status?.containerStatuses ?? []),
    ...(status?.initContainerStatuses?.filter(isSidecar) ?? []),
  ].filter(({ restartCount }) => restartCount > 0);
  const starts = status?.containerStatuses?.flatMap(({ state }) => time(state?.running?.startedAt) ?? []) ?? [];
  const operated = owner !== undefined && !['v1', 'apps/v1', 'batch/v1'].includes(owner.apiVersion);
  // A Deployment has a ReplicaSet for each revision. An operator may keep no record of one, but its images tell.
  const revision =
    labels['controller-revision-hash'] ?? (operated ? spec?.containers?.map(({ image }) => image).join() : undefined);
  const { name, uid, resourceVersion } = stored(metadata);
  return {
    name,
    uid,
    resourceVersion,
    namespace: shared(namespace),
    nodeName: spec?.nodeName && shared(spec.nodeName),
    labels: shared(labels),
    createdAt,
    phase: status?.phase ?? 'Pending',
    ready: readiness?.status === 'True',
    readyChangedAt: time(readiness?.lastTransitionTime) ?? createdAt,
    startedAt: starts.length > 0 ? Math.min(...starts) : undefined,
    deletionAt: time(metadata?.deletionTimestamp),
    workload: owner && shared(`${namespace}/${owner.kind}/${owner.name}`),
    revision,
    rejected: rejection(pod),
    evicted: status?.reason === 'Evicted' || undefined,
    operated,
    unscheduled: schedulersComplaint(pod),
    nodeBound:
      (owner?.kind === 'DaemonSet' && owner.apiVersion === 'apps/v1') || 'kubernetes.io/config.mirror' in annotations,
    longRunning: (spec?.restartPolicy ?? 'Always') === 'Always' && owner?.kind !== 'Job',
    ignoresCordon: toleratesCordon(pod) || pinned,
    critical: (spec?.priority ?? 0) >= CRITICAL_PRIORITY,
    emptyDir: spec?.volumes?.some(({ emptyDir }) => emptyDir) ?? false,
    volumeClaims: spec?.volumes?.filter((volume) => volume.persistentVolumeClaim ?? volume.ephemeral).length ?? 0,
    claims: claims?.length ? claims : undefined,
    needs: needsOf(namespace, spec, pinned),
    placeholder: (spec?.priority ?? 0) < 0,
    graceMs: (metadata?.deletionGracePeriodSeconds ?? spec?.terminationGracePeriodSeconds ?? 30) * SECOND,
    waiting: waiting && oneLine(waiting, 80),
    ofJob:
      owner?.kind === 'Job' && !operated
        ? { indexFailures: Number(annotations[INDEX_FAILURES_ANNOTATION] ?? 0) }
        : undefined,
    safeToEvict: flag(annotations[SAFE_TO_EVICT_ANNOTATION]),
    mayGoDown: flag(annotations[MAY_GO_DOWN_ANNOTATION]),
    detachedHash,
    protectedUntil: protectedUntil(annotations[DO_NOT_DISRUPT_ANNOTATION], time(status?.startTime) ?? starts[0]),
    restarts: restarted.length > 0 ? restarted.map(restartsOf) : undefined,
  };
}

export function pdbView({ metadata, spec, status }: V1PodDisruptionBudget): PdbView {
  const changedAt = status?.conditions?.find(({ type }) => type === 'DisruptionAllowed')?.lastTransitionTime;
  return {
    ...stored(metadata),
    namespace: metadata?.namespace ?? '',
    selector: spec?.selector,
    minAvailable: spec?.minAvailable,
    maxUnavailable: spec?.maxUnavailable,
    allowed: status?.disruptionsAllowed ?? 0,
    healthy: status?.currentHealthy ?? 0,
    required: status?.desiredHealthy ?? 0,
    expected: status?.expectedPods ?? 0,
    shutSince: status?.disruptionsAllowed ? undefined : time(changedAt ?? metadata?.creationTimestamp),
    syncError: status?.conditions?.find(({ reason }) => reason === 'SyncFailed')?.message,
    alwaysAllowUnhealthy: spec?.unhealthyPodEvictionPolicy === 'AlwaysAllow',
  };
}

export interface RawShadow {
  metadata: V1ObjectMeta;
  spec?: ShadowSpec;
  status?: ShadowStatus;
}

export function shadowView({ metadata, spec = {}, status = {} }: RawShadow): Shadow {
  const { name: owner = '', uid: nodeUid = '' } = metadata.ownerReferences?.find(({ kind }) => kind === 'Node') ?? {};
  const nodeName = shadowName(owner) === metadata.name ? owner : (metadata.name?.replace(/^brs-/, '') ?? '');
  return { ...stored(metadata), nodeName, nodeUid, spec, status };
}
