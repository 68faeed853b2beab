/** A snapshot with three nodes and one Deployment, for the table tests of how pods leave a node. */
import { aGrant, anAttempt, aPod, aSnapshot, NO_NEEDS, NOW } from '../lab/memory/fixtures.js';
import { iso, MINUTE } from '../domain/lib/time.js';

export const [APP, SET] = ['shop/Deployment/web', 'shop/ReplicaSet/web'];
export const labels = { app: 'web', 'pod-template-hash': 'abc' };
export const HAD_THREE = { [APP]: { serving: 3, since: iso(NOW) } };
export const starting = { ready: false, readyChangedAt: NOW - MINUTE };
export const noImage = { ready: false, phase: 'Pending', waiting: 'ImagePullBackOff' };
export const needing = (needs) => ({ needs: { ...NO_NEEDS, ...needs } });
export const pinned = needing({ nodes: [[{ matchLabels: { 'metadata.name': 'a' } }]] });
export const detached = { labels: { app: 'web' }, detachedHash: 'abc' };

/** Nodes a, b and c, and the Deployment web. Each pod is a node's name, or that and its fields. */
export function cluster({ on, replicas = on.length, strategy, nodes = {}, around, ...rest }) {
  const pods = on.map((pod, index) => {
    const [nodeName, fields] = [pod].flat();
    return aPod(`web-${index}`, { nodeName, labels, ...fields });
  });
  const controller = { replicas, maxUnavailable: 0, maxSurge: 1, minReadyMs: 0 };
  return aSnapshot({
    nodes: ['a', 'b', 'c'].map((name) => ({ name, labels: { host: name }, ...nodes[name] })),
    pods: [...pods, ...(rest.others ?? [])],
    around: {
      deployments: [{ ...controller, key: APP, ...strategy }],
      replicaSets: [{ ...controller, key: SET, deployment: APP }],
      ...around,
    },
    ...rest,
  });
}

const grantedAt = (name, ago) => [`uid-${name}`, aGrant(name, { grantedAt: iso(NOW - ago) })];
export const draining = (ago, attempts = {}) => ({
  nodes: Object.fromEntries(Object.keys(ago).map((name) => [name, { attempt: anAttempt(attempts[name]) }])),
  state: { grants: Object.fromEntries(Object.entries(ago).map(([name, ms]) => grantedAt(name, ms))) },
});
export const took = (serving, stranded = 0) => ({ apps: { [APP]: { serving, stranded } } });

export const service = (fields) => ({ name: 'web', namespace: 'shop', selector: { app: 'web' }, ...fields });
export const webhook = (vital) => ({
  services: [service()],
  validatingWebhooks: [{ name: 'hooks', webhooks: [{ name: 'judge', service: 'shop/web', vital }] }],
});
