/**
 * What Gantry does about a node whose drain is forecast as blocked. Many operators let go only once they see a cordon or
 * a real eviction, so the node is tried all the same, unless that could change nothing. docs/availability.md has the table.
 */
import type { Policy } from '../config/policies.js';
import { lines } from '../lib/text.js';
import { formatDuration, SECOND } from '../lib/time.js';
import { isImpossible } from '../model/cluster.js';
import type { Obstacle } from '../model/reasons.js';
import type { ShadowStatus } from '../model/shadow.js';
import { describeBlockers, type Blocker } from './blockers.js';

export interface Obstruction {
  obstacle: Obstacle;
  getsTry: boolean;
  /** The UIDs of the pods that must leave before any other is evicted. */
  trial?: string[];
  /**
   * Whether every blocker can go with no cordon and no person, as when a Job ends. A PDB that asks for all of its pods
   * can too, if it was still open at `since`: that is how a data store says that it is recovering.
   */
  mayPass: (since: number) => boolean;
}

export const drainBlockedBy = (causes: string): Obstacle => ({
  reason: 'DrainBlocked',
  message: `The node cannot be drained, so it stays in service.\n${causes}`,
});

export const isProtected = ({ cause }: Blocker): boolean =>
  ['doNotDisturb', 'notSafeToEvict', 'noRetry'].includes(cause);

/** For blockers that keep the node in service. */
export function standingObstacle(blockers: Blocker[], drain: Policy['drain'], refusal?: string): Obstacle {
  const unawaited = drain.doNotDisturbWait > 0 ? [] : blockers.filter(isProtected);
  if (unawaited.length === 0)
    return drainBlockedBy(lines(describeBlockers(blockers.filter((one) => !isProtected(one))), refusal));
  const message = lines(
    'Waiting for pods that must not be disturbed.',
    describeBlockers(unawaited),
    'If the node is never free of such pods, set drain.doNotDisturbWait: Gantry then cordons it and lets them end.',
  );
  return { reason: 'DoNotDisturb', message };
}

/** It would stay even if every pod were healthy. */
export const isMisconfigured = (blocker: Blocker): boolean =>
  blocker.cause === 'pdb' ? isImpossible(blocker.pdb) && !blocker.pod.operated : blocker.cause === 'twoPdbs';

const isHopeless = (blocker: Blocker): boolean =>
  blocker.cause === 'pdb'
    ? blocker.crashLooping
    : ['noController', 'emptyDir', 'lastWebhook', 'rebootPdb'].includes(blocker.cause);

// Kubernetes cuts the time of a PDB's condition down to whole seconds.
const mayPass = (blocker: Blocker, since: number): boolean =>
  blocker.cause === 'pdb'
    ? !blocker.crashLooping && (!isImpossible(blocker.pdb) || (blocker.pdb.shutSince ?? 0) + SECOND > since)
    : isProtected(blocker) || blocker.cause === 'terminating';

function describeTry(onTrial: boolean, { timeout, trialTimeout }: Policy['drain']): string {
  return onTrial
    ? `evicts only the pods that block it, for up to ${formatDuration(Math.min(trialTimeout, timeout))}`
    : `drains it for up to ${formatDuration(timeout)}, because an operator may allow the eviction only once it sees the cordon`;
}

export function obstructionOf(
  blockers: Blocker[],
  { drainRefusal, refusedBy = {} }: Pick<ShadowStatus, 'drainRefusal' | 'refusedBy'>,
  drain: Policy['drain'],
): Obstruction | undefined {
  if (blockers.length === 0 && !drainRefusal) return undefined;
  const others = blockers.filter((blocker) => !isProtected(blocker));
  const busy = others.length < blockers.length;
  const blocked = others.length > 0 || Boolean(drainRefusal);
  const passes = (since: number): boolean => !drainRefusal && blockers.every((one) => mayPass(one, since));
  const hopeless = others.some(isHopeless) || Object.values(refusedBy).includes('rbac');
  if (hopeless || (blocked && drain.trialTimeout === 0) || (busy && drain.doNotDisturbWait === 0))
    return { obstacle: standingObstacle(blockers, drain, drainRefusal), getsTry: false, mayPass: passes };

  const trial = new Set([
    ...others.flatMap(({ pod }) => (pod.operated || refusedBy[pod.uid] === 'webhook' ? [] : pod.uid)),
    ...Object.keys(refusedBy).filter((uid) => refusedBy[uid] === 'policy'),
  ]);
  const plan = blocked
    ? describeTry(trial.size > 0, drain)
    : `lets these pods end, for up to ${formatDuration(drain.doNotDisturbWait)}`;
  const [reason, what] = !blocked
    ? (['DoNotDisturb', 'Pods must not be disturbed'] as const)
    : trial.size > 0
      ? (['DrainBlocked', 'The drain looks blocked'] as const)
      : (['AwaitingOperator', 'An operator guards some pods, so nobody needs to act yet'] as const);
  const message = lines(
    `${what}. After the other nodes are updated, Gantry cordons this one and ${plan}.`,
    describeBlockers(blocked ? others : blockers),
    drainRefusal,
  );
  return {
    obstacle: { reason, message },
    getsTry: true,
    trial: trial.size > 0 ? [...trial] : undefined,
    mayPass: passes,
  };
}
