/** A fleet, and what ordinarily happens to it whatever the release. The rates are far above a real cluster's. */
import { HOUR, MINUTE, SECOND } from '../../domain/lib/time.js';
import { ARCH_LABEL, DO_NOT_DISRUPT_ANNOTATION } from '../../domain/model/names.js';
import type { App, Machine, SimulatedCluster } from './cluster.js';
import type { SimulatedGantry } from './gantry.js';

export const OLD = '1.9.0';
const CAPACITY_TYPE = 'karpenter.sh/capacity-type';

export interface Traits {
  twoArchitectures: boolean;
  gpus: boolean;
  spot: boolean;
  autoscaled: boolean;
}

function addMachine(cluster: SimulatedCluster, traits: Traits, like?: Machine): void {
  const odds = (chance: number): boolean => cluster.random() < chance;
  const labels = like?.node.labels ?? {
    [ARCH_LABEL]: traits.twoArchitectures && odds(0.4) ? 'arm64' : 'amd64',
    ...(traits.spot && odds(0.4) && { [CAPACITY_TYPE]: 'spot' }),
    ...(traits.autoscaled && { 'karpenter.sh/nodepool': 'default' }),
  };
  cluster.addMachine(OLD, labels, traits.gpus ? 2 : 0, like?.rareHardware ?? odds(0.3));
}

export function populate(cluster: SimulatedCluster, traits: Traits): void {
  const nodes = Math.floor(cluster.between(5, 15));
  for (let count = 0; count < nodes; count++) addMachine(cluster, traits);
  const add = (name: string, kind: App['kind'], replicas: number, fields: Partial<App> = {}): void => {
    const startMs = cluster.pick([5 * SECOND, 20 * SECOND, MINUTE, 3 * MINUTE]) ?? 0;
    cluster.apps.push({ name, kind, replicas: Math.ceil(replicas), revisions: [1], startMs, probed: true, ...fields });
  };
  add('web', 'Deployment', nodes * cluster.between(1.5, 2.5));
  add('api', 'Deployment', nodes * cluster.between(0.5, 1.5), { probed: cluster.random() < 0.5 });
  add('db', 'StatefulSet', 3);
  add('single', 'Deployment', 1);
  add('logs', 'DaemonSet', 0);
  if (traits.gpus) add('infer', 'Deployment', nodes, { needsGpu: true });
  if (cluster.random() < 0.5)
    add('flaky', 'Deployment', cluster.between(0, 3), { probed: false, flakyMs: 25 * SECOND });
  if (cluster.random() < 0.5)
    add('leaky', 'Deployment', cluster.between(0, 4), { flakyMs: cluster.between(3, 30) * MINUTE });
}

function churnApps(cluster: SimulatedCluster): void {
  const app = cluster.pick(cluster.apps) as App;
  const [current, next] = app.revisions;
  if (cluster.happens(20 * MINUTE)) {
    const revision = (next ?? current) + 1;
    app.revisions = [current, revision];
    // The fix for a broken revision replaces its pods.
    cluster.removePods(cluster.pods.filter((pod) => pod.app === app && pod.revision === app.brokenRevision));
    if (cluster.random() < 0.3) app.brokenRevision = revision;
  }
  if (cluster.happens(15 * MINUTE) && app.replicas > 3 && !app.needsGpu)
    app.replicas = Math.min(
      3 * cluster.machines.length,
      Math.max(4, Math.round(app.replicas * cluster.between(0.7, 1.4))),
    );
  // What an app depends on is down, for all of its pods.
  if (cluster.happens(HOUR) && !app.sheltered)
    app.outage = { until: cluster.now + cluster.between(1, 25) * MINUTE, crashes: cluster.random() < 0.4 };
  const victim = cluster.happens(10 * MINUTE) ? cluster.pick(cluster.pods) : undefined;
  if (victim?.running) cluster.crash(victim);
}

/** Returns one tick of it. */
export function churn(cluster: SimulatedCluster, gantry: SimulatedGantry, traits: Traits): () => void {
  const removals = new Map<Machine, number>();
  const size = cluster.machines.length;
  const removeIn = (machine: Machine, ms: number): void =>
    void removals.set(machine, removals.get(machine) ?? cluster.now + ms);
  const leave = (machine: Machine): void => {
    machine.node.leaving = true;
    cluster.removePods(cluster.podsOn(machine).filter(({ view }) => !view.nodeBound));
    removeIn(machine, 2 * MINUTE);
  };
  let rebootedByHand = false;

  return () => {
    churnApps(cluster);
    if (cluster.happens(3 * HOUR)) gantry.downUntil = cluster.now + cluster.between(1, 25) * MINUTE;
    for (const machine of cluster.machines) {
      const { node, down } = machine;
      const idle = !down && !machine.cordoned && !gantry.isUpdating(machine) && !node.leaving;
      const empty = cluster.podsOn(machine).every((pod) => pod.view.nodeBound);
      if (node.labels[CAPACITY_TYPE] && !node.leaving && cluster.happens(12 * HOUR)) {
        if (cluster.random() < 0.8) leave(machine);
        else cluster.powerOff(machine, Infinity);
      }
      const removable =
        idle && empty && !machine.annotations[DO_NOT_DISRUPT_ANNOTATION] && cluster.now - node.createdAt > 10 * MINUTE;
      if (
        traits.autoscaled &&
        removable &&
        cluster.machines.length - removals.size > size - 2 &&
        cluster.happens(5 * MINUTE)
      )
        leave(machine);
      if (idle && !rebootedByHand && cluster.happens(48 * HOUR)) {
        rebootedByHand = true;
        cluster.powerOff(machine, 2 * MINUTE);
      }
      // An auto-scaling group replaces a dead machine, unless a person has given its slot up first.
      if (down?.until === Infinity) removeIn(machine, cluster.between(3, 30) * MINUTE);
      if (gantry.isLost(machine) && cluster.happens(5 * MINUTE)) gantry.releaseByForce(machine);
    }
    for (const [machine, at] of removals) {
      if (cluster.now < at) continue;
      removals.delete(machine);
      cluster.removeMachine(machine);
      if (machine.down || machine.node.labels[CAPACITY_TYPE]) addMachine(cluster, traits, machine);
    }
    const starved = cluster.pods.some(({ view }) => view.unscheduled && cluster.now - view.createdAt > 5 * MINUTE);
    if (traits.autoscaled && starved && cluster.happens(2 * MINUTE)) addMachine(cluster, traits);
  };
}
