/** How each serving pod leaves its node without taking its app down. The forecast and the drain both ask here. */
import { once } from '../lib/memo.js';
import { matches } from '../lib/selector.js';
import type { Attempt } from '../model/attempt.js';
import { gantryComponent, isLive, type NodeView, type PdbView, type PodView } from '../model/cluster.js';
import { pdbsFor, podsIn, podsOn, type Snapshot } from '../model/snapshot.js';
import { shareOf } from '../model/workloads.js';
import { memoized } from '../lib/memo.js';
import {
  appKeyOf,
  appName,
  appsIn,
  causeOfShortfall,
  isChanging,
  isKeptUp,
  isServing,
  type App,
} from './availability.js';
import type { Blocker } from './blockers.js';
import { placementIn, type Placement } from './placement.js';
import { mustLeave } from './pods.js';
import { whyNoSurge } from './surge.js';

export interface Exit {
  pod: PodView;
  app: App;
  /** No other node could run it, so its replacement waits for this one. */
  stranded: boolean;
  /** Its replacement starts first. */
  surges?: boolean;
  /** Why its app cannot be kept up. */
  goesDown?: string;
  /** What keeps it from leaving now. */
  blocker?: Blocker;
}

export interface Exits extends Pick<Placement, 'withoutRoom'> {
  /** With `soon`, as a drain would meet them that begins now, and may wait for the pods that other attempts have moved. */
  of: (node: NodeView, pods: PodView[], soon?: boolean) => Exit[];
  /** What keeps the node from rebooting with these pods on it. */
  ofReboot: (node: NodeView, staying: PodView[]) => Blocker[];
  /** The webhook that fails closed without this pod's Service, a vital one first. */
  webhookOf: (pod: PodView) => { name: string; vital: boolean } | undefined;
}

/**
 * No server counts evictions against a budget that is only implied. So each attempt leaves enough for the pods on the
 * nodes that got their slots before it, and two drains never spend the same allowance.
 */
function isAhead({ nodes, state: { grants } }: Snapshot, { nodeName = '' }: PodView, own: NodeView): boolean {
  const node = nodes.get(nodeName);
  const [theirs, ours] = [grants[node?.uid ?? ''], grants[own.uid]];
  if (!theirs || theirs === ours || node?.attempt?.returned || node?.attempt?.outcome) return false;
  // That wait can last for hours, and its drain gives the others a moment to notice its end.
  if (node?.attempt?.stage.is === 'AwaitingPods') return false;
  return !ours || theirs.grantedAt + theirs.id < ours.grantedAt + ours.id;
}

function requiredBy({ minAvailable, maxUnavailable = 0, expected }: PdbView, pods: number): number {
  const total = Math.max(expected, pods);
  return minAvailable === undefined
    ? total - shareOf(maxUnavailable, total, Math.ceil)
    : shareOf(minAvailable, total, Math.ceil);
}

export function exitsIn(snapshot: Snapshot): Exits {
  const { now, policyFor } = snapshot;
  const [appOf, placement] = [appsIn(snapshot), placementIn(snapshot)];
  const webhooks = once(() =>
    [...snapshot.validatingWebhooks.all(), ...snapshot.mutatingWebhooks.all()]
      .flatMap((configuration) => configuration.webhooks)
      .map((webhook) => ({ ...webhook, to: snapshot.services.get(webhook.service) }))
      .sort((a, b) => Number(b.vital) - Number(a.vital)),
  );
  const webhookOf: Exits['webhookOf'] = ({ namespace, labels }) =>
    webhooks().find(
      ({ to }) => to?.namespace === namespace && to.selector && matches({ matchLabels: to.selector }, labels),
    );
  const covered = memoized((pdb: PdbView) =>
    podsIn(snapshot, pdb.namespace).filter((pod) => isLive(pod) && matches(pdb.selector ?? {}, pod.labels)),
  );
  const domains = memoized((key: string) => Map.groupBy(snapshot.nodes.all(), ({ labels }) => labels[key]));

  /** An even spread keeps a place on a node that is alone in its domain, even while that is cordoned. */
  const isStranded = (pod: PodView, node: NodeView, { serving }: App): boolean =>
    !placement.hasOtherNode(pod) ||
    (pod.needs.spreadsOver.some((key) => domains(key).get(node.labels[key])?.length === 1) &&
      serving.some(({ nodeName }) => nodeName !== node.name));

  function byApp(pods: PodView[]): [App, PodView[]][] {
    const kept = pods.filter((pod) => isKeptUp(snapshot, pod) && isServing(snapshot, pod));
    return [
      ...Map.groupBy(
        kept.sort((a, b) => (a.uid < b.uid ? -1 : 1)),
        (pod) => appOf(appKeyOf(snapshot, pod)),
      ),
    ];
  }

  /** How many pods the app can spare from this node. `atOnce` of them have to be down together. */
  function spare(app: App, node: NodeView, pod: PodView, atOnce: number, soon = false): number {
    const { target, serving, changing, controller } = app;
    if (!policyFor(node).drain.keepAvailable) return Infinity;
    // A PDB has the say on all but the last pod.
    const mayLose = pdbsFor(snapshot, pod).length > 0 ? Infinity : Math.max(controller?.maxUnavailable ?? 1, atOnce, 1);
    const awaitsOthers = changing.some(({ nodeName }) => atOnce === 0 || (nodeName ?? node.name) !== node.name);
    const required = Math.max(target - mayLose, Number(target > Math.max(atOnce, 1) || awaitsOthers));
    if (required === 0) return Infinity;
    if (soon)
      return (app.inFlight ? Math.max(target, serving.length + Number(awaitsOthers)) : serving.length) - required;
    return serving.filter((other) => !isAhead(snapshot, other, node)).length - required;
  }

  const isShort = (app: App, pod: PodView): Blocker => ({
    pod,
    cause: 'short',
    app: appName(app.key),
    detail:
      app.serving.length < app.target || app.changing.length > 0
        ? `it has ${app.serving.length} of ${app.target}, and ${causeOfShortfall(app, now)}`
        : 'its other pods go first',
    passes: app.changing.length > 0 ? 'soon' : undefined,
  });

  function exitsOf(app: App, pods: PodView[], node: NodeView, soon?: boolean): Exit[] {
    const stranded = pods.filter((pod) => isStranded(pod, node, app));
    const movable = pods.filter((pod) => !stranded.includes(pod));
    // Those that have left already still count, or the rest would wait for them for ever.
    const atOnce = Math.max(stranded.length, node.attempt?.apps?.[app.key]?.stranded ?? 0);
    const [first] = pods as [PodView];
    const [spareMovable, spareStranded] = [spare(app, node, first, 0, soon), spare(app, node, first, atOnce, soon)];
    return pods.map((pod): Exit => {
      const exit = { pod, app, stranded: stranded.includes(pod) };
      if (pod.detachedHash) {
        const isReplaced = app.serving.some(({ detachedHash }) => !detachedHash);
        const blocker = {
          pod,
          cause: 'unreplaced',
          app: appName(app.key),
          detail: causeOfShortfall(app, now),
        } as const;
        return { ...exit, surges: true, blocker: isReplaced ? undefined : blocker };
      }
      // Each replacement pays the app back, so a drain needs to begin with only one to spare.
      const mayLeave = exit.stranded
        ? spareStranded >= stranded.length
        : spareMovable > (soon ? 0 : movable.indexOf(pod));
      const blocker = mayLeave ? undefined : isShort(app, pod);
      if (app.target > (exit.stranded ? atOnce : 1)) return { ...exit, blocker };
      const goesDown = exit.stranded
        ? 'no other node can run its pods'
        : whyNoSurge(snapshot, placement, app, pod, node);
      if (!goesDown)
        return {
          ...exit,
          blocker,
          surges: true,
          goesDown: pod.ignoresCordon ? 'its replacement tolerates the cordon, and may start on this node' : undefined,
        };
      const webhook =
        policyFor(node).drain.keepAvailable && !(exit.stranded && pod.ignoresCordon) ? webhookOf(pod) : undefined;
      if (webhook?.vital)
        return { ...exit, blocker: { pod, cause: 'lastWebhook', webhook: webhook.name, detail: goesDown } };
      return { ...exit, blocker, goesDown };
    });
  }

  /** Kubernetes cannot count a DaemonSet's or a mirror pod's replicas, and its count trails a reboot, so the pods are counted here. */
  function brokenByReboot(pdb: PdbView, here: PodView[], node: NodeView): Blocker[] {
    const required = requiredBy(pdb, covered(pdb).length);
    const others = covered(pdb).filter(({ nodeName }) => nodeName !== node.name);
    const left = others.filter((pod) => isServing(snapshot, pod) && !isAhead(snapshot, pod, node));
    if (left.length >= required) return [];
    const isHeldByGantry = ({ nodeName = '' }: PodView): boolean => snapshot.nodes.get(nodeName)?.attempt !== undefined;
    const returning = others.filter((pod) => left.includes(pod) || isHeldByGantry(pod));
    const mayReturn = others.filter((pod) => returning.includes(pod) || isChanging(snapshot, pod));
    const passes = returning.length >= required ? 'withOthers' : mayReturn.length >= required ? 'soon' : undefined;
    return here.map((pod) => ({ pod, cause: 'rebootPdb', pdb, left: left.length, required, passes }));
  }

  return {
    webhookOf,
    withoutRoom: placement.withoutRoom,
    of: (node, pods, soon) => byApp(pods).flatMap(([app, here]) => exitsOf(app, here, node, soon)),
    ofReboot(node, staying) {
      const up = staying.filter((pod) => isServing(snapshot, pod) && !gantryComponent(pod, snapshot.namespace));
      const underPdbs = Map.groupBy(
        up.flatMap((pod) => pdbsFor(snapshot, pod).map((pdb) => ({ pod, pdb }))),
        ({ pdb }) => pdb,
      );
      return [
        ...[...underPdbs].flatMap(([pdb, here]) =>
          brokenByReboot(
            pdb,
            here.map(({ pod }) => pod),
            node,
          ),
        ),
        ...byApp(up).flatMap(([app, here]) =>
          spare(app, node, here[0] as PodView, here.length) >= here.length ? [] : here.map((pod) => isShort(app, pod)),
        ),
      ];
    },
  };
}

/** What an attempt records at its cordon, of each app that it takes pods from. */
export function appsAtCordon(snapshot: Snapshot, node: NodeView): Attempt['apps'] {
  const leaving = podsOn(snapshot, node.name).filter((pod) => mustLeave(pod));
  const entries = [...Map.groupBy(exitsIn(snapshot).of(node, leaving), ({ app }) => app)].map(
    ([{ key, serving, before = 0 }, exits]) =>
      [
        key,
        { serving: Math.max(before, serving.length), stranded: exits.filter(({ stranded }) => stranded).length },
      ] as const,
  );
  return Object.fromEntries(entries);
}

/** It goes down, and starts again on another node. */
export const movesWithGap = ({ goesDown, stranded, surges }: Exit): boolean =>
  goesDown !== undefined && !stranded && !surges;

/** One sentence for each app that cannot be kept up. */
export const describeDowntime = (exits: Exit[]): string[] =>
  [
    ...new Set(
      exits.flatMap(({ app, goesDown }) =>
        goesDown ? `${appName(app.key)} will have no Ready pod for a while: ${goesDown}.` : [],
      ),
    ),
  ].sort();
