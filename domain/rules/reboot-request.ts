/** What a reboot request asks of one node. Any new boot fulfils it, so an update that comes first is enough. */
import { lines } from '../lib/text.js';
import { clock } from '../lib/time.js';
import type { NodeView } from '../model/cluster.js';
import { shortUid, type FleetState, type RebootRequest } from '../model/fleet-state.js';
import type { Obstacle } from '../model/reasons.js';
import { currentFacts } from '../model/shadow.js';
import type { Situation } from './situation.js';

export const requestedBoot = ({ uid, bootId }: NodeView): [string, string] => [shortUid(uid), shortUid(bootId)];

export const awaitsRebootOf = ({ nodes }: RebootRequest, { uid, bootId }: NodeView): boolean =>
  nodes[shortUid(uid)] === shortUid(bootId);

/** One that has stopped stays until a person has seen it, even with no node left. */
export const isRequestOpen = ({ nodes, stopped }: RebootRequest): boolean =>
  Object.keys(nodes).length > 0 || stopped !== undefined;

/** The oldest that goes on, or else one that has stopped. */
export function requestFor({ rebootRequests }: FleetState, node: NodeView): RebootRequest | undefined {
  const own = rebootRequests?.filter((request) => awaitsRebootOf(request, node));
  return own?.find(({ stopped }) => !stopped) ?? own?.[0];
}

const requestOf = ({ state, update }: Situation): RebootRequest | undefined =>
  state.rebootRequests?.find(({ id }) => id === update?.request);

export const describeStop = ({ by, stopped }: { by: string; stopped?: RebootRequest['stopped'] | null }): string =>
  lines(
    `The reboots that ${by} asked for stopped at ${clock(stopped?.at ?? 0)}: ${stopped?.cause}`,
    'Next: find out why, then carry on with gantry reboot --resume, or drop the rest with gantry reboot --cancel',
  );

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

export function oldAgent({ node, shadow, update }: Situation): Obstacle | undefined {
  if (!update?.request || currentFacts(node, shadow)?.rebootsOnRequest) return undefined;
  const message = lines(
    "A reboot was asked for, but this node's agent is from Gantry 0.1.0, which reboots only for an update.",
    `Next: have the DaemonSet gantry-agent replace its pod. If it has, ask the new agent to report with gantry retry ${node.name}`,
  );
  return { reason: 'AgentTooOld', message };
}
