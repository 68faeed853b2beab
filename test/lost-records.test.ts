/** A node is still Gantry's when its NodeUpdate or its claim has been deleted or damaged. */
import { describe, expect, test } from '@jest/globals';
import { activate } from '../activities/node/activate.js';
import { awaitBoot } from '../activities/node/await-boot.js';
import { uncordon } from '../activities/node/cordon.js';
import { KubeError } from '../kube/client.js';
import { drain } from '../activities/node/drain.js';
import { nextStep } from '../activities/node/next-step.js';
import { reboot } from '../activities/node/reboot.js';
import { releaseOverdue } from '../activities/node/release.js';
import { abort, release } from '../cli/node-commands.js';
import { prepareUninstall } from '../cli/uninstall.js';
import { HOUR, MINUTE } from '../domain/lib/time.js';
import { paths } from '../kube/paths.js';
import { eventually } from '../lab/support/wait.js';
import { createWatchdog } from '../worker/watchdog.js';
import { catchUp, cordonStep, grant, memoryFleet, reasons, run } from './memory.js';

const pathOf = ({ id }) => paths.attempts('gantry', id);
const changing = (status) => (fleet, attempt) => fleet.api.handle('PATCH', pathOf(attempt), { body: { status } });
const deleting = (fleet, attempt) => fleet.api.handle('DELETE', pathOf(attempt));
const cutClaim = (fleet) =>
  fleet.patchNode('a', {
    metadata: { annotations: { 'gantry.bottlerocket.aws/hold': fleet.claim('a').slice(0, 40) } },
  });

test('a damaged claim stops nothing, and is mended by the next step', async () => {
  const { fleet, worker } = await memoryFleet(['a']);
  const [attempt] = await grant(worker);
  await run(cordonStep, worker, attempt);
  const { marks } = JSON.parse(fleet.claim('a'));
  cutClaim(fleet);
  for (const step of [drain, activate, reboot]) expect(await run(step, worker, attempt)).toBeUndefined();
  expect(JSON.parse(fleet.claim('a'))).toEqual({
    attempt: attempt.id,
    marks,
    giveBackBy: fleet.attempts('a')[0].deadline,
  });
});

describe.each([
  ['has an unknown stage', changing({ stage: { is: 'Migrating' } })],
  ['is deleted', deleting],
  [
    'is deleted, and whose claim is damaged',
    (fleet, attempt) => [deleting, cutClaim].map((harm) => harm(fleet, attempt)),
  ],
])('a node whose NodeUpdate %s', (_name, garble) => {
  async function garbledAfter(...steps) {
    const { fleet, worker, cli } = await memoryFleet(['a', 'b'], { drain: { loadBalancerWait: '1s' } });
    const [attempt] = await grant(worker);
    await run(cordonStep, worker, attempt);
    fleet.now += 1000;
    for (const step of steps) await run(step, worker, attempt);
    garble(fleet, attempt);
    const garbled = fleet.claim('a');
    await Promise.all([worker, cli].map(catchUp));
    return { fleet, worker, cli, attempt, garbled };
  }

  async function expectGivenBack({ fleet, worker }) {
    const { metadata, spec } = fleet.node('a');
    expect([spec.unschedulable, metadata.annotations, Object.keys(metadata.labels)]).toEqual([
      undefined,
      {},
      ['bottlerocket.aws/updater-interface-version'],
    ]);
    expect(fleet.commands.at(-1)).toBe('a disarm');
    fleet.now += MINUTE;
    for (const name of ['a', 'b']) fleet.patchShadow(name, { status: { reportedAt: new Date(fleet.now) } });
    expect(await reasons(worker)).toEqual({ a: 'Aborted', b: 'Draining' });
  }

  test('keeps its slot, says so, and is left as it is by the steps', async () => {
    const { fleet, worker, attempt, garbled } = await garbledAfter();
    fleet.addPod('web', 'a');
    expect(await run(drain, worker, attempt)).toBe('Interrupted');
    await worker.kube.records.updateState((state) => (state.grants = {}));
    expect(await reasons(worker)).toEqual({ a: 'HoldUnreadable', b: 'Queued' });
    expect([await nextStep(worker, attempt), fleet.claim('a'), worker.kube.cache.cluster.pods.all().length]).toEqual([
      { step: 'wait' },
      garbled,
      1,
    ]);
  });

  test('is disarmed and given back by hand', async () => {
    const scene = await garbledAfter(activate);
    expect(await release(scene.cli, ['a'], {})).toMatchObject({ exitCode: 0, text: 'a: back in service' });
    await expectGivenBack(scene);
  });

  test('is disarmed and given back by the watchdog, at its deadline', async () => {
    const scene = await garbledAfter(activate);
    const { fleet, worker } = scene;
    await releaseOverdue(worker, 'a');
    expect(fleet.claim('a')).toBe(scene.garbled);
    fleet.now += 2 * HOUR;
    createWatchdog(worker)();
    await eventually('the claim to go', () => !fleet.claim('a'), 5000, 5);
    await expectGivenBack(scene);
  });

  test('is not given back while its reboot may start, nor without --force while the node may be going down', async () => {
    const scene = await garbledAfter(activate, reboot);
    const { fleet, cli, garbled } = scene;
    expect((await release(cli, ['a'], { force: true })).text).toContain('its reboot has been ordered');
    fleet.now += 10 * MINUTE;
    expect((await release(cli, ['a'], {})).text).toContain('it may be shutting down');
    expect(fleet.claim('a')).toBe(garbled);
    expect((await release(cli, ['a'], { force: true })).exitCode).toBe(0);
    await expectGivenBack(scene);
  });

  test('has an uninstall wait for its reboot, and an abort refuse without a trace', async () => {
    const { fleet, cli } = await garbledAfter(activate, reboot);
    expect([(await abort(cli, ['a'], {})).exitCode, fleet.shadow('a').status.tally.setback]).toEqual([1, undefined]);
    const uninstalled = prepareUninstall(cli);
    await eventually('the pause', () => cli.kube.cache.state.pause, 5000, 5);
    fleet.patchNode('a', { status: { nodeInfo: { bootID: 'boot-2' } } });
    expect([(await uninstalled).exitCode, fleet.claim('a')]).toEqual([0, undefined]);
  });

  test('keeps the slot of a node that is down, unless that is forced', async () => {
    const { fleet, worker, cli, garbled } = await garbledAfter();
    fleet.setReady('a', false);
    expect((await release(cli, ['a'], {})).text).toContain('it is down');
    expect([fleet.claim('a'), (await reasons(worker)).b]).toEqual([garbled, 'Queued']);
    expect([(await release(cli, ['a'], { force: true })).exitCode, fleet.claim('a')]).toEqual([0, undefined]);
  });
});

test('an unknown reason ends the attempt like any other', async () => {
  const { fleet, worker } = await memoryFleet(['a']);
  const [attempt] = await grant(worker);
  await run(cordonStep, worker, attempt);
  changing({ outcome: { reason: 'Melted', message: 'no', retry: 'backoff' } })(fleet, attempt);
  expect([await run(drain, worker, attempt), fleet.claim('a')]).toEqual(['Aborted', undefined]);
});

test('an attempt that becomes unreadable after its uncordon keeps its slot until a person releases it', async () => {
  const { fleet, worker, cli } = await memoryFleet(['a', 'b']);
  const [attempt] = await grant(worker);
  for (const step of [cordonStep, drain, activate, reboot]) await run(step, worker, attempt);
  fleet.patchNode('a', { status: { nodeInfo: { bootID: 'boot-2' } } });
  for (const step of [awaitBoot, uncordon]) await run(step, worker, attempt);
  changing({ stage: { is: 'Baking' } })(fleet, attempt);
  expect([await grant(worker), await reasons(worker)]).toEqual([[], { a: 'HoldUnreadable', b: 'Queued' }]);
  await catchUp(cli);
  expect((await release(cli, ['a'], {})).text).toBe('a: back in service');
  expect(await grant(worker)).toMatchObject([{ nodeName: 'b' }]);
});

const refuse = ({ client }, path) => {
  client.before = (method, sent) => {
    if (method === 'PATCH' && path.test(sent)) throw new KubeError(403, 'denied');
  };
};

test('a step whose NodeUpdate cannot be written does not move the deadline, however often it is tried', async () => {
  const { fleet, worker } = await memoryFleet(['a']);
  const [attempt] = await grant(worker);
  for (const step of [cordonStep, drain]) await run(step, worker, attempt);
  refuse(worker, /nodeupdates/);
  fleet.now = Date.parse(fleet.attempts('a')[0].deadline) - MINUTE;
  await expect(activate(worker, attempt)).rejects.toThrow('denied');
  fleet.now += MINUTE;
  await releaseOverdue(worker, 'a');
  expect([fleet.claim('a'), fleet.node('a').spec.unschedulable]).toEqual([undefined, undefined]);
});

test('a Node that cannot be written costs one setback, however often it is tried', async () => {
  const { fleet, worker } = await memoryFleet(['a']);
  await run(cordonStep, worker, (await grant(worker))[0]);
  refuse(worker, /nodes\/a/);
  fleet.now += HOUR;
  for (let tries = 0; tries < 3; tries++) await expect(releaseOverdue(worker, 'a')).rejects.toThrow('denied');
  worker.client.before = undefined;
  await releaseOverdue(worker, 'a');
  expect([fleet.shadow('a').status.tally.setbacks, fleet.attempts('a')[0].outcome.retry]).toEqual([0, 'backoff']);
});
