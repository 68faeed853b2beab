/** What the stand-ins for Kubernetes' controllers ask of objects. */
import type { KubernetesObject, V1OwnerReference, V1Pod } from '@kubernetes/client-node';
import { hasCode, type KubeError } from '../../kube/client.js';
import type { MemoryApi } from './api.js';

export const CONTROLLER_MANAGER = 'kube-controller-manager';

export const hasEnded = ({ status }: V1Pod): boolean => status?.phase === 'Succeeded' || status?.phase === 'Failed';

export const isActive = (pod: V1Pod): boolean => !hasEnded(pod) && !pod.metadata?.deletionTimestamp;

export const millisOf = (time: Date | undefined): number => new Date(time ?? 0).getTime();

export const controllerOf = ({ metadata }: KubernetesObject): V1OwnerReference | undefined =>
  metadata?.ownerReferences?.find(({ controller }) => controller);

export const ownedBy = <T extends KubernetesObject>(api: MemoryApi, plural: string, owner: KubernetesObject): T[] =>
  api.all<T>(plural).filter(({ metadata }) => metadata?.ownerReferences?.[0]?.uid === owner.metadata?.uid);

export const referenceTo = ({ apiVersion, kind, metadata }: KubernetesObject): object[] => [
  { apiVersion, kind, name: metadata?.name, uid: metadata?.uid, controller: true },
];

/** A count, or a percentage of `total`. */
export const amountOf = (value: number | string, total: number, round = Math.ceil): number =>
  typeof value === 'number' ? value : round((parseFloat(value) * total) / 100);

/** The API in memory tells objects apart without their group. */
export const objectPath = (plural: string, { metadata }: KubernetesObject): string =>
  `/api/v1${metadata?.namespace ? `/namespaces/${metadata.namespace}` : ''}/${plural}/${metadata?.name}`;

/** Returns a webhook's refusal. The controller tries again after the next change, such as the webhook's return. */
export function sendAsController(api: MemoryApi, method: string, path: string, body: object): KubeError | undefined {
  try {
    api.handle(method, path, { body, query: { fieldManager: CONTROLLER_MANAGER } });
    return undefined;
  } catch (error) {
    if (hasCode(error, 500)) return error as KubeError;
    throw error;
  }
}

export function patchObject(api: MemoryApi, plural: string, object: KubernetesObject, body: object): void {
  sendAsController(api, 'PATCH', `${objectPath(plural, object)}${'status' in body ? '/status' : ''}`, body);
}

/** Writes only what has changed. As in the real API, a workload's count of zero is left out. */
export function reportStatus(api: MemoryApi, plural: string, object: KubernetesObject, status: object): void {
  const before = (object as { status?: Record<string, unknown> }).status ?? {};
  const changes = Object.entries(status)
    .map(([key, value]: [string, unknown]) => [key, value || null] as const)
    .filter(([key, value]) => JSON.stringify(value) !== JSON.stringify(before[key] ?? null));
  if (changes.length > 0) patchObject(api, plural, object, { status: Object.fromEntries(changes) });
}

interface Condition {
  type: string;
  status: string;
  reason?: string;
  message?: string;
  lastTransitionTime?: Date;
}

/** The stored condition if it says the same. Its time changes only with its status. */
export function conditionAfter<T extends Condition>(before: T[] | undefined, next: Condition): T | Condition {
  const old = before?.find(({ type, status }) => type === next.type && status === next.status);
  if (old && old.reason === next.reason && old.message === next.message) return old;
  return { ...next, lastTransitionTime: old?.lastTransitionTime ?? new Date() };
}

/** A pod on a node is only marked. */
export function deleteObject(api: MemoryApi, plural: string, object: KubernetesObject): void {
  sendAsController(api, 'DELETE', objectPath(plural, object), {});
}
