/** Makes a NodeUpdate of each attempt that a release before 0.3.0 has left. It can be killed at any moment, and run again. */
import { attemptOfGrant, attemptOfHold } from '../domain/attempt/format1.js';
import type { NodeView } from '../domain/model/cluster.js';
import type { Grant } from '../domain/model/fleet-state.js';
import { heldNodes } from '../domain/model/snapshot.js';
import { retryOnConflict } from '../kube/client.js';
import type { Context } from '../runtime/context.js';

/**
 * The hold is the truth until the claim replaces it, since an old worker may still change it. The object is read before
 * the Node, so that its conditional write cannot put an older hold over a newer one. An old worker cannot read a claim,
 * and takes no further step.
 */
async function migrateHold(
  { kube: { records, attempts, cache }, log }: Context,
  { name, claim }: NodeView,
): Promise<void> {
  const stored = await attempts.read(String(claim?.attempt));
  const node = await records.readNode(name);
  if (!node?.format1Hold || node.claim?.attempt !== claim?.attempt) return;
  const attempt = attemptOfHold(node.format1Hold, node, await records.readShadow(node), cache.state.grants[node.uid]);
  await (stored ? attempts.write({ ...attempt, resourceVersion: stored.resourceVersion }) : attempts.create(attempt));
  await records.writeNode(node, { claim: node.claim?.marks ? node.claim : null });
  log.info({ node: name }, `migrated the attempt ${attempt.id}`);
}

async function migrateGrant({ kube: { records, attempts } }: Context, grant: Grant): Promise<void> {
  const found = await records.readNode(grant.node.name);
  const node = found?.uid === grant.node.uid ? found : undefined;
  if (node?.claim || (await attempts.read(grant.id))) return;
  await attempts.create(attemptOfGrant(grant, node, node && (await records.readShadow(node))));
}

export async function migrateAttempts(context: Context): Promise<void> {
  const { cluster, state } = context.kube.cache;
  const holds = heldNodes(cluster).filter(({ format1Hold }) => format1Hold);
  const grants = Object.values(state.grants).filter(({ id, format1 }) => format1 && !cluster.attempts.get(id));
  await Promise.all(holds.map((node) => retryOnConflict(() => migrateHold(context, node))));
  await Promise.all(grants.map((grant) => retryOnConflict(() => migrateGrant(context, grant))));
}
