/** For tests that put one process's step in the middle of another's. */
import { afterEach } from '@jest/globals';
import { Setback } from '../activities/node/attempt-store.js';
import { cordon } from '../activities/node/cordon.js';
import { finish, recordSetback } from '../activities/node/finish.js';
import { newAttempt } from '../domain/attempt/transitions.js';
import { plan } from '../domain/fleet/plan.js';
import { ALL_KINDS } from '../kube/cache.js';
import { MemoryFleet } from '../lab/memory/fleet.js';
import { snapshot } from '../runtime/context.js';

const running = [];
afterEach(() => running.splice(0).forEach((fleet) => fleet.stop()));

/** A fleet, a worker and a command line. */
export async function memoryFleet(names, values) {
  const fleet = new MemoryFleet(names, values);
  running.push(fleet);
  return { fleet, worker: await fleet.process(), cli: await fleet.process() };
}

export const catchUp = ({ kube }) => kube.cache.load(ALL_KINDS);

export async function planned(process) {
  await catchUp(process);
  return plan(snapshot(process));
}

export const reasons = async (process) =>
  Object.fromEntries(
    (await planned(process)).nodes.map(({ node, status }) => [node.name, status.reason ?? status.phase]),
  );

/** One pass of the fleet's controller. Returns the attempts that it has granted. */
export async function grant(process) {
  const { state, admitted } = await planned(process);
  await process.kube.records.writeState(process.kube.cache.stateMap, state);
  await Promise.all(admitted.map((name) => process.kube.attempts.create(newAttempt(state.grants[`uid-${name}`]))));
  return admitted.map((nodeName) => ({ nodeName, id: state.grants[`uid-${nodeName}`].id }));
}

/** Runs a step as the workflow does: a setback is recorded, and the attempt is finished. Returns the setback's reason. */
export async function run(step, process, attempt) {
  try {
    await step(process, attempt);
  } catch (error) {
    if (!(error instanceof Setback)) throw error;
    await recordSetback(process, attempt, error.outcome);
    await finish(process, attempt, error.outcome);
    return error.outcome.reason;
  }
}

export const cordonWith = (gate) => (process, attempt) =>
  cordon(process, attempt, { runId: 'run-1', wasTerminated: async () => false }, { read: async () => gate });

export const cordonStep = cordonWith({ state: 'open' });

/** Holds up the process's next such request until `meanwhile` has finished. */
export function interpose({ client }, method, path, meanwhile) {
  client.before = (sentMethod, sentPath) => {
    if (sentMethod !== method || !path.test(sentPath)) return undefined;
    client.before = undefined;
    return meanwhile();
  };
}
