/** Looks after cordons that no attempt owns: other people's, and those that Gantry left on a leaving node. */
import { withoutLeftCordon } from '../../domain/attempt/marks.js';
import { mayStillReboot } from '../../domain/attempt/verdict.js';
import { cordonLabelChange, strayPods } from '../../domain/drain/own-pods.js';
import { qualified, type NodeView } from '../../domain/model/cluster.js';
import { cordonedNodes } from '../../domain/model/snapshot.js';
import { isOvertaken } from '../../kube/client.js';
import { snapshot, type Context } from '../../runtime/context.js';
import { announce, peekShadow } from './attempt-store.js';

async function settleCordon(context: Context, node: NodeView): Promise<void> {
  const { kube, log } = context;
  const uncordon = withoutLeftCordon(
    node,
    mayStillReboot(context.policyFor(node), context.now(), node, peekShadow(context, node)),
  );
  const change = uncordon ?? cordonLabelChange(snapshot(context), node);
  if (change) await kube.records.writeNode(node, change);
  if (uncordon)
    announce(context, node, node.resourceVersion, 'UpdateUncordoned', 'given back, since it is no longer leaving');
  for (const pod of strayPods(snapshot(context), node)) {
    // An eviction with a stale UID fails, yet still spends the PDB.
    if ((await kube.pods.reread(pod)) && (await kube.pods.evict(pod)).result === 'evicted')
      log.info({ node: node.name }, `evicted ${qualified(pod)}, which had landed on a node that someone else cordoned`);
  }
}

/** One pass. A node that refuses its write holds up no other. */
export async function settleUnclaimedCordons(context: Context): Promise<void> {
  const failures: unknown[] = [];
  for (const node of cordonedNodes(context.kube.cache.cluster)) {
    await settleCordon(context, node).catch((error: unknown) => {
      // After a conflict, the change that caused it brings another pass.
      if (!isOvertaken(error)) failures.push(error);
    });
  }
  if (failures.length > 0) throw failures[0];
}
