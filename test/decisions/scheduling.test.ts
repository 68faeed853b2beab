import { expect, test } from '@jest/globals';
import { expendablePod, budget, deployment } from '../../lab/machines/workloads.js';
import { ALL_AT_ONCE, barrier, windowIn } from '../support.js';
import { useMemoryLab } from './support.js';

const scene = useMemoryLab();

const LOAD_BALANCER = 'node.kubernetes.io/exclude-from-external-load-balancers';

test('outside a window nodes stage and wait; when it closes, a draining node is given back and an activated one finishes', async () => {
  const { lab } = scene;
  const [draining, activating] = await scene.fleet(2, { rollout: ALL_AT_ONCE, schedule: windowIn(6) });
  await lab.deploy(expendablePod('slow', draining.name));
  const [stopping, activation] = [barrier(), barrier()];
  draining.faults.before = (step) => (step === 'stopPod' ? stopping.wait() : undefined);
  activating.host.faults.before = (command) => (command === 'activate' ? activation.wait() : undefined);
  scene.release();
  await scene.staged([draining, activating]);
  expect((await scene.reports(draining, 'OutsideWindow')).message).toMatch(
    /Next window: \w{3} \d+ \w{3} \d{4} \d\d:\d\d until .*\(UTC\)/,
  );
  expect((await scene.json('status')).nextWindows).toHaveLength(3);
  expect(lab.gantry.of('worker')[0].log).toMatch(/next windows: [^;"]+until[^;"]+; [^;"]+; [^;"]+"/);
  expect(lab.observer.cordons).toEqual([]);

  await lab.gantry.configure({ rollout: ALL_AT_ONCE, schedule: windowIn(-1) });
  await scene.until('the updates', () => stopping.reached && activation.reached);
  await lab.gantry.configure({ rollout: ALL_AT_ONCE, schedule: windowIn(6) });
  activation.open();
  await scene.givenBack(draining);
  await scene.updated(activating);
  expect([(await scene.attemptsWhen(draining, 'OutsideWindow')).setbacks, draining.reboots]).toEqual([0, 0]);
});

test('a pause says who and why, and gives back a node that waits for its load balancers', async () => {
  const { lab } = scene;
  const [first, second] = await scene.fleet(2, { drain: { loadBalancerWait: '1h' } });
  scene.release();
  const held = await scene.until('a cordon', () => [first, second].find((machine) => scene.cordoned(machine)));
  expect((await lab.cli('pause', '--reason', 'incident 4711')).code).toBe(0);
  await scene.givenBack(held);
  expect((await scene.reports(held, 'Paused')).message).toMatch(/^Paused by lab-admin at .*: incident 4711/);
  expect((await scene.json('status')).pause).toMatchObject({ by: 'lab-admin', why: 'incident 4711' });
  await lab.gantry.configure({});
  expect((await lab.cli('resume')).stdout).toBe('Lifted the pause.\n');
  await scene.updated([first, second]);
});

test("Brupop's cron trigger runs the due nodes to completion, and a blocked node keeps the run open only for its try", async () => {
  const { lab } = scene;
  const [blocked, ...free] = await scene.fleet(3, { scheduler_cron_expression: '0 0 0 1 1 * 2099' });
  await lab.deploy(deployment('ledger', 1, { near: blocked.name }), budget('ledger', { maxUnavailable: 0 }));
  scene.release();
  await scene.staged(free);
  await scene.reports(blocked, 'DrainBlocked');

  await scene.trigger({ drain: { trialTimeout: '1s' } });
  await scene.updated(free);
  await scene.until('the run to end', () => scene.dueInRun().length === 0);
  await lab.remove(budget('ledger'));
  await scene.reports(blocked, 'OutsideWindow');
  expect(scene.cordonsOf(blocked)).toHaveLength(1);
});

test('load balancers are left before the drain, never by every node, and only marks that Gantry added are removed', async () => {
  const { lab } = scene;
  const theirs = { 'karpenter.sh/do-not-disrupt': 'true' };
  const machines = await scene.fleet([{ annotations: theirs }, {}], {
    rollout: ALL_AT_ONCE,
    exclude_from_lb_wait_time_in_sec: '2',
  });
  await lab.deploy(...machines.map(({ name }) => expendablePod(`on-${name}`, name)));
  scene.release();
  const first = await scene.until('a cordon', () => machines.find((machine) => scene.cordoned(machine)));
  const { labels, annotations } = lab.node(first.name).metadata;
  expect(labels[LOAD_BALANCER]).toBe('true');
  expect(annotations).toMatchObject({ ...theirs, 'cluster-autoscaler.kubernetes.io/scale-down-disabled': 'true' });
  const { since } = scene.timesOf(first);
  await scene.updated(machines);
  expect(scene.evictions(`on-${first.name}`)[0].at - since).toBeGreaterThanOrEqual(2000);
  expect(lab.observer.peakOut).toBe(1);
  expect(machines.map(({ name }) => lab.node(name).metadata.annotations)).toEqual([theirs, undefined]);
});
