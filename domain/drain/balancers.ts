/** When a node leaves the external load balancers, and when it is taken to be back in them. Gantry cannot see either. */
import type { Policy } from '../config/policies.js';
import { waitBeforeDrainMs } from '../config/policy.js';
import { matches, type Labels } from '../lib/selector.js';
import { MINUTE } from '../lib/time.js';
import type { Attempt } from '../model/attempt.js';
import type { NodeView, PodView } from '../model/cluster.js';
import { LOAD_BALANCER_LABEL } from '../model/names.js';
import { podsIn, servicesFor, type Cluster, type Snapshot } from '../model/snapshot.js';
import { isServing } from './availability.js';

const AUTO_BALANCER_WAIT_MS = MINUTE;

export const balancerWaitMs = ({ drain: { loadBalancerWait } }: Policy): number =>
  loadBalancerWait === 'auto' ? AUTO_BALANCER_WAIT_MS : loadBalancerWait;

/** Unless Gantry has only taken it out for now. */
export const isBalancerTarget = ({ labels, claim, leaving }: NodeView, targets: Labels = {}): boolean =>
  !leaving &&
  matches({ matchLabels: targets }, labels) &&
  (!(LOAD_BALANCER_LABEL in labels) || Boolean(claim?.marks?.labels.includes(LOAD_BALANCER_LABEL)));

/** For each load balancer that sends traffic to the node, the labels of its targets. A wait that is set stands for one over all nodes. */
export function balancersOf({ services }: Cluster, node: NodeView, policy: Policy): Labels[] {
  if (balancerWaitMs(policy) === 0) return [];
  const seen = services.find('balancer').map(({ balances = {} }) => balances);
  return [...(waitBeforeDrainMs(policy) > 0 ? [{}] : []), ...seen].filter((targets) => isBalancerTarget(node, targets));
}

/** Unless a wait is set, the only target stays in, since its leaving would only make the outage longer. */
export const leavesBalancers = (cluster: Cluster, node: NodeView, policy: Policy): boolean =>
  waitBeforeDrainMs(policy) > 0 ||
  balancersOf(cluster, node, policy).some((targets) =>
    cluster.nodes.values().some((other) => other.uid !== node.uid && isBalancerTarget(other, targets)),
  );

/**
 * Without the pod, its node would drop what a balancer still sends it. If no other node has a pod for that balancer,
 * waiting would only make the gap longer. A short drain keeps half of its time.
 */
export function takesLastTraffic(snapshot: Snapshot, pod: PodView, attempt: Attempt, { drain }: Policy): boolean {
  const until = Math.min(Date.parse(attempt.rebootFrom ?? ''), Date.parse(attempt.since) + drain.timeout / 2);
  const isServedElsewhere = (matchLabels?: Labels): boolean =>
    podsIn(snapshot, pod.namespace).some(
      (other) =>
        other.nodeName !== pod.nodeName && matches({ matchLabels }, other.labels) && isServing(snapshot, other),
    );
  return (
    snapshot.now < until &&
    pod.ready &&
    servicesFor(snapshot, pod).some(({ balances, local, selector }) => balances && local && isServedElsewhere(selector))
  );
}

/** How long ago Gantry put the node back into the load balancers. */
export function sinceReturnMs({ attempt, past = [] }: NodeView, now: number): number {
  const last = attempt?.uncordonedAt ? attempt : past.findLast(({ leftBalancers }) => leftBalancers);
  return last?.leftBalancers ? now - Date.parse(last.uncordonedAt ?? last.ended?.at ?? '') : Infinity;
}
