/** Large fleets, with the real agent's code running many times in the lab's process. */
import { Client, Connection } from '@temporalio/client';
import { setTimeout as sleep } from 'node:timers/promises';
import { MINUTE } from '../../domain/lib/time.js';
import { HEARTBEAT } from '../../domain/model/messages.js';
import { ZONE_LABEL } from '../../domain/model/names.js';
import { Lab } from '../testbed/lab.js';
import type { Machine } from '../machines/machine.js';
import { succeeded } from '../support/processes.js';
import { eventually } from '../support/wait.js';
import { budget, deployment } from '../machines/workloads.js';
import { recentEtcd } from './etcd.js';
import {
  atMost,
  besidesEvictions,
  describeRequests,
  median,
  PATIENCE_MS,
  residentMiB,
  rollOut,
  sizedRequestMiB,
  type Figure,
} from './measure.js';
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
  rollout: { maxConcurrent: '5%', retryBackoff: '1m' },
  drain: { timeout: '30m' },
  reboot: { nodeTimeout: '15m', agentTimeout: '5m' },
  verify: { timeout: '10m' },
};
/** Two long polls of every agent. */
const IDLE_SECONDS = 100;
const BATCH = 250;
/** The Service's stand-in takes two more open files for each agent, and a process may often hold only 20,000. */
const MOST_PROXIED = 2000;
/** Each app has five pods. */
const NODES_PER_APP = 25;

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
      indexes.map((index) => ({
        labels: { pool: String(POOLS[index % 3]), [ZONE_LABEL]: `zone-${Math.floor(index / 3) % 3}` },
      })),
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

async function* atRest(lab: Lab): AsyncGenerator<Figure> {
  const eventsBefore = (await histories(lab)).fleet;
  const cpuSoFar = countCpu(lab);
  await sleep(IDLE_SECONDS * 1000);
  const { worker = NaN, apiserver = NaN } = cpuSoFar();
  const name = `${lab.machines.size} idle nodes`;
  yield atMost(
    `${name}: CPU (of it the worker ${(worker / IDLE_SECONDS).toFixed(3)})`,
    (worker + apiserver) / IDLE_SECONDS,
    0.05,
    ' cores',
    3,
  );
  yield atMost(`${name}: history events in ${IDLE_SECONDS} s`, (await histories(lab)).fleet - eventsBefore, 1, '', 0);
}

/** Both apiservers are stopped, and one is started again. */
async function* reconnect(lab: Lab, machines: Machine[]): AsyncGenerator<Figure> {
  const reportedSince = (time: number): boolean =>
    machines.every((machine) => Date.parse(lab.status(machine).reportedAt ?? '') > time);
  const [apiserver] = lab.gantry.of('apiserver');
  await Promise.all(lab.gantry.of('apiserver').map((replica) => replica.stop()));
  // An agent reports as soon as it hears of a new interval.
  await lab.gantry.configure({ ...VALUES, updates: { checkInterval: '9m' } });
  const restartedAt = Date.now();
  await apiserver?.start();
  await eventually('every agent to be served', () => reportedSince(restartedAt), PATIENCE_MS, 200);
  yield {
    name: `${machines.length} agents reconnecting at once`,
    measured: `all served in ${((Date.now() - restartedAt) / 1000).toFixed(0)} s`,
  };
  yield atMost('Apiserver peak memory in that burst', residentMiB(apiserver?.daemon?.pid, 'VmHWM'), 384, ' MiB', 0);
}

/** Rolls the release out, and returns the milliseconds of CPU that a node cost Gantry. */
async function* measure(lab: Lab, machines: Machine[]): AsyncGenerator<Figure, number> {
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
  const cpuMs = ((worker + apiserver) * 1000) / nodes;
  const requests: Record<string, number> = {};
  for (const { verb, objectRef: { resource = 'other', subresource } = {} } of lab.observer.audit()) {
    const kind = `${verb} ${resource}${subresource ? `/${subresource}` : ''}`;
    requests[kind] = (requests[kind] ?? 0) + 1 / nodes;
  }
  const peak = (component: string): number =>
    Math.max(...lab.gantry.of(component).map(({ daemon }) => residentMiB(daemon?.pid, 'VmHWM')));
  yield {
    name: `${nodes} nodes at 5%`,
    measured: `${took} s; ${cpuMs.toFixed(0)} ms of CPU per node`,
  };
  yield {
    ...atMost(`${nodes} nodes: requests per node`, besidesEvictions(requests), 50),
    measured: describeRequests(requests),
  };
  yield atMost(`${nodes} nodes: attempts that were made again`, lab.world.attempts.all().length - nodes, 0, '', 0);
  yield { name: `${nodes} nodes: CPU seconds`, measured: used };
  for (const component of ['worker', 'apiserver'] as const)
    yield atMost(
      `${nodes} nodes: ${component} peak memory`,
      peak(component),
      sizedRequestMiB(component, nodes),
      ' MiB',
      0,
    );
  yield atMost(`${nodes} nodes: the worker's slowest answer`, stall, HEARTBEAT.timeoutMs / 2000, ' s');
  const { events, bytes } = await histories(lab);
  yield atMost(`${nodes} nodes: longest history (${(bytes / 2 ** 20).toFixed(1)} MiB)`, events, 10_240, ' events', 0);
  return cpuMs;
}

const startLab = (nodes: number): Promise<Lab> =>
  Lab.start({ ...OPTIONS, etcdProgram: recentEtcd(), serviceProxy: nodes <= MOST_PROXIED }, VALUES);

/** Each fleet's cost is compared with that of the first. */
export async function* scale(fleets: number[]): AsyncGenerator<Figure> {
  let firstMs: number | undefined;
  for (const nodes of fleets) {
    const lab = await startLab(nodes);
    try {
      yield* build(lab, nodes);
      const cpuMs = yield* measure(lab, [...lab.machines.values()]);
      if (firstMs) yield atMost(`${nodes} nodes: CPU per node, against ${fleets[0]}`, cpuMs / firstMs, 1.2, ' x');
      firstMs ??= cpuMs;
    } finally {
      await lab.stop();
    }
  }
}

/** A fleet that is due for a release and paused, which costs more than one that is up to date. */
export async function* idle(nodes: number): AsyncGenerator<Figure> {
  const lab = await startLab(nodes);
  try {
    yield* build(lab, nodes);
    yield* atRest(lab);
    if (nodes <= MOST_PROXIED) yield* reconnect(lab, [...lab.machines.values()]);
  } finally {
    await lab.stop();
  }
}
