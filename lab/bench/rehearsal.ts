/** A rehearsal of a made-up cluster that looks like production, without the time that listing it takes. */
import type { PodView } from '../../domain/model/cluster.js';
import type { Snapshot } from '../../domain/model/snapshot.js';
import { rehearse } from '../../domain/rehearsal/rehearse.js';
import { aPdb, aPod, aSnapshot, NO_NEEDS } from '../memory/fixtures.js';
import type { Values } from '../testbed/installation.js';
import { atMost, type Figure } from './measure.js';

const [NODES, PODS_PER_NODE, DAEMON_SETS] = [1000, 30, 5];
/** The Deployments have these sizes in turn, after one large one. */
const [LARGEST, SIZES] = [3000, [1, 2, 3, 3, 5, 10, 20, 50, 200]];
const POOLS = ['a', 'b', 'c'];

export function productionLike(nodeCount: number, values: Values): Snapshot {
  const nodes = Array.from({ length: nodeCount }, (_, index) => ({
    name: `node-${index}`,
    host: { staged: undefined },
    allocatable: { pods: 110, cpu: 16 },
    labels: { pool: String(POOLS[index % 3]), 'topology.kubernetes.io/zone': `zone-${Math.floor(index / 3) % 3}` },
  }));
  const needs = { ...NO_NEEDS, requests: { pods: 1, cpu: 0.3 } };
  const pods: PodView[] = nodes.flatMap(({ name: nodeName }) =>
    Array.from({ length: DAEMON_SETS }, (_, set) =>
      aPod(`daemon-${set}-${nodeName}`, { nodeName, nodeBound: true, workload: `shop/DaemonSet/daemon-${set}` }),
    ),
  );
  const [deployments, replicaSets, pdbs] = [[], [], []] as [never[], never[], ReturnType<typeof aPdb>[]];
  for (let number = 0; pods.length < nodeCount * PODS_PER_NODE; number++) {
    const [app, replicas] = [
      `app-${number}`,
      number ? Number(SIZES[number % SIZES.length]) : (LARGEST * nodeCount) / NODES,
    ];
    const [key, workload] = [`shop/Deployment/${app}`, `shop/ReplicaSet/${app}-5d8f`];
    const controller = { name: app, uid: app, resourceVersion: '1', replicas, minReadyMs: 0, maxSurge: 1 };
    deployments.push({ ...controller, key, maxUnavailable: Math.floor(replicas / 4) } as never);
    replicaSets.push({ ...controller, key: workload, deployment: key, maxUnavailable: 1 } as never);
    const counts = { healthy: replicas, expected: replicas, required: replicas - Math.ceil(replicas / 10) };
    if (number % 2) pdbs.push(aPdb(app, { ...counts, allowed: replicas - counts.required }));
    for (let replica = 0; replica < replicas; replica++) {
      const labels = { app, 'pod-template-hash': '5d8f' };
      pods.push(aPod(`${app}-${replica}`, { nodeName: `node-${pods.length % nodeCount}`, labels, workload, needs }));
    }
  }
  return aSnapshot({ nodes, pods, pdbs, around: { deployments, replicaSets }, values });
}

const canary = { nodes: 1 };
const CASES: Record<string, Values> = {
  'one at a time': { rollout: { canary } },
  '5% at a time, in three pools and at weekends': {
    rollout: { canary, maxConcurrent: '5%' },
    schedule: { windows: [{ days: ['Sat', 'Sun'], start: '22:00', duration: '6h' }] },
    pools: POOLS.map((name, index) => ({ name, selector: `pool=${name}`, after: POOLS.slice(0, index) })),
  },
};

export function* rehearsals(): Generator<Figure> {
  for (const [name, values] of Object.entries(CASES)) {
    const [run, from] = [rehearse(productionLike(NODES, values)), process.threadCpuUsage()];
    let step = run.next();
    while (!step.done) step = run.next();
    const { user, system } = process.threadCpuUsage(from);
    if (step.value.left.length > 0) throw new Error(`the rehearsal left ${step.value.left.length} nodes behind`);
    yield atMost(`A rehearsal of 1,000 nodes and 30,000 pods, ${name}`, (user + system) / 1e6, 10, ' s');
  }
}
