/** Faults under which Gantry cannot know what is allowed. It then starts nothing, and changes neither its state nor a host's settings. */
import { lines } from '../lib/text.js';
import { clock } from '../lib/time.js';
import type { Snapshot } from '../model/snapshot.js';

/** A way in which Gantry itself is stuck. The message says what to do next. */
export interface Stall {
  cause:
    | 'ConfigRefused'
    | 'StateUnreadable'
    | 'StateLost'
    | 'CrdMissing'
    | 'BrupopRunning'
    | 'PlannerStopped'
    | 'AttemptStuck';
  message: string;
}

export const describeDamage = (piece: string | undefined): string | undefined =>
  piece && `Pauses, halts and rollbacks may be missing, because ${piece}. Give them again if they are.`;

export const describeLostState = (at: string, damage?: string): string =>
  lines(
    `The ConfigMap gantry-state, or its key state.json, was found to be gone at ${clock(at)}, so no node is updated.`,
    'Gantry has taken halts, rollbacks and what people had asked for from the history, which may lack the last few seconds.',
    describeDamage(damage),
    'Next: check what gantry status shows, and then go on with gantry recover',
  );

export function standstills({ fleetPolicy, state, crdMissing, namespace }: Snapshot): Stall[] {
  const { refusal } = fleetPolicy();
  const stalls: Stall[] = [];
  if (refusal)
    stalls.push({
      cause: 'ConfigRefused',
      message: `The config is refused: ${refusal}\nNo node is updated until it is corrected.\nNext: check your values with gantry check-config, and run helm upgrade`,
    });
  if (state.unreadable) {
    const next = state.isMissing
      ? `wait for a worker to make it. If none does, see kubectl -n ${namespace} logs deploy/gantry-worker`
      : `repair it with kubectl -n ${namespace} edit configmap gantry-state. Or delete it, and Gantry rebuilds what it can from the history.`;
    stalls.push({ cause: 'StateUnreadable', message: `${state.unreadable}, so no node is updated.\nNext: ${next}` });
  }
  if (state.lostAt) stalls.push({ cause: 'StateLost', message: describeLostState(state.lostAt, state.lostWith) });
  if (crdMissing)
    stalls.push({
      cause: 'CrdMissing',
      message:
        'A CRD of Gantry, bottlerocketshadows or nodeupdates, has been deleted, so no node is updated. An installation that is older than this command only looks that way.\nNext: apply the chart of this version, for example with helm upgrade',
    });
  return stalls;
}

export const standsStill = (snapshot: Snapshot): boolean => standstills(snapshot).length > 0;
