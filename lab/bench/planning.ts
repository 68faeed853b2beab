/** `plan()` on made-up snapshots of the largest cluster that Kubernetes supports, at several points of a rollout. */
import type { Selector } from '../../domain/lib/selector.js';
import { HOUR, iso, SECOND } from '../../domain/lib/time.js';
import type { Snapshot } from '../../domain/model/snapshot.js';
import { plan } from '../../domain/fleet/plan.js';
import { aPdb, aPod, aSnapshot, NOW, type NodeFixture } from '../memory/fixtures.js';
import { atMost, median, type Figure } from './measure.js';

const [NODES, PODS, APPS] = [5000, 150_000, 10_000];
const POOLS = ['a', 'b', 'c'];

interface Case {
  /** How many nodes have been updated, and how many workloads have a pod that is starting on one of them. */
  updated?: number;
  starting?: number;
  selector?: (app: string) => Selector;
}

const CASES: Record<string, Case> = {
  'at the start': {},
  halfway: { updated: NODES / 2, starting: 1000 },
  'near the end, with 1,000 workloads starting a pod': { updated: NODES - 100, starting: 1000 },
  'with PDBs that share their first label': { selector: (app) => ({ matchLabels: { tier: 'web', app } }) },
  'with PDBs that use matchExpressions': {
    selector: (app) => ({ matchExpressions: [{ key: 'app', operator: 'In', values: [app] }] }),
  },
};

function snapshotOf({ updated = 0, starting = 0, selector = (app) => ({ matchLabels: { app } }) }: Case): Snapshot {
  const perApp = PODS / APPS;
  const pods = Array.from({ length: PODS }, (_, index) => {
    const app = `app-${Math.floor(index / perApp)}`;
    const starts = index % perApp === 0 && index / perApp < starting;
    return aPod(`pod-${index}`, {
      nodeName: `node-${index % (starts ? updated : NODES)}`,
      labels: { app, tier: 'web' },
      workload: `shop/ReplicaSet/${app}-5d8f`,
      ...(starts && { ready: false, createdAt: NOW - SECOND, readyChangedAt: NOW - SECOND }),
    });
  });
  const byNode = Map.groupBy(pods, ({ nodeName }) => nodeName);
  const at = iso(NOW - HOUR);
  const nodes = Array.from({ length: NODES }, (_, index): NodeFixture => {
    const node = { name: `node-${index}`, labels: { pool: String(POOLS[index % POOLS.length]) } };
    if (index >= updated) return node;
    const own = byNode.get(node.name) ?? [];
    const workloads = own.map(({ workload = '' }) => ({ key: workload, ready: perApp, daemon: false, broken: false }));
    const lastUpdate = { version: '1.10.0', from: '1.9.0', at, bootId: 'boot-1', workloads };
    return { ...node, host: { version: '1.10.0', chosen: undefined, staged: undefined }, status: { lastUpdate } };
  });
  const pdbs = Array.from({ length: APPS }, (_, index) => aPdb(`app-${index}`, { selector: selector(`app-${index}`) }));
  const pools = POOLS.map((name) => ({ name, selector: `pool=${name}` }));
  return aSnapshot({ nodes, pods, pdbs, values: { rollout: { maxConcurrent: '5%' }, pools } });
}

export function* planning(): Generator<Figure> {
  for (const [name, variation] of Object.entries(CASES)) {
    const snapshot = snapshotOf(variation);
    const seconds = Array.from({ length: 3 }, () => {
      const before = process.threadCpuUsage();
      plan(snapshot);
      const { user, system } = process.threadCpuUsage(before);
      return (user + system) / 1e6;
    });
    yield atMost(`plan() for 5,000 nodes, 150,000 pods and 10,000 PDBs, ${name}`, median(seconds), 1, ' s');
  }
  const nodes = Array.from({ length: NODES }, (_, index) => ({ name: `node-${index}` }));
  const unlimited = plan(aSnapshot({ nodes, values: { rollout: { maxConcurrent: 'unlimited' } } }));
  yield atMost('Fleet state with the most grants', JSON.stringify(unlimited.state).length / 1024, 1024, ' KiB', 0);
}
