/** Makes a NodeUpdate of each attempt that a release before 0.3.0 has left. It can be killed at any moment, and run again. */
import { attemptOfGrant, attemptOfHold, supersedes } from '../domain/attempt/format1.js';
import type { Attempt } from '../domain/model/attempt.js';
import type { NodeView } from '../domain/model/cluster.js';
import type { Grant } from '../domain/model/fleet-state.js';
import { heldNodes } from '../domain/model/snapshot.js';
import { retryOnConflict } from '../kube/client.js';
import type { Context } from '../runtime/context.js';

async function save({ kube: { attempts } }: Context, attempt: Attempt, stored: Attempt | undefined): Promise<void> {
  if (!stored) await attempts.create(attempt);
  else if (supersedes(attempt, stored)) await attempts.write({ ...attempt, resourceVersion: stored.resourceVersion });
}

/**
 * The hold is the truth until the claim replaces it, since an old worker may still change it. The object is read before
 * the Node, so that its conditional write cannot put an older hold over a newer one. An old worker cannot read a claim,
 * and takes no further step.
 */
export async function migrateHold(context: Context, { name, claim }: NodeView): Promise<void> {
  const { records, attempts, cache } = context.kube;
  const stored = await attempts.read(String(claim?.attempt));
  const node = await records.readNode(name);
  if (!node?.format1Hold || node.claim?.attempt !== claim?.attempt) return;
  const attempt = attemptOfHold(node.format1Hold, node, await records.readShadow(node), cache.state);
  await save(context, attempt, stored);
  await records.writeNode(node, { claim: node.claim?.marks ? node.claim : null });
  context.log.info({ node: name }, `migrated the attempt ${attempt.id}`);
}

/** An old worker may also have finished the attempt since its object was made, and only the shadow says so. */
async function migrateGrant(context: Context, grant: Grant): Promise<void> {
  const { records, attempts } = context.kube;
  const stored = await attempts.read(grant.id);
  const found = await records.readNode(grant.node.name);
  const node = found?.uid === grant.node.uid ? found : undefined;
  if (node?.claim || stored?.outcome) return;
  const attempt = attemptOfGrant(grant, node, node && (await records.readShadow(node)));
  if (!stored || attempt.stage.is === 'Finished') await save(context, attempt, stored);
}

export async function migrateAttempts(context: Context): Promise<void> {
  const { cluster, state } = context.kube.cache;
  const holds = heldNodes(cluster).filter(({ format1Hold }) => format1Hold);
  const grants = Object.values(state.grants).filter(({ format1 }) => format1);
  await Promise.all(holds.map((node) => retryOnConflict(() => migrateHold(context, node))));
  await Promise.all(grants.map((grant) => retryOnConflict(() => migrateGrant(context, grant))));
}
