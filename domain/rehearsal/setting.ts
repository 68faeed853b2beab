/** Makes the copy of the cluster that a rehearsal runs on, and says what it has had to assume. */
import { interrupted } from '../attempt/outcomes.js';
import { Store } from '../lib/store.js';
import { plural, shortList } from '../lib/text.js';
import { qualified, type NodeView, type PodView } from '../model/cluster.js';
import { asked, withdraw } from '../model/directives.js';
import { parseState } from '../model/fleet-state.js';
import { brupopPods, emptyCluster, shadowIn, withAttempts, type Cluster, type Snapshot } from '../model/snapshot.js';
import { agentObstacle } from '../rules/eligibility.js';
import { inputsFor } from '../rules/inputs.js';
import { newestListed } from '../rules/members.js';
import { imaginedShadow, withOffer } from './hosts.js';

export interface Premises {
  /** A release that every host is offered now, as the newest. */
  to?: string;
  /** Only the Nodes' own facts are known. */
  isUninstalled?: boolean;
  /** The pods were not listed. Each node is then taken to run one, which holds nothing up. */
  lacksPods?: boolean;
  /** Nobody ends a pause, gives an approval or removes Brupop. */
  unattended?: boolean;
}

const STAND_IN = '/ReplicaSet/stand-in';

export const isStandIn = ({ workload }: PodView): boolean => workload === STAND_IN;

const standInOn = ({ name, createdAt }: NodeView): PodView => ({
  ...{ name, uid: name, resourceVersion: '', namespace: '', nodeName: name, labels: {}, workload: STAND_IN },
  ...{ createdAt, phase: 'Running', ready: true, readyChangedAt: createdAt, longRunning: true, mayGoDown: true },
  ...{ operated: false, nodeBound: false, ignoresCordon: false, critical: false, emptyDir: false },
  ...{ volumeClaims: 0, graceMs: 0 },
  needs: { requests: {}, nodes: [], tolerations: [], beside: [], awayFrom: [], spreadsOver: [] },
});

function copyOf(observed: Snapshot, { isUninstalled, lacksPods, unattended }: Premises): Snapshot {
  const cluster = emptyCluster();
  for (const [kind, store] of Object.entries(cluster)) {
    const from = observed[kind as keyof Cluster];
    if (from instanceof Store) for (const item of from.all()) (store as Store<object>).put({ ...item });
  }
  for (const pod of unattended ? [] : brupopPods(cluster)) cluster.pods.remove(qualified(pod));
  if (lacksPods) for (const node of cluster.nodes.all()) cluster.pods.put(standInOn(node));
  // A slot that has not been used yet is given out again.
  for (const attempt of cluster.attempts.all())
    if (attempt.stage.is === 'Granted') cluster.attempts.put({ ...attempt, outcome: interrupted('') });
  for (const node of cluster.nodes.all()) cluster.nodes.put(withAttempts(cluster, node));
  const state = isUninstalled ? parseState() : structuredClone(observed.state);
  return { ...observed, ...cluster, state, crdMissing: !isUninstalled && observed.crdMissing };
}

/** Returns the nodes that it has labelled, which is every Bottlerocket node if none has the label. */
function labelNodes({ nodes }: Snapshot): NodeView[] {
  const unlabelled = nodes.all().some(({ managed }) => managed) ? [] : nodes.all().filter(({ osVersion }) => osVersion);
  for (const node of unlabelled) nodes.put({ ...node, managed: true });
  return unlabelled;
}

/** Returns how many hosts have been offered a release ahead of its wave. */
function offerReleases(snapshot: Snapshot, { to }: Premises, lacksAgent: (node: NodeView) => boolean): number {
  const managed = snapshot.nodes.all().filter((node) => node.managed);
  const newest = newestListed(managed.map((node) => ({ shadow: shadowIn(snapshot, node) })));
  return managed.filter((node) => {
    const imagined = lacksAgent(node) && node.osVersion ? imaginedShadow(node) : undefined;
    const [shadow, inputs] = [imagined ?? shadowIn(snapshot, node), inputsFor(snapshot, node)];
    const { host } = shadow?.status ?? {};
    if (!shadow || !host || (!imagined && !node.attempt && agentObstacle(inputs, node, shadow))) return false;
    const { version: pin } = inputs.policy.updates;
    const version = imagined && pin !== 'latest' ? pin : (to ?? newest.get(host.variant));
    snapshot.shadows.put(withOffer(shadow, version, to !== undefined && pin === 'latest'));
    return version && !host.available.includes(version) && !inputs.policy.updates.ignoreWaves;
  }).length;
}

export function setUp(observed: Snapshot, premises: Premises): { snapshot: Snapshot; assumptions: string[] } {
  const { to, isUninstalled, unattended } = premises;
  const snapshot = copyOf(observed, premises);
  const { state } = snapshot;
  const labelled = unattended ? [] : labelNodes(snapshot);
  const early = offerReleases(snapshot, premises, () => Boolean(isUninstalled) || labelled.length > 0);
  const pauses = unattended ? [] : withdraw(state, asked(state, 'pause'));
  const { pools } = snapshot.fleetPolicy();
  const pinned = pools.filter(({ updates }) => to && !['latest', to].includes(updates.version));
  const assumptions = [
    labelled.length > 0 &&
      `You label ${plural(labelled.length, 'Bottlerocket node')} for Gantry. None has the label yet.`,
    !unattended && brupopPods(observed).length > 0 && 'Brupop is uninstalled first.',
    ...pauses.map(({ pool }) => `Someone ends the pause now, with gantry resume${pool ? ` --pool ${pool}` : ''}.`),
    early > 0 && "Every host is offered the release now. Bottlerocket's waves can add about six days.",
    pinned.length > 0 && `The pin in updates.version stays, for the pool ${shortList(pinned.map(({ pool }) => pool))}.`,
    pools.some(({ rollout }) => rollout.gate.url) && 'rollout.gate stays open. Only the worker asks it.',
    pools.some(({ hooks }) => hooks.beforeDrain.length + hooks.afterUncordon.length > 0) && 'Every hook succeeds.',
  ];
  return { snapshot, assumptions: assumptions.filter((one) => one !== false) };
}
