/** An agent's side of its shadow. */
import { hash } from 'node:crypto';
import type { NodeView } from '../domain/model/cluster.js';
import { OPT_IN_LABEL } from '../domain/model/names.js';
import { LONG_POLL_MS, type Orders, type Report } from '../domain/protocol/index.js';
import { dueCommand, hasOldAgent } from '../domain/model/shadow.js';
import { iso } from '../domain/lib/time.js';
import { topics } from '../kube/changes.js';
import { retryOnConflict } from '../kube/client.js';
import type { Service } from '../runtime/process.js';
import { Refusal } from './refusal.js';
import { shadowIn, sharesShadowsWithBrupop } from '../domain/model/snapshot.js';

export async function storeReport(service: Service, node: NodeView, { host, result }: Report): Promise<void> {
  const { records, cache, namespace } = service.kube;
  if (!cache.informers.brupop.live) throw new Refusal(503, 'the apiserver has lost its watch on Kubernetes', 1);
  if (sharesShadowsWithBrupop(cache.cluster, namespace) && !node.claim)
    throw new Refusal(503, 'Brupop is running in this namespace, so Gantry writes no shadow', 10);
  let shadow = shadowIn(cache.cluster, node);
  if (!shadow && !node.managed) throw new Refusal(403, `${node.name} does not have the label ${OPT_IN_LABEL}`);
  shadow ??= await retryOnConflict(() => records.ensureShadow(node));
  // A restarted agent has no result. The stored one stays, so that its command is not carried out again.
  const facts = {
    host,
    current_version: host.version,
    reportedAt: iso(service.now()),
    ...(result && { result }),
  };
  await records.writeShadow(shadow, 'status', facts, { unconditional: true });
}

function ordersFor(service: Service, node: NodeView): Orders {
  const now = service.now();
  const shadow = shadowIn(service.kube.cache.cluster, node);
  const command = dueCommand(shadow, now);
  const standing = {
    settings: {
      versionLock: shadow?.spec.settings?.versionLock?.value,
      ignoreWaves: shadow?.spec.settings?.ignoreWaves?.value,
    },
    checkIntervalMs: service.policyFor(node).updates.checkInterval,
    logLevel: service.config.current.logLevels.agent,
    // An older apiserver may have dropped the agent's version.
    reportWanted: !shadow?.status.host || hasOldAgent(shadow),
  };
  // The id of a command that has been answered still counts, so that the answer itself wakes no poll.
  const identity = JSON.stringify([standing, shadow?.uid, shadow?.spec.command?.id]);
  const revision = hash('sha256', identity).slice(0, 16);
  if (!command) return { revision, ...standing };
  const { id, action, version, bootId, expiresAt } = command;
  return { revision, ...standing, command: { id, action, version, bootId, ttlMs: Date.parse(expiresAt) - now } };
}

/** Holds the request until the orders differ from revision `seen`, or the long poll's time is up. */
export async function awaitOrders(
  service: Service,
  node: NodeView,
  seen: unknown,
  signal: AbortSignal,
): Promise<Orders> {
  const { cache } = service.kube;
  const giveUpAt = performance.now() + LONG_POLL_MS;
  const changes = cache.changes.subscribe([topics.node(node.name), topics.config, topics.stale], signal);
  try {
    for (; ; await changes.wait(giveUpAt - performance.now() + 1)) {
      // A stale cache could hand out a reboot order that has since been withdrawn.
      if (!cache.live) throw new Refusal(503, 'the apiserver has lost its watch on Kubernetes', 1);
      const orders = ordersFor(service, node);
      if (orders.revision !== seen || performance.now() >= giveUpAt) return orders;
    }
  } finally {
    changes.close();
  }
}
