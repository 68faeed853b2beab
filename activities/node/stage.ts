import { withSetback } from '../../domain/attempt/past.js';
import { lines } from '../../domain/lib/text.js';
import type { NodeView } from '../../domain/model/cluster.js';
import { knownRemedy } from '../../domain/rules/failed-checks.js';
import { storedTally } from '../../domain/model/shadow.js';
import type { NodeRef } from '../../domain/model/messages.js';
import type { Context } from '../../runtime/context.js';
import { awaitAnswer, postCommand } from './agent-commands.js';
import { cachedSituation, readSituation, versionToStage } from './next-step.js';

export async function forgetDownload({ kube }: Context, node: NodeView): Promise<void> {
  await kube.records.updateShadow(node, 'status', ({ status: { tally } }) => ({
    tally: tally && { ...tally, stagedInBoot: undefined },
  }));
}

/** `commandId` is the same on every retry of one activity, so a retry does not download twice. */
export async function stage(context: Context, { nodeName }: NodeRef, commandId: string): Promise<void> {
  const { kube } = context;
  const cached = cachedSituation(context, nodeName);
  // After an earlier download, the cache may have yet to show how that ended.
  const now =
    cached && versionToStage(cached) && cached.shadow?.spec.command?.action !== 'stage'
      ? cached
      : await readSituation(context, nodeName);
  const version = now && versionToStage(now);
  if (!now || !version) return;
  const { node } = now;
  // A download overwrites the spare partition, so what was known about it no longer holds.
  if (now.shadow?.status.tally?.stagedInBoot) await forgetDownload(context, node);
  const expiresAt = context.now() + context.policyFor(node).updates.stageTimeout;
  const command = { id: commandId, action: 'stage', version, bootId: node.bootId, expiresAt } as const;
  // Only in the place of the command that was seen, since the cache may be behind.
  if (!(await postCommand(context, node, command, (current) => current?.id === now.shadow?.spec.command?.id))) return;
  const { state, error } = await awaitAnswer(context, node, commandId);
  if (state === 'void') return;

  await kube.records.updateShadow(node, 'status', (shadow) => {
    const tally = storedTally(shadow, { to: version });
    if (state === 'done') return { tally: { ...tally, stagedInBoot: node.bootId } };
    // The repository has moved on, which is no fault of the node's: the fleet will name a new target.
    if (state === 'superseded' && shadow.status.host?.chosen !== version) return {};
    const remedy = knownRemedy(error);
    const message = lines(
      `${version} could not be downloaded, and the node was not disturbed: ${error}`,
      remedy && `Next: ${remedy}`,
    );
    return {
      tally: withSetback(
        tally,
        { reason: 'StageFailed', message, retry: 'backoff' },
        context.policyFor(node),
        context.now(),
      ),
    };
  });
  if (state === 'done') context.log.info(`staged ${version}`);
  else context.log.warn(`could not stage ${version}: ${error}`);
}
