/** When a node leaves the external load balancers, and when it is taken to be back in them. Gantry cannot see either. */
import type { Policy } from '../config/policies.js';
import { waitBeforeDrainMs } from '../config/policy.js';
import { matches, type Labels } from '../lib/selector.js';
import { MINUTE } from '../lib/time.js';
import type { Attempt } from '../model/attempt.js';
import type { NodeView, PodView } from '../model/cluster.js';
import { LOAD_BALANCER_LABEL } from '../model/names.js';
import { podsBehind, podsOn, servicesFor, type Cluster, type Snapshot } from '../model/snapshot.js';
import type { ServiceView } from '../model/workloads.js';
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

/** The pod's balancers whose nodes pass their traffic only to their own pods. */
const localBalancersOf = (snapshot: Snapshot, pod: PodView): ServiceView[] =>
  pod.ready && !pod.nodeBound ? servicesFor(snapshot, pod).filter(({ balances, local }) => balances && local) : [];

/** Whether a pod serves the balancer on another of its nodes, and was Ready by `readyBy`. */
const hasPeer = (snapshot: Snapshot, pod: PodView, service: ServiceView, readyBy = Infinity): boolean =>
  podsBehind(snapshot, service).some((other) => {
    const node = other.nodeName === pod.nodeName ? undefined : snapshot.nodes.get(other.nodeName ?? '');
    const isIn = node && isBalancerTarget(node, service.balances) && !(LOAD_BALANCER_LABEL in node.labels);
    return isIn && other.readyChangedAt <= readyBy && isServing(snapshot, other);
  });

/** Unless a wait is set, a balancer's only target stays in, since its leaving would be an outage. */
export const leavesBalancers = (snapshot: Snapshot, node: NodeView, policy: Policy): boolean =>
  waitBeforeDrainMs(policy) > 0 ||
  (balancersOf(snapshot, node, policy).some((targets) =>
    snapshot.nodes.values().some((other) => other.uid !== node.uid && isBalancerTarget(other, targets)),
  ) &&
    podsOn(snapshot, node.name).every((pod) =>
      localBalancersOf(snapshot, pod).every((one) => hasPeer(snapshot, pod, one)),
    ));

/**
 * A balancer has yet to drop the pod's node, or to trust the node of its replacement. With no peer to wait for, the pod
 * may go. A short drain or trial keeps half of its time.
 */
export function awaitsBalancer(snapshot: Snapshot, pod: PodView, attempt: Attempt, policy: Policy): boolean {
  const { since, deadline, rebootFrom } = attempt;
  const { now } = snapshot;
  const isSettled = (service: ServiceView): boolean =>
    rebootFrom ? now >= Date.parse(rebootFrom) : hasPeer(snapshot, pod, service, now - balancerWaitMs(policy));
  return (
    now < (Date.parse(since) + Date.parse(deadline)) / 2 &&
    localBalancersOf(snapshot, pod).some((service) => !isSettled(service) && hasPeer(snapshot, pod, service))
  );
}

/** How long ago Gantry put the node back into the load balancers. */
export function sinceReturnMs({ attempt, past = [] }: NodeView, now: number): number {
  const last = attempt?.uncordonedAt ? attempt : past.findLast(({ leftBalancers }) => leftBalancers);
  return last?.leftBalancers ? now - Date.parse(last.uncordonedAt ?? last.ended?.at ?? '') : Infinity;
}
