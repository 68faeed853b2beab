/** Rollouts under faults. Each returns the promises that were broken. */
import { setTimeout as sleep } from 'node:timers/promises';
import type { Lab } from '../testbed/lab.js';
import type { Machine } from '../machines/machine.js';
import { stateOf, type SeenState } from '../observer/records.js';
import { seededRandom } from '../support/random.js';
import type { LabOptions } from '../machines/site.js';
import { eventually } from '../support/wait.js';
import { budget, deployment } from '../machines/workloads.js';
import type { SeenAttempt } from '../machines/world.js';
import { FAULTS, OUTAGES } from './faults.js';
import { cloudNativePg } from '../neighbours/await-cordon.js';

export const CHAOS_OPTIONS: Partial<LabOptions> = { workers: 2, temporalStorage: 'file', faultyApi: true };
export const PHASES = [
  'staging',
  'beforeDrain',
  'draining',
  'activating',
  'rebooting',
  'afterUncordon',
  'verifying',
] as const;

const CONVERGE_MS = 150_000;
const SEEDED_VALUES = {
  // A node that crashes after its update puts the release in doubt for a soak.
  rollout: { maxConcurrent: 2, retryBackoff: '1s', maxAttempts: 20, maxFailures: 100, canary: { soak: '3s' } },
  drain: { timeout: '8s' },
  reboot: { nodeTimeout: '5s', agentTimeout: '2s' },
  verify: { timeout: '3s' },
};

/** Even seeds have them. The first pool has two of the four nodes. */
const withPools = (lab: Lab): object => ({
  hooks: lab.hooks.both('ops', '3s'),
  pools: [
    { name: 'first', selector: 'pool=first', rollout: { maxConcurrent: 1, canary: { soak: '1s', bake: '2s' } } },
    { name: 'default', after: ['first'] },
  ],
});

/** Promise 3, for what hooks do: every attempt that has called one ends with its clean-up. */
async function missedCleanUps({ hooks }: Lab): Promise<string[]> {
  await eventually('the clean-ups', () => hooks.uncleaned().length === 0, 20_000).catch(() => undefined);
  return hooks
    .uncleaned()
    .map(({ node, attempt }) => `promise 3: no afterUncordon hook followed ${attempt} of ${node}`);
}

export interface ScheduledFault {
  name: string;
  atMs: number;
  forMs: number;
  /** Picks the machine. */
  dice: number;
}

/** A seed always gives the same schedule. The rollout that it meets has its own timing. */
export function faultSchedule(seed: number): ScheduledFault[] {
  const random = seededRandom(seed);
  const names = Object.keys(FAULTS);
  return Array.from({ length: 5 }, () => ({
    name: String(names.splice(Math.floor(random() * names.length), 1)),
    atMs: Math.round(random() * 4500),
    forMs: Math.round(300 + random() * 5000),
    dice: random(),
  })).sort((a, b) => a.atMs - b.atMs);
}

async function prepareFleet(lab: Lab, nodes: number, values: object): Promise<Machine[]> {
  await lab.reset();
  await lab.gantry.configure({ ...values });
  const machines = await lab.addMachines(
    Array.from({ length: nodes }, (_, index) => ({ labels: { pool: index < 2 ? 'first' : 'other' } })),
  );
  await lab.deploy(deployment('web', nodes + 1), budget('web'));
  await eventually('the agents', () => machines.every((machine) => lab.status(machine).phase === 'UpToDate'));
  return machines;
}

/** Every fifth seed has a database whose operator moves the primary when it sees a cordon. */
export async function runSeed(lab: Lab, seed: number): Promise<string[]> {
  const machines = await prepareFleet(lab, 4, { ...SEEDED_VALUES, ...(seed % 2 === 0 && withPools(lab)) });
  const [operator, harms] = [new AbortController(), [] as string[]];
  const nodes = machines.slice(1, 3).map(({ name }) => name) as [string, string];
  try {
    if (seed % 5 === 0)
      await cloudNativePg({ lab, nodes, signal: operator.signal, harm: (what) => harms.push(`promise 2: ${what}`) });
    return [...(await rollOutUnderFaults(lab, seed)), ...harms];
  } finally {
    operator.abort();
  }
}

async function rollOutUnderFaults(lab: Lab, seed: number): Promise<string[]> {
  lab.repository.publish('1.10.0');
  await eventually('the rollout to begin', () =>
    [...lab.machines.values()].some((machine) => lab.status(machine).phase === 'Staging'),
  );
  const random = seededRandom(seed);
  const excusing = setInterval(() => lab.observer.excuse(), 250);
  await Promise.all(
    faultSchedule(seed).map(async ({ name, atMs, forMs, dice }) => {
      await sleep(atMs);
      const machines = [...lab.machines.values()];
      const busy = machines.filter((machine) => lab.node(machine.name)?.spec?.unschedulable);
      const choices = busy.length > 0 && dice < 0.7 ? busy : machines;
      const machine = choices[Math.floor(dice * 1000) % choices.length] as Machine;
      const heal = await FAULTS[name]?.({ lab, machine, random });
      await sleep(heal ? forMs : 0);
      await heal?.();
    }),
  ).finally(() => clearInterval(excusing));

  // An eviction that a fault cut short keeps its share of the budget for two minutes, and the fault lasts until then.
  await eventually(
    'the budgets',
    () => lab.world.budgets.all().every(({ status }) => !status?.disruptedPods),
    CONVERGE_MS,
  );

  // What an operator stopped stays stopped until an operator says otherwise.
  await lab.gantry.whenReady();
  await lab.setPaused(false);
  const state = (): SeenState => stateOf(lab.world.configMaps.get('gantry-state'));
  const owingHooks = (): SeenAttempt[] =>
    lab.world.attempts.all().filter(({ status }) => status?.afterUncordon && status.stage?.is !== 'Finished');
  const converged = lab.observer
    .expectConvergence(() => [...lab.machines.values()], '1.10.0', CONVERGE_MS)
    .then(() => eventually('the requested reboots', () => !state().rebootRequests, CONVERGE_MS).catch(() => undefined))
    .then(() => eventually('the hooks', () => owingHooks().length === 0).catch(() => undefined))
    .then(() => true);
  while (!(await Promise.race([converged, sleep(500, false)]))) {
    const statuses = [...lab.machines.values()].map((machine) => ({ ...lab.status(machine), name: machine.name }));
    for (const { name, reason, message } of statuses) {
      if (reason === 'Aborted' && message?.includes('To try again')) await lab.cli('retry', name, '--timeout=10s');
      if (reason === 'Halted') await lab.cli('resume', '--allow=1.10.0', '--timeout=10s');
    }
    const { poolPauses, rebootRequests } = state();
    if (rebootRequests?.some(({ stopped }) => stopped)) await lab.cli('reboot', '--resume');
    for (const { spec, status } of owingHooks())
      if (status?.afterUncordon?.failed) await lab.cli('retry', spec.node.name, '--timeout=10s');
    if (poolPauses) await lab.cli('resume', '--pool=default', '--timeout=10s');
  }
  const unfinished = state().rebootRequests ? ['promise 5: a reboot request did not finish'] : [];
  return [...unfinished, ...(await missedCleanUps(lab)), ...(await lab.observer.verdict())];
}

/** Holds the first node in `phase` until the process is dead, so that the kill lands there on any machine. */
export async function runKill(
  lab: Lab,
  process: keyof typeof OUTAGES,
  phase: (typeof PHASES)[number],
): Promise<string[]> {
  const inHook = phase === 'beforeDrain' || phase === 'afterUncordon';
  const machines = await prepareFleet(lab, 2, {
    rollout: { retryBackoff: '1s' },
    ...(inHook && { hooks: lab.hooks.both('ops') }),
  });
  const { promise: killed, resolve: letGo } = Promise.withResolvers<undefined>();
  const { promise: reached, resolve: reach } = Promise.withResolvers<Machine>();
  const held = {
    staging: 'prepare',
    draining: 'stopPod',
    activating: 'activate',
    rebooting: 'boot',
    verifying: 'startPod',
  }[String(phase)];
  lab.hooks.answer = ({ stage, node }) => {
    if (stage !== phase) return undefined;
    reach(lab.machines.get(node) as Machine);
    return killed;
  };
  for (const machine of machines) {
    const before = (step: string): Promise<void> | undefined => {
      if (step !== held || (step === 'startPod' && machine.reboots === 0)) return undefined;
      reach(machine);
      return killed;
    };
    machine.host.faults.before = machine.faults.before = before;
  }
  lab.repository.publish('1.10.0');
  const heal = await OUTAGES[process]({ lab, machine: await reached, random: Math.random });
  letGo(undefined);
  await heal();
  await lab.observer.expectConvergence(() => machines, '1.10.0', CONVERGE_MS);
  await eventually('the verdicts', () => machines.every((machine) => lab.status(machine).phase === 'UpToDate')).catch(
    () => undefined,
  );
  const miscounted = machines
    .filter(({ reboots }) => reboots !== 1)
    .map(({ name, reboots }) => `${name} rebooted ${reboots} times`);
  return [...(await missedCleanUps(lab)), ...(await lab.observer.verdict()), ...miscounted];
}
