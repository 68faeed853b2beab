/** Large fleets, with the real agent's code running many times in the lab's process. */
import { Client, Connection } from '@temporalio/client';
import { setTimeout as sleep } from 'node:timers/promises';
import { MINUTE } from '../../domain/lib/time.js';
import { HEARTBEAT } from '../../domain/model/messages.js';
import { Lab } from '../testbed/lab.js';
import type { Machine } from '../machines/machine.js';
import { succeeded } from '../support/processes.js';
import { eventually } from '../support/wait.js';
import { budget, deployment } from '../machines/workloads.js';
import { recentEtcd } from './etcd.js';
import { atMost, median, PATIENCE_MS, residentMiB, rollOut, type Figure } from './measure.js';
import { countCpu } from './profile.js';

const OPTIONS = {
  agents: 'shared',
  podStartMs: 500,
  podStopMs: 500,
  stageMs: 3000,
  rebootMs: 3000,
  leaseSeconds: 3 * 3600,
  nodeGraceSeconds: 4 * 3600,
  apiservers: 2,
} as const;
const POOLS = ['a', 'b', 'c'];
const VALUES = {
  pools: POOLS.map((name) => ({ name, selector: `pool=${name}` })),
  updates: { checkInterval: '10m' },
  // On saturated cores a few nodes miss a deadline, and go again.
  rollout: { maxConcurrent: '5%', retryBackoff: '1m' },
  drain: { timeout: '30m' },
  reboot: { nodeTimeout: '15m', agentTimeout: '2m' },
  verify: { timeout: '10m' },
};
const IDLE_INTERVAL_S = 30;
const BATCH = 250;
/** The Service's stand-in takes two more open files for each agent, and a process may often hold only 20,000. */
const MOST_PROXIED = 2000;
/** Each app has five pods. */
const NODES_PER_APP = 25;

interface Cost {
  cpuMs: number;
  requests: number;
}

async function statusTime(lab: Lab): Promise<Figure> {
  const seconds: number[] = [];
  while (seconds.length < 5) {
    const startedAt = performance.now();
    succeeded(await lab.cli('status'));
    seconds.push((performance.now() - startedAt) / 1000);
  }
  return atMost(`gantry status on ${lab.machines.size} nodes`, median(seconds), 2, ' s');
}

/** A paused fleet that has been offered a release. */
async function* build(lab: Lab, nodes: number): AsyncGenerator<Figure> {
  await lab.setPaused(true);
  lab.repository.publish('1.10.0');
  for (let made = 0; made < nodes; made = lab.machines.size) {
    const indexes = Array.from({ length: Math.min(BATCH, nodes - made) }, (_, index) => made + index);
    const added = await lab.addMachines(
      indexes.map((index) => ({ labels: { pool: String(POOLS[index % POOLS.length]) } })),
    );
    const apps = indexes.filter((index) => index % NODES_PER_APP === 0).map((index) => `app-${index}`);
    await lab.deploy(...apps.flatMap((app) => [deployment(app, 5), budget(app)]));
    await eventually(
      'the agents',
      () => added.every((machine) => lab.status(machine).reason === 'Paused'),
      PATIENCE_MS,
      500,
    );
    console.error(`  ${lab.machines.size} of ${nodes} nodes have joined`);
    if (lab.machines.size === 1000) yield await statusTime(lab);
  }
  // The others would take a core to go over every node for each pod that changes, and a rollout needs none of them.
  await lab.plane.startControllers(OPTIONS.nodeGraceSeconds, 'replicaset,disruption');
}

/** Asks the worker for its health until `work` ends, and returns the most seconds that it took to answer. */
async function longestStall(lab: Lab, work: Promise<unknown>): Promise<number> {
  const url = `http://127.0.0.1:${lab.gantry.of('worker')[0]?.sandbox.port}/healthz`;
  const ended = work.then(() => true);
  let longest = 0;
  while (!(await Promise.race([ended, sleep(500)]))) {
    const startedAt = performance.now();
    await (await fetch(url)).text();
    longest = Math.max(longest, (performance.now() - startedAt) / 1000);
  }
  return longest;
}

async function histories(lab: Lab): Promise<{ fleet: number; events: number; bytes: number }> {
  const connection = await Connection.connect({ address: lab.temporal.address });
  const client = new Client({ connection });
  const fleet = await client.workflow.getHandle('fleet').describe();
  const largest = { fleet: fleet.historyLength, events: fleet.historyLength, bytes: fleet.historySize ?? 0 };
  for await (const { historyLength, historySize = 0 } of client.workflow.list()) {
    Object.assign(largest, {
      events: Math.max(largest.events, historyLength),
      bytes: Math.max(largest.bytes, historySize),
    });
  }
  await connection.close();
  return largest;
}

async function* atRest(lab: Lab, machines: Machine[]): AsyncGenerator<Figure> {
  const reportedSince = (time: number): boolean =>
    machines.every((machine) => Date.parse(lab.status(machine).reportedAt ?? '') > time);
  const [apiserver] = lab.gantry.of('apiserver');
  await Promise.all(lab.gantry.of('apiserver').map((replica) => replica.stop()));
  await lab.gantry.configure({ ...VALUES, updates: { checkInterval: `${IDLE_INTERVAL_S}s` } });
  await sleep(IDLE_INTERVAL_S * 1250); // Until every agent is due to report, the moment it hears of the new interval.
  const restartedAt = Date.now();
  await apiserver?.start();
  await eventually('every agent to be served', () => reportedSince(restartedAt), PATIENCE_MS, 200);
  yield {
    name: `${machines.length} agents reconnecting at once`,
    measured: `all served in ${((Date.now() - restartedAt) / 1000).toFixed(0)} s`,
  };
  yield atMost('Apiserver peak memory in that burst', residentMiB(apiserver?.daemon?.pid, 'VmHWM'), 384, ' MiB', 0);

  await eventually(
    'a quiet fleet',
    () => machines.every((machine) => lab.status(machine).phase === 'UpToDate'),
    PATIENCE_MS,
    500,
  );
  const eventsBefore = (await histories(lab)).fleet;
  lab.observer.reset();
  const intervals = 3;
  await sleep(intervals * IDLE_INTERVAL_S * 1000);
  const writes = lab.observer
    .audit()
    .filter(
      ({ verb, objectRef }) => !['get', 'list', 'watch'].includes(verb) && objectRef?.resource !== 'tokenreviews',
    );
  yield atMost('Idle: writes per node and check interval', writes.length / machines.length / intervals, 1);
  yield atMost(
    `Idle: history events in ${intervals * IDLE_INTERVAL_S} s`,
    (await histories(lab)).fleet - eventsBefore,
    1,
    '',
    0,
  );
}

/** Rolls the release out, and returns what a node cost Gantry. */
async function* measure(lab: Lab, machines: Machine[]): AsyncGenerator<Figure, Cost> {
  const nodes = machines.length;
  lab.observer.reset();
  const [cpuSoFar, startedAt] = [countCpu(lab), Date.now()];
  const seconds = (): string => ((Date.now() - startedAt) / 1000).toFixed(0);
  const profile = (): string =>
    Object.entries(cpuSoFar())
      .map(([name, used]) => `${name} ${used.toFixed(0)}`)
      .join(', ');
  const progress = setInterval(
    () =>
      console.error(
        `  ${lab.observer.cordons.length} of ${nodes} nodes after ${seconds()} s; CPU seconds: ${profile()}`,
      ),
    MINUTE,
  );
  const stall = await longestStall(lab, rollOut(lab, machines)).finally(() => clearInterval(progress));
  const { worker = NaN, apiserver = NaN } = cpuSoFar();
  const [took, used] = [seconds(), profile()];
  const cost = { cpuMs: ((worker + apiserver) * 1000) / nodes, requests: lab.observer.audit().length / nodes };
  const peak = (component: string): number =>
    Math.max(...lab.gantry.of(component).map(({ daemon }) => residentMiB(daemon?.pid, 'VmHWM')));
  yield {
    name: `${nodes} nodes at 5%`,
    measured: `${took} s; per node ${cost.cpuMs.toFixed(0)} ms of CPU and ${cost.requests.toFixed(0)} requests`,
  };
  yield { name: `${nodes} nodes: CPU seconds`, measured: used };
  yield atMost(`${nodes} nodes: worker peak memory`, peak('worker'), 768, ' MiB', 0);
  yield atMost(`${nodes} nodes: apiserver peak memory`, peak('apiserver'), 384, ' MiB', 0);
  yield atMost(`${nodes} nodes: the worker's slowest answer`, stall, HEARTBEAT.timeoutMs / 2000, ' s');
  const { events, bytes } = await histories(lab);
  yield atMost(`${nodes} nodes: longest history (${(bytes / 2 ** 20).toFixed(1)} MiB)`, events, 10_240, ' events', 0);
  return cost;
}

/** Each fleet's cost is compared with that of the first, on which the idle figures are taken too. */
export async function* scale(fleets: number[]): AsyncGenerator<Figure> {
  let first: Cost | undefined;
  for (const nodes of fleets) {
    const serviceProxy = nodes <= MOST_PROXIED;
    const lab = await Lab.start({ ...OPTIONS, etcdProgram: recentEtcd(), serviceProxy }, VALUES);
    try {
      yield* build(lab, nodes);
      const machines = [...lab.machines.values()];
      const cost = yield* measure(lab, machines);
      if (first) {
        yield atMost(`${nodes} nodes: CPU per node, against ${fleets[0]}`, cost.cpuMs / first.cpuMs, 1.2, ' x');
        yield atMost(
          `${nodes} nodes: requests per node, against ${fleets[0]}`,
          cost.requests / first.requests,
          1.2,
          ' x',
        );
      } else if (serviceProxy) yield* atRest(lab, machines);
      first ??= cost;
    } finally {
      await lab.stop();
    }
  }
}
