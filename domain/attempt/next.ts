/** What an attempt does next. The steps, the watchdog, the rules, the status and the command line all ask here. */
import type { Attempt, Stage } from '../model/attempt.js';
import type { NodeView } from '../model/cluster.js';
import { awaitsRetry, owesHooks } from './owed-hooks.js';

const STEP_AT = {
  Granted: 'cordon',
  BeforeDrain: 'beforeDrain',
  Trial: 'drain',
  AwaitingPods: 'drain',
  Evicting: 'drain',
  Stopping: 'drain',
  LeavingBalancers: 'drain',
  DetachingVolumes: 'drain',
  Activating: 'reboot',
  Rebooting: 'awaitBoot',
  Returned: 'uncordon',
  Verifying: 'verify',
  AfterUncordon: 'afterUncordon',
  Finished: 'nothing',
} as const satisfies Record<Stage['is'], string>;

export type Next = (typeof STEP_AT)[Stage['is']] | 'giveBack' | 'awaitRetry';

export function whatComesNext({ stage, outcome, ended, afterUncordon }: Attempt): Next {
  if (outcome && !ended) return 'giveBack';
  const step = stage.is === 'Verifying' && owesHooks(afterUncordon) ? 'afterUncordon' : STEP_AT[stage.is];
  return step === 'afterUncordon' && awaitsRetry(afterUncordon) ? 'awaitRetry' : step;
}

/** The node is cordoned, and its host has not been told anything yet. This stays so once the attempt has an outcome. */
export const isDraining = ({ stage }: Attempt): boolean => ['beforeDrain', 'drain'].includes(STEP_AT[stage.is]);

export const wasOrdered = (attempt: Attempt | undefined): boolean => attempt?.orderedAt !== undefined;

/** Until its reboot is ordered, an attempt can be stopped. After that it has to be seen through. */
export const mayBeStopped = (attempt: Attempt): boolean => !attempt.outcome && !wasOrdered(attempt);
export const awaitsVerdict = (attempt: Attempt): boolean => !attempt.outcome && wasOrdered(attempt);

/** The host may go down at any moment, or is down. */
export const awaitsReboot = (attempt: Attempt): boolean => whatComesNext(attempt) === 'awaitBoot';

/** The host was told to activate and has not booted since. */
export const mayBeArmed = ({ stage, bootId }: Attempt, node: NodeView): boolean =>
  ['Activating', 'Rebooting'].includes(stage.is) && bootId === node.bootId;

/** The node is in service meanwhile. The hook counts as failed until a retry of it has succeeded. */
export const hasFailedHook = (attempt: Attempt | undefined): boolean => attempt?.afterUncordon?.failed !== undefined;

/** Gantry has cordoned the node, and its attempt is not over. The Node and the attempt may be seen at different moments. */
export const isHeld = ({ claim, attempt, unreadableAttempt }: NodeView): boolean =>
  (claim ?? unreadableAttempt) !== undefined || (attempt !== undefined && attempt.stage.is !== 'Granted');

/** Its NodeUpdate has been deleted or cannot be read, so only its claim tells how to give the node back. */
export const hasLostAttempt = ({ claim, attempt, unreadableAttempt, past = [] }: NodeView): boolean =>
  !attempt && (claim ? !past.some(({ id }) => id === claim.attempt) : unreadableAttempt !== undefined);
