/** What the controllers of all workloads do with a pod template. */
import type { KubernetesObject, V1ObjectMeta, V1PodSpec, V1PodTemplateSpec } from '@kubernetes/client-node';
import { hash } from 'node:crypto';
import type { KubeError } from '../../kube/client.js';
import { paths } from '../../kube/paths.js';
import type { MemoryApi } from './api.js';
import { referenceTo, sendAsController } from './objects.js';

type Workload = KubernetesObject & { spec?: { template?: V1PodTemplateSpec } };

const revisions = new WeakMap<Workload, string>();

export function revisionOf(workload: Workload): string {
  const revision = revisions.get(workload) ?? hash('sha256', JSON.stringify(workload.spec?.template)).slice(0, 10);
  revisions.set(workload, revision);
  return revision;
}

/** Returns a webhook's refusal. */
export function createPod(
  api: MemoryApi,
  owner: Workload,
  { name, labels }: V1ObjectMeta = {},
  ownSpec: Partial<V1PodSpec> = {},
): KubeError | undefined {
  const template = owner.spec?.template;
  const metadata = {
    ...template?.metadata,
    name,
    generateName: `${owner.metadata?.name}-`,
    labels: { ...template?.metadata?.labels, ...labels },
    ownerReferences: referenceTo(owner),
  };
  const spec = { ...template?.spec, ...ownSpec };
  return sendAsController(api, 'POST', paths.pods(owner.metadata?.namespace), { metadata, spec });
}
