/** The worker on a model of a production cluster: whole rollouts in memory, and the start of one as a real process. */
import { setMaxListeners } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { MINUTE } from '../../domain/lib/time.js';
import { TemporalServer } from '../control-plane/temporal-server.js';
import { PRODUCTION_VALUES, ProductionCluster } from '../production/cluster.js';
import type { RolloutCost } from '../production/rollout.js';
import { serveApi } from '../production/server.js';
import { freePort, succeeded, Supervisor } from '../support/processes.js';
import { ROOT, toolPath } from '../support/tools.js';
import { eventually } from '../support/wait.js';
import { atMost, describeRequests, PATIENCE_MS, residentMiB, sizedRequestMiB, type Figure } from './measure.js';

/** Each fleet's cost is compared with that of the first. */
export async function* cost(fleets: number[]): AsyncGenerator<Figure> {
  const supervisor = new Supervisor();
  let firstMs: number | undefined;
  try {
    for (const nodes of fleets) {
      const args = [join(ROOT, 'dist/lab/production/main.js'), `${nodes}`];
      const ran = await supervisor.run({ command: toolPath('node'), args });
      const { cpuMs, minutes, requests, problems } = JSON.parse(succeeded(ran)) as RolloutCost;
      if (problems.length > 0) throw new Error(problems.join('; '));
      const name = `${nodes} nodes in memory`;
      yield { name, measured: `${minutes.toFixed(0)} minutes; ${cpuMs.toFixed(0)} ms of the worker's CPU per node` };
      yield { name: `${name}: the worker's requests per node`, measured: describeRequests(requests) };
      if (firstMs) yield atMost(`${name}: CPU per node, against ${fleets[0]}`, cpuMs / firstMs, 1.2, ' x');
      firstMs ??= cpuMs;
    }
  } finally {
    await supervisor.close();
  }
}

/** With the flags that the chart gives it. */
const workerArgs = (): string[] =>
  String(/command: \[node, (.*)]/.exec(readFileSync(join(ROOT, 'helm/templates/worker.yaml'), 'utf8'))?.[1]).split(
    ', ',
  );

/** From the worker's start until a tenth of the nodes are updated, which takes two rounds of every slot. */
export async function* realWorker(nodes: number): AsyncGenerator<Figure> {
  const [supervisor, life, cluster] = [new Supervisor(), new AbortController(), new ProductionCluster(nodes)];
  setMaxListeners(0, life.signal);
  try {
    const [temporal, port] = [await TemporalServer.create(supervisor), await freePort()];
    await temporal.start('memory');
    const env = {
      KUBECONFIG: supervisor.path('kubeconfig'),
      GANTRY_CONFIG: supervisor.path('config.yaml'),
      GANTRY_LISTEN: `127.0.0.1:${port}`,
      TEMPORAL_ADDRESS: temporal.address,
    };
    const rollout = { ...PRODUCTION_VALUES.rollout, canary: { nodes: 0 } };
    writeFileSync(env.KUBECONFIG, await serveApi(cluster, life.signal));
    writeFileSync(env.GANTRY_CONFIG, JSON.stringify({ ...PRODUCTION_VALUES, rollout }));
    const launch = { command: toolPath('node'), args: workerArgs(), env, cwd: ROOT };
    const { pid } = supervisor.daemon('worker', launch).start();

    // Each scrape gives the longest delay since the one before.
    let longestMs = 0;
    const scrape = async (): Promise<boolean> => {
      const metrics = await (await fetch(`http://${env.GANTRY_LISTEN}/metrics`)).text();
      longestMs = Math.max(longestMs, 1000 * Number(/^nodejs_eventloop_lag_max_seconds (\S+)/m.exec(metrics)?.[1]));
      console.error(`  ${cluster.updated.size} of ${nodes} nodes updated; longest block ${longestMs.toFixed(0)} ms`);
      return cluster.updated.size >= nodes / 10;
    };
    await eventually('a tenth of the nodes', scrape, PATIENCE_MS, MINUTE / 4);
    if (cluster.problems().length > 0) throw new Error(cluster.problems().join('; '));
    const name = `A real worker on ${nodes} nodes with 30 pods each`;
    yield atMost(`${name}: longest block of its event loop`, longestMs, 250, ' ms', 0);
    yield atMost(`${name}: peak memory`, residentMiB(pid, 'VmHWM'), sizedRequestMiB('worker', nodes), ' MiB', 0);
  } finally {
    life.abort();
    await supervisor.close();
  }
}
