/** A whole rollout by the real worker, in memory with a fake clock, and what it has cost the worker. */
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { DAY, SECOND } from '../../domain/lib/time.js';
import { startClock } from '../memory/clock.js';
import { NOW } from '../memory/fixtures.js';
import { MemoryProcess } from '../memory/process.js';
import { MemoryTemporal } from '../memory/temporal-server.js';
import { setTimeout as sleep } from '../memory/timers.js';
import { runWorker } from '../memory/worker.js';
import { PRODUCTION_VALUES, ProductionCluster, threadCpuMs } from './cluster.js';

export interface RolloutCost {
  minutes: number;
  /** These two are for each node. The first listing of the cluster is left out. */
  cpuMs: number;
  requests: Record<string, number>;
  attempts: number;
  problems: string[];
}

interface Options {
  values?: object;
  /** What the planner is told of its CPU time, by which it rests. */
  cpuUsage?: typeof process.threadCpuUsage;
  /** Runs once the worker has listed the cluster. The rollout is cut short if it returns. */
  meanwhile?: (cluster: ProductionCluster) => Promise<void>;
}

export async function productionRollout(nodes: number, options: Options = {}): Promise<RolloutCost> {
  const { values, cpuUsage = process.threadCpuUsage.bind(process), meanwhile = () => sleep(DAY) } = options;
  const stopClock = startClock(NOW, 1);
  process.threadCpuUsage = cpuUsage;
  const directory = mkdtempSync(join(tmpdir(), 'gantry-production-'));
  try {
    const [cluster, temporal, configFile] = [
      new ProductionCluster(nodes),
      new MemoryTemporal(),
      join(directory, 'config'),
    ];
    cluster.imitatesHttp = false;
    writeFileSync(configFile, JSON.stringify({ ...PRODUCTION_VALUES, ...values }));
    const worker = new MemoryProcess('worker', cluster, configFile, (service) =>
      runWorker(service, temporal, 'worker'),
    );
    await worker.start();
    cluster.requests.clear();
    const [startedAt, cpuBefore] = [Date.now(), threadCpuMs() - cluster.cpuMs];
    const finished = async (): Promise<void> => {
      while (cluster.updated.size < nodes) await sleep(SECOND);
    };
    await Promise.race([finished(), meanwhile(cluster)]);
    return {
      minutes: (Date.now() - startedAt) / 60_000,
      cpuMs: (threadCpuMs() - cluster.cpuMs - cpuBefore) / nodes,
      requests: Object.fromEntries([...cluster.requests].map(([kind, count]) => [kind, count / nodes])),
      attempts: cluster.all('nodeupdates').length,
      problems: [
        ...(cluster.updated.size < nodes ? [`only ${cluster.updated.size} nodes were updated`] : []),
        ...cluster.problems(),
        ...temporal.bugs,
        ...worker.log.split('\n').filter((line) => /"level":[56]0|will (keep trying|be retried)/.test(line)),
      ],
    };
  } finally {
    await stopClock();
    rmSync(directory, { recursive: true });
  }
}
