/** The rules about an attempt that has been granted. permission.ts puts them in order. */
import { GRANT_LIFETIME_MS } from '../attempt/transitions.js';
import { formatDuration } from '../lib/time.js';
import type { Obstacle } from '../model/reasons.js';
import { isStaged } from '../model/shadow.js';
import type { Situation } from './situation.js';
import { compareVersions, denial, namedVersion } from './versions.js';

const interruptedIf = (condition: unknown, message: string): Obstacle | undefined =>
  condition ? { reason: 'Interrupted', message } : undefined;

export const ended = ({ node }: Situation): Obstacle | undefined =>
  interruptedIf(node.attempt?.outcome, 'This attempt is over.');

export const rebootedByOthers = ({ node }: Situation): Obstacle | undefined =>
  interruptedIf(node.bootId !== node.attempt?.bootId, 'The node was rebooted by someone else.');

export const uncordonedByOthers = ({ node }: Situation): Obstacle | undefined =>
  node.cordonedBy === 'gantry'
    ? undefined
    : { reason: 'Aborted', message: 'Someone uncordoned the node during its update.' };

export const unlabelled = ({ node }: Situation): Obstacle | undefined =>
  interruptedIf(!node.managed, 'The node no longer has the opt-in label.');

export const withoutGrant = ({ state, node }: Situation): Obstacle | undefined =>
  interruptedIf(
    !node.attempt || state.grants[node.uid]?.id !== node.attempt.id,
    'The node holds no slot, so Gantry may not take it out of service.',
  );

export const changedPool = ({ node, policy }: Situation): Obstacle | undefined =>
  interruptedIf(
    node.attempt?.pool !== policy.pool,
    `The node has moved to the pool ${policy.pool}, so it goes back into the queue.`,
  );

export const expiredGrant = ({ node, now }: Situation): Obstacle | undefined =>
  interruptedIf(
    now > Date.parse(node.attempt?.deadline ?? ''),
    `The node's slot was granted more than ${formatDuration(GRANT_LIFETIME_MS)} ago, so it goes back into the queue.`,
  );

/** A newer release stops no update. But a way back needs whatever asked for it to stand. */
export function unwantedVersion(situation: Situation): Obstacle | undefined {
  const { update, host, choice } = situation;
  if (!update) return undefined;
  const { variant, from, to } = update;
  const named = namedVersion(situation, variant, from)?.target;
  const isCalledOff = compareVersions(to, from) < 0 && (named ?? choice.target) !== to;
  return (
    interruptedIf((named ?? to) !== to, `The wanted version changed to ${named}.`) ??
    denial(situation, variant, to) ??
    interruptedIf(isCalledOff, `The return to ${to} has been called off.`) ??
    interruptedIf(host && !host.available.includes(to), `The repository no longer offers ${to}.`)
  );
}

export const unstaged = ({ node, shadow, update }: Situation): Obstacle | undefined =>
  interruptedIf(
    !update || !isStaged(node, shadow, update.to),
    'The update is no longer downloaded on the node, so the node goes back into the queue.',
  );
