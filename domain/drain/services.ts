/** What depends on a pod through its Services. */
import type { App } from './availability.js';
import type { Blocker } from './blockers.js';
import { isAhead } from './pods.js';
import { once } from '../lib/memo.js';
import { matches } from '../lib/selector.js';
import type { PodView, NodeView } from '../model/cluster.js';
import { servicesFor, type Snapshot } from '../model/snapshot.js';

/** The webhook that fails closed without the pod's Service, a vital one first. */
export type WebhookOf = (pod: PodView) => { name: string; vital: boolean } | undefined;

export function webhooksIn(snapshot: Snapshot): WebhookOf {
  const webhooks = once(() =>
    [...snapshot.validatingWebhooks.all(), ...snapshot.mutatingWebhooks.all()]
      .flatMap((configuration) => configuration.webhooks)
      .map((webhook) => ({ ...webhook, to: snapshot.services.get(webhook.service) }))
      .sort((a, b) => Number(b.vital) - Number(a.vital)),
  );
  return ({ namespace, labels }) =>
    webhooks().find(
      ({ to }) => to?.namespace === namespace && to.selector && matches({ matchLabels: to.selector }, labels),
    );
}

/** Some operators give each member of a service a StatefulSet of its own. One that has to go down waits for another to serve. */
export function lastOfService(
  snapshot: Snapshot,
  appOf: (key: string) => App,
  { app, pod, stranded }: { app: App; pod: PodView; stranded: boolean },
  node: NodeView,
  soon?: boolean,
): Blocker | undefined {
  const { policyFor } = snapshot;
  const sets = policyFor(node).drain.keepAvailable ? snapshot.statefulSets.find(pod.namespace) : [];
  const isHere = ({ nodeName }: PodView): boolean => nodeName === node.name;
  const goesWithIt = ({ key, serving, servingPods }: App): boolean =>
    Boolean(node.attempt?.apps?.[key]?.stranded) || (stranded && serving > 0 && servingPods().every(isHere));
  const staysUp = (other: PodView): boolean => (isHere(other) ? other.uid > pod.uid : !isAhead(snapshot, other, node));
  for (const { name, selector } of servicesFor(snapshot, pod)) {
    const members = sets
      .filter(({ key, podLabels = {} }) => key !== app.key && matches({ matchLabels: selector }, podLabels))
      .map(({ key }) => appOf(key))
      .filter((member) => member.target > 0 && !goesWithIt(member));
    const [first] = members;
    if (
      !first ||
      members.some(({ serving, servingPods, inFlight }) =>
        soon ? inFlight || serving > 0 : servingPods().some(staysUp),
      )
    )
      continue;
    const detail = first.serving > 0 ? 'its other pods go first' : first.whyShort();
    const passes = members.some(({ changing, serving }) => changing().length + serving > 0) ? 'soon' : undefined;
    return { pod, cause: 'short', app: `Service ${pod.namespace}/${name}`, detail, passes };
  }
  return undefined;
}
