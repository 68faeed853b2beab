/** The controllers of Deployments, ReplicaSets, StatefulSets, DaemonSets, CronJobs and Jobs. */
import { HOUR, MINUTE, SECOND } from '../../domain/lib/time.js';
import type { SimulatedCluster } from './cluster.js';
import { hasEnded, isActive, type App, type Owner, type Pod } from './model.js';

export const BACKOFF_LIMIT = 2;
const JOBS_KEPT = { Complete: 3, Failed: 1 };
/** Kubernetes keeps thousands of failed pods. These limits keep the simulation fast. */
const FAILED_PODS_KEPT = { count: 10, forMs: 6 * HOUR };

function countedPods({ pods }: Owner): Pod[] {
  const counted = [];
  for (const pod of pods) if (isActive(pod) && !pod.detached) counted.push(pod);
  return counted;
}

const readyCount = (owner: Owner): number => countedPods(owner).filter(({ ready }) => ready).length;

function addOwner(app: App, kind: Owner['kind'], name: string, replicas: number): Owner {
  const owner: Owner = { kind, name, revision: app.revision, replicas, pods: new Set(), job: undefined };
  app.owners.push(owner);
  return owner;
}

/** In the order in which a ReplicaSet deletes its surplus. */
function leastWantedFirst(pods: Pod[]): Pod[] {
  const neighbours = (pod: Pod): number => pods.filter(({ machine }) => machine === pod.machine).length;
  const progress = (pod: Pod): number => Number(!!pod.machine) + Number(pod.phase === 'Running') + Number(pod.ready);
  return pods.toSorted(
    (a, b) =>
      progress(a) - progress(b) ||
      neighbours(b) - neighbours(a) ||
      (a.ready ? b.readyChangedAt - a.readyChangedAt : 0) ||
      b.restarts - a.restarts ||
      b.createdAt - a.createdAt,
  );
}

function runReplicaSet(cluster: SimulatedCluster, app: App, set: Owner): void {
  const pods = countedPods(set);
  for (let count = pods.length; count < set.replicas; count++) cluster.addPod(app, set);
  if (pods.length > set.replicas)
    for (const pod of leastWantedFirst(pods).slice(0, pods.length - set.replicas)) cluster.deletePod(pod);
  if (set.pods.size === pods.length) return;
  for (const [index, pod] of [...set.pods].filter(hasEnded).reverse().entries())
    if (index >= FAILED_PODS_KEPT.count || cluster.now - Number(pod.endedAt) > FAILED_PODS_KEPT.forMs)
      cluster.removePod(pod);
}

/** With the default strategy: a quarter more pods, and a quarter unavailable. */
function rollForward({ replicas, owners }: App, newest: Owner, older: Owner[]): void {
  const total = (): number => owners.reduce((sum, set) => sum + set.replicas, 0);
  newest.replicas = Math.min(replicas, newest.replicas + Math.max(0, Math.ceil(replicas * 1.25) - total()));
  const leastAvailable = replicas - Math.floor(replicas / 4);
  let spare = total() - leastAvailable - Math.max(0, newest.replicas - readyCount(newest));
  for (const keepsReadyPods of [true, false])
    for (const set of older) {
      const fewer = Math.max(0, Math.min(spare, set.replicas - (keepsReadyPods ? readyCount(set) : 0)));
      set.replicas -= fewer;
      spare -= fewer;
    }
}

function runDeployment(cluster: SimulatedCluster, app: App): void {
  const newest =
    app.owners.find(({ revision }) => revision === app.revision) ??
    addOwner(app, 'ReplicaSet', `${app.name}-r${app.revision}`, 0);
  const older = app.owners.filter((set) => set !== newest && set.replicas > 0);
  if (older.length > 0) rollForward(app, newest, older);
  else newest.replicas = app.replicas;
  for (const set of app.owners) runReplicaSet(cluster, app, set);
  if (app.owners.length > 3 && app.owners[0]?.pods.size === 0 && app.owners[0] !== newest) app.owners.shift();
}

/** A pod is made only once those before it are Ready, and only once its namesake is gone. */
function runStatefulSet(cluster: SimulatedCluster, app: App): void {
  const set = app.owners[0] ?? addOwner(app, 'StatefulSet', app.name, app.replicas);
  set.revision = app.revision;
  // A watch shows a pod's failure before its deletion, so the two cannot share a tick.
  for (const pod of set.pods) if (cluster.now > (pod.endedAt ?? Infinity)) cluster.removePod(pod);
  const pods = [...set.pods];
  if (pods.length < app.replicas)
    for (let ordinal = 0; ordinal < app.replicas; ordinal++) {
      const name = `${app.name}-${ordinal}`;
      const pod = pods.find((one) => one.name === name) ?? cluster.addPod(app, set, name);
      if (!pod.ready || !isActive(pod)) return;
    }
  const outdated = pods.filter(({ revision }) => revision !== app.revision);
  const last = outdated.sort((a, b) => a.name.localeCompare(b.name)).at(-1);
  if (last && pods.every((pod) => pod.ready && isActive(pod))) cluster.deletePod(last);
}

function runDaemonSet(cluster: SimulatedCluster, app: App): void {
  const set = app.owners[0] ?? addOwner(app, 'DaemonSet', app.name, 0);
  set.revision = app.revision;
  for (const pod of set.pods) if (cluster.now - (pod.endedAt ?? Infinity) >= MINUTE) cluster.removePod(pod);
  const pods = [...set.pods];
  for (const machine of cluster.machines)
    if (!pods.some((pod) => pod.machine === machine)) cluster.bind(cluster.addPod(app, set), machine);
  const outdated = pods.filter(({ revision }) => revision !== app.revision);
  for (const pod of outdated) if (!pod.ready) cluster.deletePod(pod);
  if (outdated[0] && pods.every((pod) => pod.ready && isActive(pod))) cluster.deletePod(outdated[0]);
}

function runJob(cluster: SimulatedCluster, app: App, owner: Owner): void {
  const { job } = owner;
  if (!job || job.end || countedPods(owner).length > 0) return;
  if ([...owner.pods].some(({ phase }) => phase === 'Succeeded')) job.end = 'Complete';
  else if (job.retryAt === Infinity) {
    // A pod that was evicted counts as a failure too.
    job.retryAt = cluster.now + 10 * SECOND * 2 ** job.failed++;
    if (job.failed > BACKOFF_LIMIT) job.end = 'Failed';
  } else if (cluster.now >= job.retryAt) {
    cluster.addPod(app, owner);
    job.retryAt = Infinity;
  }
}

/** Its `concurrencyPolicy` is Forbid. */
function runCronJob(cluster: SimulatedCluster, app: App): void {
  const { schedule } = app;
  if (schedule && cluster.now >= schedule.nextAt && app.owners.every(({ job }) => job?.end)) {
    schedule.nextAt = cluster.now + schedule.everyMs;
    addOwner(app, 'Job', `${app.name}-${Math.floor(cluster.now / MINUTE)}`, 1).job = { failed: 0, retryAt: 0 };
  }
  const latest = app.owners.at(-1);
  if (!latest || latest.job?.end) return;
  runJob(cluster, app, latest);
  for (const [end, kept] of Object.entries(JOBS_KEPT))
    for (const old of app.owners.filter(({ job }) => job?.end === end).slice(0, -kept)) {
      app.owners.splice(app.owners.indexOf(old), 1);
      for (const pod of old.pods) cluster.deletePod(pod);
    }
}

const CONTROLLERS = {
  Deployment: runDeployment,
  StatefulSet: runStatefulSet,
  DaemonSet: runDaemonSet,
  CronJob: runCronJob,
};

export function runControllers(cluster: SimulatedCluster): void {
  for (const app of cluster.apps) CONTROLLERS[app.kind](cluster, app);
}
