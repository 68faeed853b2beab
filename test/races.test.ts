/** Whatever lands between a decision and its write, a node goes only if it may. */
import { expect, test } from '@jest/globals';
import { nextStep } from '../activities/node/next-step.js';
import { newAttempt } from '../domain/attempt/transitions.js';
import { releaseOverdue } from '../activities/node/release.js';
import { activate } from '../activities/node/activate.js';
import { awaitBoot } from '../activities/node/await-boot.js';
import { drain } from '../activities/node/drain.js';
import { finish, recordSetback } from '../activities/node/finish.js';
import { reboot } from '../activities/node/reboot.js';
import { settleUnclaimedCordons } from '../activities/node/unclaimed-cordons.js';
import { abort } from '../cli/node-commands.js';
import { interrupted } from '../domain/attempt/outcomes.js';
import { iso, MINUTE } from '../domain/lib/time.js';
import { KubeError } from '../kube/client.js';
import { catchUp, cordonStep, cordonWith, grant, interpose, memoryFleet, reasons, run, planned } from './memory.js';

const ACKNOWLEDGED = { exitCode: 0, text: expect.stringContaining('aborted and in service') };
const evictions = ({ api }) => api.history.filter(({ plural, type }) => plural === 'pods' && type === 'DELETED').length;

test('with nothing in between, the steps take a node to its reboot', async () => {
  const { fleet, worker } = await memoryFleet(['a']);
  fleet.addPod('web', 'a');
  const [attempt] = await grant(worker);
  for (const step of [cordonStep, drain, activate, reboot]) expect(await run(step, worker, attempt)).toBeUndefined();
  expect([fleet.everCordoned(), evictions(fleet), fleet.commands]).toEqual([['a'], 1, ['a activate', 'a reboot']]);
});

test('skipping ahead to the reboot still drains first, and then finds nothing activated', async () => {
  const { fleet, worker } = await memoryFleet(['a']);
  fleet.addPod('web', 'a');
  const [attempt] = await grant(worker);
  await run(cordonStep, worker, attempt);
  await expect(reboot(worker, attempt)).rejects.toThrow(
    'The node was not rebooted, because it is not Ready or its update is not activated.',
  );
  expect([evictions(fleet), fleet.commands]).toEqual([1, []]);
});

test("an abort between plan() and the grant's write keeps the node in service until a retry", async () => {
  const { fleet, worker, cli } = await memoryFleet(['a']);
  interpose(worker, 'PATCH', /gantry-state/, async () =>
    expect(await abort(cli, ['a'], {})).toMatchObject(ACKNOWLEDGED),
  );
  await expect(grant(worker)).rejects.toMatchObject({ code: 409 });
  expect([await grant(worker), await reasons(worker), fleet.everCordoned()]).toEqual([[], { a: 'Aborted' }, []]);
});

test('an abort between the grant and its NodeUpdate does too', async () => {
  const { fleet, worker, cli } = await memoryFleet(['a']);
  interpose(worker, 'POST', /nodeupdates/, async () => expect(await abort(cli, ['a'], {})).toMatchObject(ACKNOWLEDGED));
  const [attempt] = await grant(worker);
  expect(await run(cordonStep, worker, attempt)).toBe('Aborted');
  expect([await grant(worker), await reasons(worker), fleet.everCordoned()]).toEqual([[], { a: 'Aborted' }, []]);
});

test("an abort during the cordon's write lets no second node out on that slot", async () => {
  const { fleet, worker, cli } = await memoryFleet(['a', 'b']);
  const other = await fleet.process();
  const [attempt] = await grant(worker);
  interpose(worker, 'PATCH', /nodes\/a/, async () => {
    await catchUp(cli);
    expect(await abort(cli, ['a'], {})).toMatchObject(ACKNOWLEDGED);
    await run(cordonStep, other, (await grant(other))[0]);
  });
  await run(cordonStep, worker, attempt);
  expect([fleet.everCordoned(), fleet.claim('a')]).toEqual([['b'], undefined]);
});

test('an abort by someone who may not write to the Node is not acknowledged, and still drains nothing', async () => {
  const { fleet, worker, cli } = await memoryFleet(['a', 'b']);
  fleet.addPod('web', 'a');
  const [attempt] = await grant(worker);
  cli.client.before = (method, path) => {
    if (method === 'PATCH' && path.endsWith('/nodes/a')) throw new KubeError(403, 'cannot patch resource "nodes"');
  };
  interpose(worker, 'PATCH', /nodes\/a/, async () => {
    expect(await abort(cli, ['a'], {})).toMatchObject({ exitCode: 1, text: expect.stringContaining('cannot patch') });
    expect(await grant(await fleet.process())).toEqual([]);
  });
  expect(await run(cordonStep, worker, attempt)).toBe('Aborted');
  expect([fleet.node('a').spec.unschedulable, evictions(fleet), (await reasons(worker)).a]).toEqual([
    undefined,
    0,
    'Aborted',
  ]);
});

test('a cordon whose attempt could not be written goes on from the claim, and still gives every mark back', async () => {
  const { fleet, worker } = await memoryFleet(['a']);
  const [attempt] = await grant(worker);
  interpose(worker, 'PATCH', /nodeupdates/, () => Promise.reject(new KubeError(500, 'lost')));
  await expect(cordonStep(worker, attempt)).rejects.toMatchObject({ code: 500 });
  for (const step of [cordonStep, drain]) expect(await run(step, worker, attempt)).toBeUndefined();
  await finish(worker, attempt, interrupted('Enough.'));
  const { spec, metadata } = fleet.node('a');
  expect([spec.unschedulable, metadata.annotations]).toEqual([undefined, {}]);
});

test('a grant whose attempt was never made is dropped, and the node gets another', async () => {
  const { fleet, worker } = await memoryFleet(['a', 'b']);
  interpose(worker, 'POST', /nodeupdates/, () => Promise.reject(new KubeError(500, 'lost')));
  await expect(grant(worker)).rejects.toMatchObject({ code: 500 });
  expect(await grant(worker)).toEqual([]);
  fleet.now += MINUTE;
  expect(await grant(worker)).toMatchObject([{ nodeName: 'a' }]);
});

test('a refusal at the cordon does not erase the setback that caused it', async () => {
  const { fleet, worker } = await memoryFleet(['a']);
  const setback = { reason: 'RebootIgnored', message: 'It stayed up.', at: iso(0), retryAt: iso(0) };
  fleet.patchShadow('a', { status: { tally: { reboots: 1, setback } } });
  const [attempt] = await grant(worker);
  fleet.configure({ rollout: { maxAttempts: 1 } });
  expect([await run(cordonStep, worker, attempt), await grant(worker)]).toEqual(['RebootIgnored', []]);
});

test("a step-aside during a frozen worker's cordon does not either", async () => {
  const { fleet, worker } = await memoryFleet(['a', 'b']);
  const other = await fleet.process();
  const [attempt] = await grant(worker);
  interpose(worker, 'PATCH', /nodes\/a/, async () => {
    fleet.patchShadow('a', { status: { host: { staged: null } } });
    expect(await run(cordonStep, other, attempt)).toBe('Interrupted');
    fleet.patchShadow('a', { status: { host: { check: { ok: false } } } });
    await run(cordonStep, other, (await grant(other))[0]);
  });
  await run(cordonStep, worker, attempt);
  expect(fleet.everCordoned()).toEqual(['b']);
});

test('an abort outlasts an attempt that was ending for another cause', async () => {
  const { worker, cli } = await memoryFleet(['a']);
  const [attempt] = await grant(worker);
  await run(cordonStep, worker, attempt);
  const outcome = { reason: 'Paused', message: 'Paused.', retry: 'now' };
  await recordSetback(worker, attempt, outcome);
  await catchUp(cli);
  expect(await abort(cli, ['a'], {})).toMatchObject(ACKNOWLEDGED);
  expect([await grant(worker), await reasons(worker)]).toEqual([[], { a: 'Aborted' }]);
});

const pause = ({ fleet, cli }) =>
  cli.kube.records.updateState((state) =>
    state.directives.push({ kind: 'pause', by: 'ops', why: 'incident', at: iso(fleet.now) }),
  );

test.each([
  ['an abort', ({ cli }) => catchUp(cli).then(() => abort(cli, ['a'], {}))],
  ['a pause', pause],
])('a worker that thaws after %s evicts nothing from its stale cache', async (_name, meanwhile) => {
  const scene = await memoryFleet(['a']);
  const { fleet, worker } = scene;
  const [attempt] = await grant(worker);
  await run(cordonStep, worker, attempt);
  const draining = Promise.withResolvers();
  // The drain has read its attempt, and will next look at a cache that has this pod and nothing newer.
  interpose(worker, 'GET', /pods\/first/, () => draining.resolve());
  fleet.addPod('first', 'a');
  await catchUp(worker);
  worker.client.withholdEvents(true);
  const drained = run(drain, worker, attempt);
  await draining.promise;
  fleet.addPod('second', 'a');
  await meanwhile(scene);
  await worker.kube.cache.informers.pods.load();

  expect(await Promise.race([drained, evicted(fleet, 'second')])).toMatch(/Interrupted|Aborted|Paused/);
});

const evicted = ({ api }, name) =>
  new Promise((resolve) =>
    api.on('change', ({ type, object }) => type === 'DELETED' && object.metadata.name === name && resolve('evicted')),
  );

const BRUPOP = { 'brupop.bottlerocket.aws/component': 'agent' };

test.each([
  [
    'the other nodes have gone down',
    ({ fleet }) => ['b', 'c', 'd'].forEach((name) => fleet.setReady(name, false)),
    'FleetUnhealthy',
  ],
  ['it has grown old', ({ fleet }) => (fleet.now += 6 * MINUTE), 'Interrupted'],
  ['Brupop has started', ({ fleet }) => fleet.addPod('brupop', 'b', BRUPOP), 'BrupopRunning'],
  ['the slots were taken away', ({ fleet }) => fleet.configure({ rollout: { maxConcurrent: 0 } }), 'Queued'],
  [
    'its host cannot reach the repository',
    ({ fleet }) => fleet.patchShadow('a', { status: { host: { check: { ok: false } } } }),
    'UpdateCheckFailed',
  ],
  ['the fleet was paused', pause, 'Paused'],
  ['the gate has closed', () => ({ state: 'closed', detail: 'errors' }), 'GateClosed'],
])('a grant cordons nothing, and frees its slot, once %s', async (_name, meanwhile, reason) => {
  const scene = await memoryFleet(['a', 'b', 'c', 'd']);
  const { fleet, worker } = scene;
  const [attempt] = await grant(worker);
  const gate = await meanwhile(scene);
  await catchUp(worker);
  expect(await run(gate?.detail ? cordonWith(gate) : cordonStep, worker, attempt)).toBe(reason);
  fleet.now += 1;
  await grant(worker);
  expect([fleet.everCordoned(), fleet.claim('a')]).toEqual([[], undefined]);
  expect(Object.values(worker.kube.cache.state.grants).map(({ id }) => id)).not.toContain(attempt.id);
});

test('a removal that is called off after the reboot order uncordons nothing before the host has answered', async () => {
  const { fleet, worker } = await memoryFleet(['a']);
  const [attempt] = await grant(worker);
  for (const step of [cordonStep, drain, activate, reboot]) await run(step, worker, attempt);
  fleet.agentsAnswer = false;
  fleet.patchNode('a', { spec: { taints: [{ key: 'karpenter.sh/disrupted' }] } });
  expect(await run(awaitBoot, worker, attempt)).toBe('Interrupted');
  fleet.patchNode('a', { spec: { taints: null } });
  const cordonedAfterPass = async () => {
    await catchUp(worker);
    await settleUnclaimedCordons(worker);
    return fleet.node('a').spec.unschedulable;
  };
  expect(await cordonedAfterPass()).toBe(true);
  fleet.patchNode('a', { status: { nodeInfo: { bootID: 'boot-2' } } });
  expect(await cordonedAfterPass()).toBeUndefined();
});

test('a worker whose Node is from before the cordon still uncordons it', async () => {
  const { fleet, worker } = await memoryFleet(['a']);
  const lagging = await fleet.process();
  const [attempt] = await grant(worker);
  await catchUp(lagging);
  lagging.client.withholdEvents(true);
  await run(cordonStep, worker, attempt);
  await lagging.kube.cache.informers.attempts.load();
  await finish(lagging, attempt, interrupted('Its workflow was cancelled.'));
  expect([fleet.attempts('a')[0].stage.is, fleet.node('a').spec.unschedulable]).toEqual(['Finished', undefined]);
});

test('a claim that only fenced off a cordon, and outlived its attempt, goes at once and costs nothing', async () => {
  const { fleet, worker } = await memoryFleet(['a']);
  const [attempt] = await grant(worker);
  await finish(worker, attempt, interrupted('It was called off.'));
  const claim = JSON.stringify({ attempt: attempt.id, giveBackBy: iso(fleet.now + 300_000) });
  fleet.patchNode('a', { metadata: { annotations: { 'gantry.bottlerocket.aws/hold': claim } } });
  await releaseOverdue(worker, 'a');
  expect([fleet.claim('a'), fleet.commands, fleet.shadow('a').status.tally.setbacks]).toEqual([undefined, [], 0]);
});

test('an attempt that a frozen planner makes late does not hide the one that holds the node', async () => {
  const { fleet, worker } = await memoryFleet(['a']);
  const { state } = await planned(worker);
  await worker.kube.records.writeState(worker.kube.cache.stateMap, state);
  fleet.now += 11_000;
  const [attempt] = await grant(worker);
  await run(cordonStep, worker, attempt);
  await worker.kube.attempts.create(newAttempt(state.grants['uid-a']));
  expect((await nextStep(worker, attempt)).attempt).toEqual(attempt);
});

test("a workflow that is woken for a slot finds it, although its worker's cache has yet to", async () => {
  const { fleet, worker } = await memoryFleet(['a']);
  const lagging = await fleet.process();
  lagging.client.withholdEvents(true);
  const [attempt] = await grant(worker);
  expect(await nextStep(lagging, { nodeName: 'a', expectsWork: true })).toMatchObject({ step: 'update', attempt });
});
