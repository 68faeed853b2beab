/** What the stand-ins for Kubernetes' controllers ask of objects. */
import type { KubernetesObject, V1Pod } from '@kubernetes/client-node';
import type { MemoryApi } from './api.js';

export const hasEnded = ({ status }: V1Pod): boolean => status?.phase === 'Succeeded' || status?.phase === 'Failed';

export const isActive = (pod: V1Pod): boolean => !hasEnded(pod) && !pod.metadata?.deletionTimestamp;

export const ownedBy = <T extends KubernetesObject>(api: MemoryApi, plural: string, owner: KubernetesObject): T[] =>
  api.all<T>(plural).filter(({ metadata }) => metadata?.ownerReferences?.[0]?.uid === owner.metadata?.uid);

/** The API in memory tells objects apart without their group. */
export const objectPath = (plural: string, { metadata }: KubernetesObject): string =>
  `/api/v1${metadata?.namespace ? `/namespaces/${metadata.namespace}` : ''}/${plural}/${metadata?.name}`;

export function patchObject(api: MemoryApi, plural: string, object: KubernetesObject, body: object): void {
  api.handle('PATCH', objectPath(plural, object), { body, query: { fieldManager: 'kube-controller-manager' } });
}

/** A pod is only marked, unless `now`. */
export function deleteObject(api: MemoryApi, plural: string, object: KubernetesObject, now = false): void {
  if (now || plural !== 'pods' || !(object as V1Pod).spec?.nodeName)
    api.handle('DELETE', objectPath(plural, object), { body: { gracePeriodSeconds: 0 } });
  else if (!object.metadata?.deletionTimestamp)
    patchObject(api, plural, object, { metadata: { deletionTimestamp: new Date(Date.now() + 30_000) } });
}
