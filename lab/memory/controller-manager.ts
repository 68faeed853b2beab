/** Runs the stand-ins for Kubernetes' controllers and its scheduler, a moment after each change. */
import type { KubernetesObject, V1Deployment, V1Pod } from '@kubernetes/client-node';
import { SECOND } from '../../domain/lib/time.js';
import { awaitsTime } from './deployments.js';
import { countBudgets } from './disruption.js';
import type { KubeApiserver } from './kube-apiserver.js';
import { markSilentNodes, taintNodes } from './node-lifecycle.js';
import { deleteObject } from './objects.js';
import { schedule } from './scheduler.js';
import { syncWorkloads } from './workload-controllers.js';

const REACTION_MS = 10;
const NODE_MONITOR_MS = 5 * SECOND;
const RESYNC_MS = 5 * SECOND;
/** These change all the time, and no controller acts on that. */
const IGNORED = ['leases', 'events', 'configmaps', 'bottlerocketshadows', 'nodeupdates'];

function collectGarbage(api: KubeApiserver, deleted: Set<string | undefined>): void {
  for (const plural of api.plurals())
    for (const object of api.all<KubernetesObject>(plural))
      if (object.metadata?.ownerReferences?.some(({ uid }) => deleted.has(uid))) deleteObject(api, plural, object);
}

export function startControllers(api: KubeApiserver, nodeGraceSeconds: number): void {
  const deleted = new Set<string | undefined>();
  const deletedPods: V1Pod[] = [];
  let due: NodeJS.Timeout | undefined;
  const sync = (): void => {
    due = undefined;
    collectGarbage(api, deleted);
    taintNodes(api);
    syncWorkloads(api, deletedPods);
    schedule(api);
    countBudgets(api);
  };
  api.on('change', ({ plural, type, object }) => {
    if (type === 'DELETED') deleted.add(object.metadata.uid);
    if (type === 'DELETED' && plural === 'pods') deletedPods.push(object);
    if (type !== 'MODIFIED' || !IGNORED.includes(plural)) due ??= setTimeout(sync, REACTION_MS);
  });
  setInterval(() => markSilentNodes(api, nodeGraceSeconds * SECOND), NODE_MONITOR_MS);
  setInterval(() => {
    if (api.all<V1Deployment>('deployments').some(awaitsTime)) due ??= setTimeout(sync, REACTION_MS);
  }, RESYNC_MS);
}
