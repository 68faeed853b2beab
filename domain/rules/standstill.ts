/** Faults under which Gantry cannot know what is allowed. It then starts nothing, and changes neither its state nor a host's settings. */
import { DELETED_BY_UNINSTALL } from '../model/fleet-state.js';
import type { Snapshot } from '../model/snapshot.js';

/** A way in which Gantry itself is stuck. The message says what to do next. */
export interface Stall {
  cause: 'ConfigRefused' | 'StateUnreadable' | 'CrdMissing' | 'BrupopRunning' | 'PlannerStopped' | 'AttemptStuck';
  message: string;
}

export function standstills({ fleetPolicy, state, crdMissing, namespace }: Snapshot): Stall[] {
  const { refusal } = fleetPolicy();
  const stalls: Stall[] = [];
  if (refusal)
    stalls.push({
      cause: 'ConfigRefused',
      message: `The config is refused: ${refusal}\nNo node is updated until it is corrected.\nNext: check your values with gantry check-config, and run helm upgrade`,
    });
  if (state.unreadable === DELETED_BY_UNINSTALL)
    stalls.push({
      cause: 'StateUnreadable',
      message: `${state.unreadable}, so no node is updated for now.\nNext: finish the uninstall. To go on instead, without any earlier pause, halt or rollback: kubectl -n ${namespace} rollout restart deployment gantry-worker`,
    });
  else if (state.unreadable)
    stalls.push({
      cause: 'StateUnreadable',
      message: `${state.unreadable}, so no node is updated.\nNext: repair it with kubectl -n ${namespace} edit configmap gantry-state. Deleting it also works, but forgets any pause, halt and rollback.`,
    });
  if (crdMissing)
    stalls.push({
      cause: 'CrdMissing',
      message:
        'A CRD of Gantry, bottlerocketshadows or nodeupdates, has been deleted, so no node is updated.\nNext: apply the chart again, for example with helm upgrade',
    });
  return stalls;
}

export const standsStill = (snapshot: Snapshot): boolean => standstills(snapshot).length > 0;
