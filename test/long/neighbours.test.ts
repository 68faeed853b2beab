/** What `kubectl drain` can empty, Gantry updates. */
import { afterEach, expect, test } from '@jest/globals';
import { cloudNativePg, longhorn } from '../../lab/neighbours/await-cordon.js';
import { kubeVirt, strimzi, strimziWithPdb } from '../../lab/neighbours/await-eviction.js';
import { elastic, rookCeph } from '../../lab/neighbours/recovering.js';
import { useLab } from '../support.js';

let operator;
afterEach(() => operator.abort());

const scene = useLab({ agents: 'shared' });

async function start(imitation, machines) {
  operator = new AbortController();
  const harms = [];
  const nodes = machines.map(({ name }) => name);
  await imitation({ lab: scene.lab, nodes, signal: operator.signal, harm: (what) => harms.push(what) });
  return harms;
}

/** kubectl asks again only every 5 s, and gives up on a 500, so it is run again and again. */
async function drainByHand(machine) {
  const { lab } = scene;
  await lab.cordonByHand(machine);
  await scene.until(`kubectl to drain ${machine.name}`, () =>
    lab.kubectl('drain', machine.name, '--ignore-daemonsets', '--timeout=1500ms'),
  );
  await lab.cordonByHand(machine, false);
}

test.each([
  ['Longhorn', longhorn],
  ['CloudNativePG', cloudNativePg],
  ['Strimzi', strimzi],
  ['Strimzi with a shut PDB', strimziWithPdb],
  ['KubeVirt', kubeVirt],
  ['Rook-Ceph', rookCeph],
  ['Elastic', elastic],
])('beside %s, kubectl drain and Gantry both finish, and do no harm', async (_name, imitation) => {
  // Null puts the chart's default in place of the lab's.
  const machines = await scene.fleet(2, { drain: { timeout: null } });
  const harms = await start(imitation, machines);
  for (const machine of machines) await drainByHand(machine);
  scene.release();
  await scene.updated(machines);
  expect(harms).toEqual([]);
  for (const machine of machines)
    expect([machine.reboots, scene.cordonsOf(machine).length, scene.tally(machine).setbacks]).toEqual([1, 1, 0]);
});

test("a trigger's run outlasts a pause, and a data store that recovers for longer than a trial", async () => {
  const { lab } = scene;
  const values = { drain: { trialTimeout: '1s' }, scheduler_cron_expression: '0 0 0 1 1 * 2099' };
  const machines = await scene.fleet(2, values);
  const harms = await start((stage) => elastic(stage, 12_000), machines);
  scene.release();
  await scene.until('the downloads', () => machines.every((machine) => scene.status(machine).tally?.stagedInBoot));
  await lab.setPaused(true);
  await scene.trigger(values);
  await scene.until('the run', () => scene.state().trigger.due.length === 2);
  await lab.setPaused(false);

  await scene.updated(machines);
  expect([harms, machines.map((machine) => scene.tally(machine).setbacks).sort()]).toEqual([[], [0, 1]]);
  await scene.until('the run to end', () => scene.state().trigger.due.length === 0);
});
