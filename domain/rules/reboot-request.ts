/** What a reboot request asks of one node. Any new boot fulfils it, so an update that comes first is enough. */
import { lines } from '../lib/text.js';
import { clock } from '../lib/time.js';
import type { NodeView } from '../model/cluster.js';
import { asked, type RebootRequest } from '../model/directives.js';
import { shortUid, type FleetState } from '../model/fleet-state.js';
import type { Obstacle } from '../model/reasons.js';
import type { Situation } from './situation.js';

export const requestedBoot = ({ uid, bootId }: NodeView): [string, string] => [shortUid(uid), shortUid(bootId)];

export const awaitsRebootOf = ({ nodes }: RebootRequest, { uid, bootId }: NodeView): boolean =>
  nodes[shortUid(uid)] === shortUid(bootId);

/** One that has stopped stays until a person has seen it, even with no node left. */
export const isFulfilled = ({ nodes, stopped }: RebootRequest): boolean => Object.keys(nodes).length === 0 && !stopped;

/** The oldest that goes on, or else one that has stopped. */
export function requestFor(state: FleetState, node: NodeView): RebootRequest | undefined {
  const own = asked(state, 'reboot').filter((request) => awaitsRebootOf(request, node));
  return own.find(({ stopped }) => !stopped) ?? own[0];
}

const requestOf = ({ state, update }: Situation): RebootRequest | undefined =>
  asked(state, 'reboot').find(({ id }) => id === update?.request);

export const AFTER_A_STOP =
  'Next: find out why, then carry on with gantry reboot --resume, or drop the rest with gantry reboot --cancel';

export const describeStop = ({ by, stopped }: { by: string; stopped?: RebootRequest['stopped'] | null }): string =>
  lines(`The reboots that ${by} asked for stopped at ${clock(stopped?.at ?? 0)}: ${stopped?.cause}`, AFTER_A_STOP);

/** An update would boot the node into whatever has stopped the request, too. A rollback may be the cure. */
export function stoppedRequest(situation: Situation): Obstacle | undefined {
  const { state, node, update } = situation;
  const request = update && (requestOf(situation) ?? requestFor(state, node));
  return request?.stopped && { reason: 'RebootStopped', message: describeStop(request) };
}

export function withdrawnRequest(situation: Situation): Obstacle | undefined {
  const request = requestOf(situation);
  if (!situation.update?.request || (request && awaitsRebootOf(request, situation.node))) return undefined;
  return { reason: 'Interrupted', message: 'The reboot is no longer wanted.' };
}
