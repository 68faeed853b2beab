import { expect, test } from '@jest/globals';
import { connectKube } from '../../kube/index.js';
import { paths } from '../../kube/paths.js';
import { OUTAGES } from '../../lab/chaos/faults.js';
import { CHAOS_OPTIONS, runKill } from '../../lab/chaos/runs.js';
import { expendablePod } from '../../lab/machines/workloads.js';
import { ALL_AT_ONCE, barrier, useLab } from '../support.js';

const scene = useLab(CHAOS_OPTIONS);

test.each([
  ['worker', 'draining'],
  ['apiserver', 'activating'],
  ['agent', 'staging'],
  ['temporal', 'rebooting'],
  ['kube-apiserver', 'verifying'],
])('SIGKILL of the %s while %s: one reboot per node', async (process, phase) => {
  expect(await runKill(scene.lab, process, phase)).toEqual([]);
});

async function midRollout(values) {
  const machines = await scene.fleet(3, values);
  await scene.lab.deploy(...machines.slice(0, 2).map(({ name }) => expendablePod(`on-${name}`, name)));
  const gates = machines.map((machine, index) => {
    const gate = barrier();
    machine.faults.before = (step) => (step === (index < 2 ? 'stopPod' : 'boot') ? gate.wait() : undefined);
    return gate;
  });
  scene.release();
  await scene.until('the updates', () => gates.every(({ reached }) => reached));
  return { machines, gates };
}

const STAGES = ['prepare', 'beforeDrain', 'stopPod', 'activate', 'boot', 'afterUncordon', 'startPod'];

test.each([["Temporal's database"], ["the workers' build"]])(
  'after the loss of %s, new workflows carry on from every stage, and no step is taken twice',
  async (what) => {
    const { lab } = scene;
    const machines = await scene.fleet(STAGES.length, { rollout: ALL_AT_ONCE, hooks: lab.hooks.both('ops', '2m') });
    await lab.deploy(expendablePod('slow', machines[STAGES.indexOf('stopPod')].name));
    const gates = machines.map((machine, index) => {
      const gate = barrier();
      const isHeld = (step) => step === STAGES[index] && (step !== 'startPod' || machine.reboots > 0);
      machine.host.faults.before = machine.faults.before = (step) => (isHeld(step) ? gate.wait() : undefined);
      return gate;
    });
    lab.hooks.answer = ({ stage, node }) => lab.machines.get(node).faults.before(stage);
    scene.release();
    await scene.until('every stage', () => gates.every(({ reached }) => reached));
    const runs = async () =>
      JSON.parse(await lab.temporalCli('workflow', 'list', '-q', 'ExecutionStatus = "Running"', '-o', 'json')).map(
        ({ execution }) => execution.runId,
      );
    const before = await runs();

    await (
      await OUTAGES[what]({ lab })
    )();
    await scene.until('new workflows', async () => {
      const now = await runs();
      return now.length === machines.length + 1 && !now.some((run) => before.includes(run));
    });
    for (const gate of gates) gate.open();
    await scene.updated(machines);
    expect(machines.map((machine) => [machine.reboots, scene.cordonsOf(machine).length])).toEqual(
      machines.map(() => [1, 1]),
    );
    expect(lab.hooks.uncleaned()).toEqual([]);
  },
);

test('while Temporal is down, cordons still end at their deadline or by hand, statuses are still written, and a worker waits', async () => {
  const { lab } = scene;
  const { machines, gates } = await midRollout({
    rollout: ALL_AT_ONCE,
    drain: { timeout: '15s' },
    reboot: { nodeTimeout: '15s' },
  });
  const [byHand, overdue, rebooted] = machines;
  await lab.temporal.kill();
  // A drain that is still running would keep its deadline by itself.
  const workers = lab.gantry.of('worker');
  await Promise.all(workers.map((worker) => worker.stop().then(() => worker.start())));
  const released = await lab.cli('release', byHand.name);
  expect([released.stdout, released.code, scene.cordoned(byHand)]).toEqual([
    `${byHand.name}: back in service\n`,
    0,
    false,
  ]);
  expect((await lab.cli('status')).stdout).toMatch(
    new RegExp(`Warning: +Temporal is not available[^]*${rebooted.name} .*Rebooting`),
  );
  gates[2].open();

  await scene.givenBack(overdue);
  await scene.until('the rebooted node to be uncordoned', () => !scene.cordoned(rebooted));
  expect([await workers[0].isReady(), workers[0].crashes]).toEqual([false, 0]);

  for (const gate of gates) gate.open();
  expect(scene.tally(overdue)).toMatchObject({ setbacks: 1, setback: { retryAt: expect.any(String) } });
  expect((await scene.reports(overdue, 'Aborted', 'Blocked')).message).toMatch(
    /no workflow had finished its drain[^]*gantry doctor[^]*The next try is at/,
  );
  await scene.reports(byHand, 'Aborted');
  expect(scene.cordonsOf(overdue)).toHaveLength(1);
  await lab.temporal.start('file');
  // A workflow that is still winding its attempt up drops a retry.
  await scene.until('the retries', async () => {
    const waiting = [byHand, overdue].filter((machine) => !scene.status(machine).retriedAt);
    for (const machine of waiting) await scene.retry(machine);
    return waiting.length === 0;
  });
  await scene.updated(machines);
  expect(machines.map(({ reboots }) => reboots)).toEqual([1, 1, 1]);
  await lab.gantry.whenReady();
});

test('a read that finds a node gone corrects the cache, even if no watch tells of it', async () => {
  const { plane, namespace } = scene.lab;
  const { cache, records, client } = connectKube(plane.admin.access, namespace);
  try {
    await client.create(paths.nodes(), { metadata: { name: 'short-lived' } });
    await cache.load(['nodes']);
    await client.request('DELETE', paths.nodes('short-lived'));
    expect(cache.cluster.nodes.get('short-lived')).toBeDefined();
    expect(await records.readNode('short-lived')).toBeUndefined();
    expect(cache.cluster.nodes.get('short-lived')).toBeUndefined();
  } finally {
    client.close();
  }
});
