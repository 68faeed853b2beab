/** Reads what a rehearsal needs, as far as the user may, and runs it. */
import type { V1Namespace } from '@kubernetes/client-node';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { matches } from '../domain/lib/selector.js';
import { SKIP_ANNOTATION } from '../domain/model/names.js';
import { meaningOf } from '../domain/model/reasons.js';
import { outlookOf, type Doubts, type Unread } from '../domain/rehearsal/outlook.js';
import { rehearse, type Rehearsal } from '../domain/rehearsal/rehearse.js';
import type { Premises } from '../domain/rehearsal/setting.js';
import type { Snapshot } from '../domain/model/snapshot.js';
import { Store } from '../domain/lib/store.js';
import type { NodeView } from '../domain/model/cluster.js';
import type { Overview } from '../domain/report/overview.js';
import { hasCode, unlessForbidden } from '../kube/client.js';
import { listEvictionGuards } from '../kube/eviction-guards.js';
import { paths } from '../kube/paths.js';
import { snapshot } from '../runtime/context.js';
import { loadAllowed, type Session } from './session.js';

const RESOURCES: Record<Unread, string> = {
  pods: 'pods',
  pdbs: 'poddisruptionbudgets',
  deployments: 'deployments',
  replicaSets: 'replicasets',
  statefulSets: 'statefulsets',
  jobs: 'jobs',
  volumes: 'persistentvolumes',
  services: 'services',
  validatingWebhooks: 'validatingwebhookconfigurations',
  mutatingWebhooks: 'mutatingwebhookconfigurations',
};

/** `gantry status` has to be quick, so it lists the pods only of a cluster of up to this many nodes. */
const MAX_NODES_WITH_PODS = 100;

/** Returns the kinds that the user may not list. */
export async function loadRehearsed({ kube }: Session): Promise<Doubts['unread']> {
  const unread: Doubts['unread'] = new Map();
  await Promise.all(
    (Object.entries(RESOURCES) as [Unread, string][]).map(([kind, resource]) =>
      kube.cache.load([kind]).catch((error: unknown) => {
        if (!hasCode(error, 403)) throw error;
        unread.set(kind, resource);
      }),
    ),
  );
  return unread;
}

/** Undefined if the user may not see them. A namespace whose labels are unknown is taken to be guarded. */
export async function readGuards({ kube: { client } }: Session): Promise<Doubts['guardOf'] | undefined> {
  const guards = await listEvictionGuards(client).catch(unlessForbidden);
  const listing = guards?.length
    ? await client.list(paths.namespaces, ({ metadata }: V1Namespace) => metadata).catch(unlessForbidden)
    : undefined;
  const labels = new Map(listing?.items.map((one) => [one?.name, one?.labels]));
  return (
    guards &&
    ((namespace) => {
      const own = labels.get(namespace);
      const guard = guards.find(({ namespaces }) => !own || matches(namespaces, own));
      return guard && `The admission ${guard.name}`;
    })
  );
}

/** It lets timers run between attempts, so that the caller can show how many have ended. */
export async function runRehearsal(
  observed: Snapshot,
  premises: Premises,
  onProgress?: (attempts: number) => void,
): Promise<Rehearsal> {
  for (const run = rehearse(observed, premises); ; await nextTurn()) {
    const { done, value } = run.next();
    if (done) return value;
    onProgress?.(value);
  }
}

/** When the rollout ends if no person acts. It is null if some node would still wait for one, without being stuck. */
export async function estimateFinish(session: Session, { nodes: rows, stalls }: Overview): Promise<string | null> {
  if (rows.some(({ reason }) => reason === 'AwaitingEvidence')) return null;
  if (stalls.length > 0 || rows.every(({ phase, needsAttention }) => needsAttention || phase === 'UpToDate'))
    return null;
  const isLarge = rows.length > MAX_NODES_WITH_PODS;
  const lacksPods = isLarge
    ? await loadAllowed(session, ['services']).then(() => true)
    : (await loadRehearsed(session)).has('pods');
  const observed = snapshot(session);
  // Without the pods, only the statuses say which nodes will not be drained.
  const blocked = new Set(
    rows.flatMap(({ name, reason }) => (lacksPods && meaningOf(reason).place === 'aside' ? name : [])),
  );
  const nodes = new Store<NodeView>(({ name }) => name);
  for (const node of observed.nodes.all())
    nodes.put(blocked.has(node.name) && !node.attempt ? { ...node, annotations: { [SKIP_ANNOTATION]: 'true' } } : node);
  const rehearsal = await runRehearsal({ ...observed, nodes }, { unattended: true, lacksPods });
  const { finish, left } = outlookOf(rehearsal, observed, { unread: new Map(), guardOf: () => undefined });
  return left.every(({ reason }) => meaningOf(reason).place === 'aside' && reason !== 'NodeLost') ? finish : null;
}
