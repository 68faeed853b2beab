/** Every download and attempt has a deadline. This says when one has passed with nothing done about it. */
import { awaitsRetry } from '../attempt/owed-hooks.js';
import { SECOND } from '../lib/time.js';
import type { NodeView } from '../model/cluster.js';
import type { Shadow } from '../model/shadow.js';
import type { Snapshot } from '../model/snapshot.js';
import { answerTimeoutMs } from '../rules/limits.js';
import type { Policy } from '../config/policies.js';

/** Time for the workflow, and then the watchdog, to act on a deadline. */
const GRACE_MS = 30 * SECOND;

function downloadDeadline({ updates }: Policy, shadow: Shadow | undefined): number {
  const { mayStage, mayStageSince } = shadow?.status ?? {};
  if (!mayStage || !mayStageSince) return Infinity;
  const command = shadow?.spec.command;
  const postedAt = command?.action === 'stage' ? Date.parse(command.issuedAt) : 0;
  return Math.max(Date.parse(mayStageSince), postedAt) + updates.stageTimeout;
}

function deadline({ policyFor }: Snapshot, node: NodeView, shadow: Shadow | undefined): number {
  const { attempt } = node;
  const patienceMs = answerTimeoutMs(policyFor(node));
  // A node that has only its claim has a reason of its own.
  if (!attempt) return node.claim ? Infinity : downloadDeadline(policyFor(node), shadow);
  if (attempt.stage.is === 'Granted') return Date.parse(attempt.grantedAt) + Math.max(0, patienceMs - GRACE_MS);
  // No timer frees the slot of a node that is down, and its own reason says more.
  if (attempt.lostAt && !(node.ready && node.bootId !== attempt.bootId)) return Infinity;
  if (awaitsRetry(attempt.afterUncordon)) return Infinity;
  const command = shadow?.spec.command;
  return Math.max(
    Date.parse(attempt.deadline),
    command?.action === 'disarm' ? Date.parse(command.issuedAt) + patienceMs : 0,
    attempt.lostAt ? node.readyChangedAt : 0,
  );
}

/** The deadline that the node's attempt has missed, if it has. */
export function missedDeadline(snapshot: Snapshot, node: NodeView, shadow: Shadow | undefined): number | undefined {
  const at = deadline(snapshot, node, shadow);
  return snapshot.now > at + GRACE_MS ? at : undefined;
}
