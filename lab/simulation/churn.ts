/** What ordinarily happens to a cluster, whatever the release. */
import { HOUR, MINUTE } from '../../domain/lib/time.js';
import { DO_NOT_DISRUPT_ANNOTATION } from '../../domain/model/names.js';
import type { SimulatedCluster } from './cluster.js';
import { exitContainer } from './kubelet.js';
import { isActive, isMovable, type App, type Machine } from './model.js';
import type { Fleet } from './vocabulary.js';

/** An auto-scaling group replaces a machine that has been off for this long. */
const REPLACE_AFTER_MS = 20 * MINUTE;

/** A spot notice's two minutes. Its replacement, like every new machine, boots the old version. */
export function beginLeaving(cluster: SimulatedCluster, machine: Machine, replaced: boolean): void {
  machine.leavesAt = cluster.now + 2 * MINUTE;
  cluster.trace?.(`${machine.name} is leaving`);
  for (const pod of machine.pods) if (isMovable(pod)) cluster.deletePod(pod);
  if (replaced) cluster.addMachine(machine);
}

/** An autoscaler leaves room for the pods, and so keeps two nodes of a zone and those with GPUs. */
export function mayBeScaledIn({ machines }: SimulatedCluster, machine: Machine): boolean {
  const staying = machines.filter(({ leavesAt }) => !leavesAt);
  return (
    !machine.cordoned &&
    !machine.annotations[DO_NOT_DISRUPT_ANNOTATION] &&
    machine.capacity.gpus === 0 &&
    staying.length > 4 &&
    staying.filter(({ zone }) => zone === machine.zone).length > 2
  );
}

function churnApps(cluster: SimulatedCluster): void {
  const { dice, apps, machines } = cluster;
  if (cluster.happens(HOUR)) {
    const app = dice.pick(apps.filter(({ critical }) => !critical)) as App;
    app.revision++;
    cluster.trace?.(`${app.name} is deployed`);
  }
  if (cluster.happens(30 * MINUTE)) {
    const app = dice.pick(apps.filter(({ name }) => ['web', 'api'].includes(name))) as App;
    app.replicas = Math.max(4, Math.min(2 * machines.length, Math.round(app.replicas * dice.between(0.75, 1.3))));
    cluster.trace?.(`${app.name} is scaled to ${app.replicas}`);
  }
  const pod = cluster.happens(30 * MINUTE) ? dice.pick([...cluster.pods]) : undefined;
  if (pod?.ready && isActive(pod) && pod.machine?.silentSince === undefined) exitContainer(cluster, pod, 'Error');
}

function churnMachine(cluster: SimulatedCluster, machine: Machine, fleet: Fleet): void {
  const { now, machines } = cluster;
  if (machine.leavesAt) {
    if (now >= machine.leavesAt) cluster.removeMachine(machine);
  } else if (machine.down) {
    if (now - machine.down.since < REPLACE_AFTER_MS) return;
    cluster.removeMachine(machine);
    cluster.addMachine(machine);
  } else if (machine.spot && cluster.happens(72 * HOUR)) beginLeaving(cluster, machine, true);
  else if (fleet.autoscaled && machines.length >= fleet.nodes && cluster.happens(20 * MINUTE)) {
    const isEmpty = ![...machine.pods].some(isMovable);
    if (isEmpty && mayBeScaledIn(cluster, machine)) beginLeaving(cluster, machine, false);
  }
}

function addRoom(cluster: SimulatedCluster, fleet: Fleet): void {
  const { now, machines, dice } = cluster;
  const starved = [...cluster.pods].find((pod) => pod.unschedulable && now - pod.createdAt > MINUTE);
  if (!starved || machines.length >= fleet.nodes + 3) return;
  const zone = starved.app.volumes?.places.get(starved.name);
  const model = dice.pick(
    machines.filter((one) => one.capacity.gpus >= starved.app.requests.gpus && (!zone || one.zone === zone)),
  );
  if (model) cluster.addMachine(model);
}

export function churn(cluster: SimulatedCluster, fleet: Fleet): void {
  churnApps(cluster);
  for (const machine of cluster.machines) churnMachine(cluster, machine, fleet);
  if (fleet.autoscaled && cluster.happens(3 * MINUTE)) addRoom(cluster, fleet);
}
