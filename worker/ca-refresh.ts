/**
 * In a fresh install the agents and the workers start before the apiserver has issued the certificates, and a kubelet
 * refreshes a mount only every 90 s, or when its pod changes. So the worker changes an annotation on those pods.
 */
import { podsAwaitingCertificates } from '../domain/model/certificates.js';
import { CA_REFRESH_ANNOTATION } from '../domain/model/names.js';
import { hasCode } from '../kube/client.js';
import { paths } from '../kube/paths.js';
import type { Context } from '../runtime/context.js';
import type { WorkflowSync } from './workflow-sync.js';

export function createCaRefresher(
  { kube: { cache, client, namespace } }: Context,
  sync: WorkflowSync,
): () => Promise<void> {
  const done = new Set<string>();
  return async () => {
    const waiting = cache.live ? podsAwaitingCertificates(cache.cluster, namespace, sync.reachesTemporal) : [];
    for (const { name, uid } of waiting.filter((pod) => !done.has(pod.uid))) {
      // Through the status, since the right to patch a pod itself includes changing its image.
      const metadata = { annotations: { [CA_REFRESH_ANNOTATION]: new Date().toISOString() } };
      await client.patch(`${paths.pods(namespace, name)}/status`, { metadata }).catch((error: unknown) => {
        if (!hasCode(error, 404)) throw error;
      });
      done.add(uid);
    }
  };
}
