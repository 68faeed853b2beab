/** Posting a command in a node's shadow, and waiting for the agent's answer. */
import type { Attempt, Target } from '../../domain/model/attempt.js';
import type { NodeView } from '../../domain/model/cluster.js';
import { answerTimeoutMs } from '../../domain/rules/limits.js';
import type { Command, CommandResult } from '../../domain/protocol/index.js';
import { answer, dueCommand, owedDisarm, type Shadow } from '../../domain/model/shadow.js';
import { DAY, formatDuration, iso } from '../../domain/lib/time.js';
import { watchNode, type Context } from '../../runtime/context.js';
import { peekShadow, unlessShadowIsOut } from './attempt-store.js';

export type NewCommand = Omit<Command, 'issuedAt' | 'expiresAt'> & { expiresAt: number };

/** The Node is read afresh, because a caller's copy from an earlier boot would make the disarm look void. */
async function readOwedDisarm({ kube, now }: Context, node: NodeView, shadow: Shadow): Promise<Command | undefined> {
  if (dueCommand(shadow, now())?.action !== 'disarm') return undefined;
  return owedDisarm(shadow, (await kube.records.readNode(node.name))?.bootId, now());
}

const mayReplace = (owed: Command, { action, bootId }: NewCommand): boolean =>
  bootId === owed.bootId && (action === 'activate' || action === 'disarm');

/**
 * Posts a command unless it is there already, and says whether it is there now. `mayPost` runs between the read of the
 * shadow and the conditional write, so a command cannot land on top of one that was posted after `mayPost` said yes.
 * An owed disarm gives way only to an activation, or to another disarm, which then stands at least as long.
 */
export async function postCommand(
  context: Context,
  node: NodeView,
  command: NewCommand,
  mayPost: (current: Command | undefined) => boolean | Promise<boolean> = () => true,
): Promise<boolean> {
  const shadow = await context.kube.records
    .updateShadow(node, 'spec', async (current) => {
      const { spec } = current;
      if (spec.command?.id === command.id) return {};
      const owed = await readOwedDisarm(context, node, current);
      if ((owed && !mayReplace(owed, command)) || !(await mayPost(spec.command))) return {};
      const owedUntil = owed && command.action === 'disarm' ? Date.parse(owed.expiresAt) : 0;
      const expiresAt = iso(Math.max(command.expiresAt, owedUntil));
      return { command: { ...command, issuedAt: iso(context.now()), expiresAt } };
    })
    .catch(unlessShadowIsOut(context));
  return shadow?.spec.command?.id === command.id;
}

/** It stands until the host is disarmed or has rebooted, and also withdraws an order that the agent has not taken. */
export function disarmCommand(
  context: Context,
  { id, goal, bootId }: Pick<Attempt, 'id' | 'bootId'> & { goal: Target },
): NewCommand {
  return { id: `${id}-disarm`, action: 'disarm', version: goal.to, bootId, expiresAt: context.now() + 100 * 365 * DAY };
}

export type Answer = CommandResult | { state: 'void' | 'failed'; error: string };

/** The agent's final answer; `void` if the command lost its node or its boot, or was replaced. */
export function awaitAnswer(
  context: Context,
  node: NodeView,
  id: string,
  whileWaiting?: () => Promise<void>,
): Promise<Answer> {
  const patienceMs = answerTimeoutMs(context.policyFor(node));
  // Counted from now and not from the posting, so that an outage of ours is not held against the agent.
  const takenBy = context.now() + patienceMs;
  return watchNode<Answer>(context, node.name, async () => {
    const current = context.kube.cache.cluster.nodes.get(node.name);
    const shadow = peekShadow(context, node);
    const command = shadow?.spec.command;
    // A shadow that was created a moment ago has yet to reach the cache.
    if (!shadow && current?.uid === node.uid && context.now() < takenBy) return undefined;
    if (current?.uid !== node.uid || command?.id !== id || current.bootId !== command.bootId) {
      return { state: 'void', error: 'the node or its command has changed' };
    }
    const result = answer(shadow);
    if (result && result.state !== 'running') return result;
    await whileWaiting?.();
    if (!result && context.now() > takenBy)
      return { state: 'failed', error: `the agent did not answer in ${formatDuration(patienceMs)}` };
    return context.now() > Date.parse(command.expiresAt)
      ? { state: 'failed', error: 'the host did not finish in time' }
      : undefined;
  });
}
