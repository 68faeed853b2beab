/** What a drain does next. A trial and a wait for protected pods come before the other evictions. */
import { isDraining } from '../attempt/next.js';
import { interrupted, stepAside } from '../attempt/outcomes.js';
import type { Policy } from '../config/policies.js';
import { lines } from '../lib/text.js';
import { clock } from '../lib/time.js';
import type { Attempt, Outcome } from '../model/attempt.js';
import { isLive, type PodView } from '../model/cluster.js';
import * as transitions from '../attempt/transitions.js';
import { describeBlockers, type Blocker } from './blockers.js';
import { isFromWebhook } from './eviction.js';
import { isProtected, standingObstacle, type Obstruction } from './obstruction.js';
import { isStuckTerminating, nextWave, protection, withReturningPods } from './pods.js';

export interface DrainState {
  attempt: Attempt;
  /** Those that must still leave. */
  pods: PodView[];
  /** Those among them whose eviction has been refused. */
  refused: Blocker[];
  drain: Policy['drain'];
  /** Gantry's own. */
  namespace: string;
  now: number;
  /** Whether the rules would let evictions begin. */
  mayEvict: () => boolean;
  forecast: () => Obstruction | undefined;
}

export type Move =
  | { to: 'finish' }
  | { to: 'stop'; outcome: Outcome }
  | { to: 'change'; transition: transitions.Transition }
  | { to: 'evict'; pods: PodView[]; blockedBy?: string };

const AWAITS_WINDOW = 'The protected pods have ended. The drain starts when the next window opens.';

export function drainTimedOut(attempt: Attempt, causes = attempt.blockedBy): Outcome {
  const begun = `begun at ${clock(attempt.since)}`;
  const what =
    attempt.stage.is === 'AwaitingPods'
      ? `The wait for protected pods ${begun} reached drain.doNotDisturbWait, so the node is back in service.`
      : attempt.stage.is === 'Trial'
        ? `The trial ${begun} did not move the pods that block the drain, so the node is back in service. No other pod was evicted.`
        : `The drain ${begun} did not finish, so the node is back in service.`;
  return {
    reason: attempt.stage.is === 'AwaitingPods' ? 'DoNotDisturb' : 'DrainBlocked',
    message: lines(what, causes),
    retry: 'backoff',
  };
}

const isKeptByOperator = (blocker: Blocker): boolean =>
  blocker.cause === 'refused' ? isFromWebhook(blocker.detail) : blocker.pod.operated;

const change = (transition: transitions.Transition): Move => ({ to: 'change', transition });

function awaitProtected({ attempt, drain, now, mayEvict, forecast }: DrainState, awaited: Blocker[]): Move {
  const blockedBy = describeBlockers(awaited) || AWAITS_WINDOW;
  if (attempt.stage.is !== 'AwaitingPods')
    return change(transitions.beginPodWait(Date.parse(attempt.drainFrom) + drain.doNotDisturbWait, blockedBy));
  if (now > Date.parse(attempt.deadline)) return { to: 'stop', outcome: drainTimedOut(attempt, blockedBy) };
  if (awaited.length > 0 || !mayEvict()) return { to: 'evict', pods: [], blockedBy };
  // Hours may have passed, and a protected pod's own PDB was not looked at.
  const obstruction = forecast();
  if (obstruction?.getsTry === false) return { to: 'stop', outcome: stepAside(obstruction.obstacle) };
  return change(transitions.endPodWait(now, drain, obstruction?.trial));
}

function evict({ attempt, pods, refused, now }: DrainState, chosen: PodView[]): Move {
  if (now > Date.parse(attempt.deadline)) {
    const lingering = pods.flatMap((pod): Blocker[] => (pod.deletionAt ? [{ pod, cause: 'terminating' }] : []));
    return {
      to: 'stop',
      outcome: drainTimedOut(attempt, describeBlockers([...refused, ...lingering]) || attempt.blockedBy),
    };
  }
  const evictOnce = withReturningPods(attempt.evictOnce, pods);
  if (evictOnce !== attempt.evictOnce) return change(transitions.noteReturningPods(evictOnce));
  if (isDraining(attempt) && attempt.volumesLeft === undefined && chosen.some(({ volumeClaims }) => volumeClaims > 0))
    return change(transitions.noteVolumes(pods.reduce((sum, { volumeClaims }) => sum + volumeClaims, 0)));
  return { to: 'evict', pods: chosen, blockedBy: describeBlockers(refused) || undefined };
}

export function nextMove(state: DrainState): Move {
  const { attempt, pods, refused, namespace, now } = state;
  const { stage } = attempt;
  if (stage.is === 'BeforeDrain')
    return {
      to: 'stop',
      outcome: interrupted(
        'The configured hooks changed just as the update began, so the node goes back into the queue.',
      ),
    };
  // Once the host is activated, no wait can begin.
  const drain = isDraining(attempt) ? state.drain : { ...state.drain, doNotDisturbWait: 0 };
  const shielded = pods.flatMap((pod): Blocker[] => {
    const cause = protection(pod, drain, namespace, now);
    return cause ? [{ pod, cause }] : [];
  });
  if (shielded.some((blocker) => !isProtected(blocker) || drain.doNotDisturbWait === 0))
    return { to: 'stop', outcome: stepAside(standingObstacle(shielded, drain)) };
  if (refused.some(({ cause }) => cause === 'forbidden'))
    return { to: 'stop', outcome: drainTimedOut(attempt, describeBlockers(refused)) };

  if (stage.is === 'Trial') {
    const stays = (pod: PodView): boolean =>
      isLive(pod) ? !shielded.some((blocker) => blocker.pod === pod) : isStuckTerminating(pod, now);
    const staying = pods.filter((pod) => stage.pods.includes(pod.uid) && stays(pod));
    if (staying.length > 0) return evict(state, staying);
    return change(transitions.passTrial(drain));
  }
  if (shielded.length > 0 || attempt.stage.is === 'AwaitingPods') return awaitProtected(state, shielded);
  if (pods.length === 0) return { to: 'finish' };
  const kept = refused.flatMap((blocker) => (isKeptByOperator(blocker) ? blocker.pod : []));
  return evict(state, nextWave(pods, namespace, kept));
}
