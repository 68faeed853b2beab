/** Builds a fleet's machines, and the apps that run on them. */
import { MINUTE, SECOND } from '../../domain/lib/time.js';
import type { SimulatedCluster } from './cluster.js';
import type { App, Hardware } from './model.js';
import type { Fleet } from './vocabulary.js';

type InstanceType = Pick<Hardware, 'type' | 'arch' | 'capacity'>;

const instance = (type: string, cpus: number, memoryGi: number, gpus = 0): InstanceType => ({
  type,
  arch: /^\w\dg/.test(type) ? 'arm64' : 'amd64',
  capacity: { milliCpu: cpus * 1000 - 80, memoryMi: memoryGi * 920, pods: 58, gpus },
});

const GENERAL = [instance('m5.xlarge', 4, 16), instance('c6i.xlarge', 4, 8), instance('m6a.2xlarge', 8, 32)];
const ARM = instance('m7g.xlarge', 4, 16);
const GPU = instance('g4dn.xlarge', 4, 16, 2);

function addMachines(cluster: SimulatedCluster, fleet: Fleet): void {
  const { dice } = cluster;
  // Each kind comes once, and GPUs twice so that their pods can move.
  const kinds = [...(fleet.gpus ? [GPU, GPU] : []), ...(fleet.arm ? [ARM] : []), ...GENERAL.slice(0, fleet.types)];
  const machines = Array.from({ length: fleet.nodes }, (_, index) => ({
    ...(kinds[index] ?? (dice.pick(kinds) as InstanceType)),
    zone: `zone-${'abc'[index % fleet.zones]}`,
    spot: fleet.spot && (index === fleet.nodes - 1 || dice.odds(0.3)),
    order: dice.random(),
  }));
  for (const hardware of machines.sort((a, b) => a.order - b.order)) cluster.addMachine(hardware);
}

function addApps(cluster: SimulatedCluster, { nodes }: Fleet): void {
  const { dice } = cluster;
  const add = (name: string, kind: App['kind'], replicas: number, fields: Partial<App> = {}): App => {
    const probed = fields.probed ?? dice.odds(0.8);
    const app: App = {
      ...{ name, namespace: 'shop', kind, replicas, revision: 1, owners: [], probed, servers: [] },
      requests: { milliCpu: dice.pick([100, 200, 300]), memoryMi: dice.pick([256, 512, 768]), pods: 1, gpus: 0 },
      startMs: dice.pick([5, 5, 20, 20, 60, 150]) * SECOND,
      stopMs: dice.pick([1, 1, 10, 30, 90]) * SECOND,
      withoutServer: probed && dice.odds(0.6) ? 'unready' : 'crashes',
      ...fields,
    };
    cluster.apps.push(app);
    return app;
  };
  const pdb = (chance: number, limit: App['pdb'] = { maxUnavailable: 1 }): App['pdb'] =>
    dice.odds(chance) ? { ...limit, ...(dice.odds(0.25) && { unhealthyPodEvictionPolicy: 'AlwaysAllow' }) } : undefined;
  const volumes = (chanceOfLocal: number): App['volumes'] => ({
    tiedTo: dice.odds(chanceOfLocal) ? 'node' : 'zone',
    places: new Map(),
  });
  const cron = (): Partial<App> => ({
    probed: false,
    startMs: dice.whole(1, 4) * MINUTE,
    schedule: { everyMs: dice.pick([10, 15, 30]) * MINUTE, nextAt: cluster.now + dice.whole(0, 10) * MINUTE },
  });
  const system = { namespace: 'kube-system', critical: true, probed: true, startMs: 5 * SECOND, stopMs: 5 * SECOND };
  const small = { milliCpu: 50, memoryMi: 128, pods: 1, gpus: 0 };

  add('cni', 'DaemonSet', 0, { ...system, requests: small });
  add('logs', 'DaemonSet', 0, { requests: small, startMs: 10 * SECOND, probed: true });
  const dns = add('dns', 'Deployment', 2, { ...system, pdb: pdb(0.7) });
  const db = add('db', 'StatefulSet', 3, { probed: true, pdb: pdb(0.8), volumes: volumes(0.15) });
  const queue = add('queue', 'StatefulSet', 1, { probed: true, volumes: volumes(0.15) });
  const cache = add('cache', 'Deployment', dice.whole(1, 3), { probed: true });
  add('api', 'Deployment', Math.max(4, Math.round(nodes * dice.between(0.5, 1))), {
    pdb: pdb(0.5),
    servers: [dns, db],
  });
  add('web', 'Deployment', Math.round(nodes * dice.between(1, 1.8)), { probed: true, pdb: pdb(0.5), servers: [dns] });
  add('search', 'Deployment', 3, { pdb: pdb(0.3, { minAvailable: 2 }), servers: [cache] });
  add('mailer', 'Deployment', 2, { pdb: pdb(0.3, { minAvailable: 1 }), servers: [queue] });
  add('admin', 'Deployment', 1);
  add('report', 'CronJob', 0, cron());
  if (dice.odds(0.5)) add('backup', 'CronJob', 0, { ...cron(), servers: [db] });
  const gpuNodes = cluster.machines.filter(({ capacity }) => capacity.gpus > 0).length;
  if (gpuNodes > 0) add('infer', 'Deployment', gpuNodes, { requests: { ...small, gpus: 1 } });
}

export function populate(cluster: SimulatedCluster, fleet: Fleet): void {
  addMachines(cluster, fleet);
  addApps(cluster, fleet);
}
