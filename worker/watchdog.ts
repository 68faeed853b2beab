/** Keeps an attempt's record true, and its deadline, when no workflow does, as when Temporal is down. */
import { peekShadow, unlessLeaving, unlessReleased } from '../activities/node/attempt-store.js';
import { noteReturn } from '../activities/node/await-boot.js';
import { releaseOverdue } from '../activities/node/release.js';
import { awaitsReboot } from '../domain/attempt/next.js';
import { hasRebooted, isExcused } from '../domain/attempt/transitions.js';
import { deadlineOf } from '../domain/attempt/verdict.js';
import { errorMessage } from '../domain/lib/text.js';
import { SECOND } from '../domain/lib/time.js';
import type { Attempt } from '../domain/model/attempt.js';
import type { NodeView } from '../domain/model/cluster.js';
import { heldNodes, nodeOf, openAttempts } from '../domain/model/snapshot.js';
import { isOvertaken } from '../kube/client.js';
import type { Context } from '../runtime/context.js';
import { migrateHold } from './migration.js';

/** The workflow acts at the deadline itself, and has more to say about the cause. */
const GRACE_MS = 3 * SECOND;

/** What the node shows and its attempt does not say yet. It would be lost if the node were deleted. */
function recordOfNews(context: Context, attempt: Attempt): (() => Promise<unknown>) | undefined {
  const node = nodeOf(context.kube.cache.cluster, attempt);
  if (!node) return undefined;
  const [held, ref] = [
    { node, attempt },
    { nodeName: node.name, id: attempt.id },
  ];
  if (awaitsReboot(attempt) && hasRebooted(held)) return () => noteReturn(context, ref, held);
  return isExcused(held, context.now()) ? () => unlessLeaving(context, ref, held) : undefined;
}

function isOverdue(context: Context, node: NodeView): boolean {
  if (node.format1Hold && !node.claim?.marks) return false;
  const shadow = peekShadow(context, node);
  const deadline = Math.min(deadlineOf(node, shadow), deadlineOf({ ...node, attempt: undefined }, shadow));
  return node.ready && node.claim !== undefined && context.now() >= deadline + GRACE_MS;
}

async function giveBack(context: Context, node: NodeView): Promise<void> {
  try {
    // An earlier release's hold is all the record that there is, and giving the node back would erase it.
    if (node.format1Hold) return await migrateHold(context, node);
  } catch (error) {
    if (isOvertaken(error)) throw error;
  }
  context.log.warn('still cordoned after its deadline');
  await releaseOverdue(context, node.name);
}

export function createWatchdog(base: Context): () => void {
  const busy = new Set<string>();
  const start = (job: string, nodeName: string, work: () => Promise<unknown>): void => {
    const key = JSON.stringify([job, nodeName]);
    if (busy.has(key)) return;
    busy.add(key);
    void work()
      .catch(unlessReleased)
      .catch((error: unknown) => base.log.warn({ node: nodeName }, `cannot ${job} yet: ${errorMessage(error)}`))
      .finally(() => busy.delete(key));
  };
  const contextFor = (node: string): Context => ({ ...base, log: base.log.child({ node }), lastResort: true });
  return () => {
    const { cluster, informers } = base.kube.cache;
    if (!informers.nodes.live) return;
    for (const attempt of openAttempts(cluster)) {
      const work = recordOfNews(contextFor(attempt.node.name), attempt);
      if (work) start('record what happened to the node', attempt.node.name, work);
    }
    for (const node of heldNodes(cluster).filter((one) => isOverdue(base, one))) {
      const context = contextFor(node.name);
      start('give the node back', node.name, () => giveBack(context, node));
    }
  };
}
