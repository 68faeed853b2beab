/** The rules about where a node's pods and its traffic would go. permission.ts puts them in order. */
import { waitBeforeDrainMs } from '../config/policy.js';
import { balancersOf, balancerWaitMs, isBalancerTarget, sinceReturnMs } from '../drain/balancers.js';
import { movesWithGap } from '../drain/exits.js';
import { shortList } from '../lib/text.js';
import { clock, formatDuration } from '../lib/time.js';
import { qualified, type NodeView } from '../model/cluster.js';
import type { Obstacle } from '../model/reasons.js';
import { isInService } from '../model/snapshot.js';
import { poolSlotsFor, slotsFor } from './fleet-rules.js';
import type { Situation } from './situation.js';

/** A load balancer takes longer to trust a target than to drop one, so its last other target gets this many waits. */
const WAITS_TO_TRUST = 3;

const isOut = ({ fleet }: Situation, { uid }: NodeView): boolean => fleet.out().some(({ node }) => node.uid === uid);

export function noRoom({ fleet, node, shadow, update, policy, now }: Situation): Obstacle | undefined {
  const { noRoomSince, retriedAt = '' } = shadow?.status ?? {};
  const until = (noRoomSince ? Date.parse(noRoomSince) : now) + policy.drain.roomWait;
  const pods =
    update && now < until && !(noRoomSince && retriedAt > noRoomSince) ? fleet.forecast(node).withoutRoom() : [];
  if (pods.length === 0) return undefined;
  const message = `No other node has room for ${shortList(pods.map(qualified))}, so the node stays in service while others go first. At ${clock(until)} Gantry tries it all the same, in case an autoscaler adds a node.\nNext: add capacity, or try now with gantry retry ${node.name}`;
  return { reason: 'NoRoom', message, until };
}

export function roomIsOut(situation: Situation): Obstacle | undefined {
  const { fleet, node, policy } = situation;
  if (policy.drain.roomWait === 0 || fleet.out().length === 0) return undefined;
  const pods = fleet.forecast(node).withoutRoom((other) => isOut(situation, other) && !other.attempt?.uncordonedAt);
  const message = `There is no room for ${shortList(pods.map(qualified))} until another node's update is over.`;
  return pods.length > 0 ? { reason: 'Queued', message } : undefined;
}

/** A pod that has to go down should move to an updated node, or it goes down again. */
export function noUpdatedNode(situation: Situation): Obstacle | undefined {
  const { fleet, node, update } = situation;
  if (fleet.out().length === 0 || !fleet.forecast(node).exits.some(movesWithGap)) return undefined;
  if (fleet.nodes().some((other) => isInService(other) && other.osVersion === update?.to)) return undefined;
  return {
    reason: 'Queued',
    message: 'Waiting for a first updated node, so that the pods that have to go down move only once.',
  };
}

/** A node that is coming back into the load balancers counts against the slots. */
export function returningToBalancers(situation: Situation): Obstacle | undefined {
  const { fleet, snapshot, node, policy, now } = situation;
  const returning = fleet.returning().filter((other) => other.uid !== node.uid && !isOut(situation, other));
  if (returning.length === 0) return undefined;
  const away = [...fleet.out().map((other) => other.node), ...returning];
  const inPool = away.filter((other) => snapshot.policyFor(other) === policy);
  if (away.length < slotsFor(situation) && inPool.length < poolSlotsFor(situation)) return undefined;
  return {
    reason: 'Queued',
    message: `Waiting for the load balancers to take ${shortList(returning.map(({ name }) => name))} back.`,
    until: Math.min(
      ...returning.map((other) => now - sinceReturnMs(other, now) + balancerWaitMs(snapshot.policyFor(other))),
    ),
  };
}

export function lastInLoadBalancer(situation: Situation): Obstacle | undefined {
  const { fleet, snapshot, policy, node, now } = situation;
  const trustMs = WAITS_TO_TRUST * balancerWaitMs(policy);
  for (const targets of balancersOf(snapshot, node, policy)) {
    const isPeer = (other: NodeView): boolean => other.uid !== node.uid && isBalancerTarget(other, targets);
    const isUp = (other: NodeView): boolean => isPeer(other) && other.ready && !isOut(situation, other);
    if (fleet.nodes().some((other) => isUp(other) && sinceReturnMs(other, now) >= trustMs)) continue;
    if (fleet.nodes().some(isUp)) {
      const message = `A load balancer's other nodes have only just been updated, and get ${formatDuration(trustMs)} to come back into it.`;
      const longestMs = Math.max(...fleet.nodes().flatMap((other) => (isUp(other) ? sinceReturnMs(other, now) : [])));
      return { reason: 'Queued', message, until: now - longestMs + trustMs };
    }
    // The only target has to go some time, unless the operator has asked for a wait in a cluster that has other nodes.
    const isAsked = waitBeforeDrainMs(policy) > 0 && fleet.size() > 1 && Object.keys(targets).length === 0;
    if (isAsked || fleet.nodes().some(isPeer))
      return { reason: 'LastInLoadBalancer', message: 'No other node would be left behind an external load balancer.' };
  }
  return undefined;
}
