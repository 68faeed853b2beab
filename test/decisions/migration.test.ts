/** Opens what earlier releases really stored. test/stored/README.md says what each moment is. */
import { describe, expect, test } from '@jest/globals';
import { readFileSync } from 'node:fs';
import { gunzipSync } from 'node:zlib';
import { MemoryFleet } from '../../lab/memory/fleet.js';
import { only, workload } from '../../lab/machines/workloads.js';
import { migrateAttempts } from '../../worker/migration.js';
import { createWatchdog } from '../../worker/watchdog.js';
import { ALL_AT_ONCE, eventually, HOLD, NEW, OLD, pool } from '../support.js';
import { useMemoryLab } from './support.js';

const RELEASES = ['0.1.0', '0.2.0'];
const PLURALS = { Node: 'nodes', BottlerocketShadow: 'bottlerocketshadows', ConfigMap: 'configmaps' };

function stored(release, moment) {
  const lines = readFileSync(`test/stored/${release}/${moment}.jsonl`, 'utf8').trim().split('\n');
  const [{ capturedAt }, ...objects] = lines.map((line) => JSON.parse(line));
  return { now: Date.parse(capturedAt), objects, nodes: objects.filter(({ kind }) => kind === 'Node') };
}

/** Past the API's front door, which would give them new UIDs. */
const put = (api, objects) => objects.forEach((object) => api.write(PLURALS[object.kind], object));
const annotationOf = ({ metadata }) => JSON.parse(metadata.annotations?.[HOLD] ?? 'null');
const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
const byName = (items, value) => Object.fromEntries(items.map((item) => [item.name, value(item)]));

describe.each(RELEASES)('the migration alone, from %s', (release) => {
  function fleetAt(moment) {
    const fleet = Object.assign(new MemoryFleet([]), { agentsAnswer: false });
    const { now, objects } = stored(release, moment);
    fleet.now = now;
    put(fleet.api, objects);
    return fleet;
  }

  /** `before` runs ahead of each write, with its number. */
  async function migrate(fleet, before = () => undefined) {
    const worker = await fleet.process();
    let writes = 0;
    worker.client.before = (method) => (method === 'GET' ? undefined : before(writes++));
    await migrateAttempts(worker);
    return writes;
  }

  /** Lets this many writes land, and no later one. */
  const killAfter = (fleet, count) =>
    new Promise((killed) => {
      const never = () => new Promise(() => setImmediate(killed));
      void migrate(fleet, (write) => (write < count ? undefined : never())).then(killed);
    });

  function result(fleet) {
    fleet.stop();
    const entry = ({ metadata: { name, labels, annotations }, spec, status }) => [
      name,
      { labels, annotations, spec, status },
    ];
    return Object.fromEntries(['nodes', 'nodeupdates'].flatMap((plural) => fleet.api.all(plural).map(entry)));
  }

  test('each hold becomes a NodeUpdate at its stage, with its deadline, and leaves a claim that no old worker can use', async () => {
    const fleet = fleetAt('attempts');
    await migrate(fleet);
    const after = result(fleet);

    const stages = fleet.api.all('nodeupdates').map(({ spec, status }) => [spec.node.name, status.stage.is]);
    expect(Object.fromEntries(stages)).toEqual({
      ...{ draining: 'Evicting', activating: 'Activating', rebooting: 'Rebooting', lost: 'Rebooting' },
      ...{ returned: 'Returned', verifying: 'Verifying', vanished: 'Rebooting' },
      ...(release === '0.2.0' && {
        ...{ hooked: 'BeforeDrain', trial: 'Trial', patient: 'AwaitingPods', requested: 'Rebooting' },
        ...{ unclean: 'Verifying', departed: 'AfterUncordon' },
      }),
    });
    for (const node of stored(release, 'attempts').nodes.filter(annotationOf)) {
      const { id, from, version, request, since, deadline, bootId, orderedAt, marks, workloads } = annotationOf(node);
      const { spec, status } = after[id];
      expect([spec.goal.from, spec.goal.to, spec.goal.request]).toEqual([from, version, request]);
      expect([status.orderedAt, status]).toMatchObject([orderedAt, { since, deadline, bootId, before: { workloads } }]);
      const now = fleet.node(node.metadata.name);
      expect(annotationOf(now)).toEqual(marks ? { attempt: id, marks, giveBackBy: deadline } : null);
      expect([now.spec.unschedulable, now.metadata.labels]).toEqual([node.spec.unschedulable, node.metadata.labels]);
    }
  });

  test("an old worker's write that was on its way is refused afterwards", async () => {
    const fleet = fleetAt('attempts');
    const read = fleet.api.all('nodes').filter(annotationOf);
    await migrate(fleet);
    fleet.stop();
    for (const { metadata } of read)
      expect(() => fleet.patchNode(metadata.name, { metadata })).toThrow('has been modified');
  });

  test('a hold that is already overdue is migrated by the watchdog, and not erased', async () => {
    const fleet = fleetAt('attempts');
    const { id, deadline } = annotationOf(fleet.node('draining'));
    fleet.now = Date.parse(deadline) + 60_000;
    createWatchdog(await fleet.process())();
    await eventually('the hold to go', () => !annotationOf(fleet.node('draining'))?.format, 5000, 5);
    fleet.stop();
    expect(fleet.attempts('draining')).toMatchObject([{ id }]);
  });

  test('killed after any of its writes and run again, it gives the same result, and then has nothing to write', async () => {
    const whole = fleetAt('attempts');
    const writes = await migrate(whole);
    expect(await migrate(whole)).toBe(0);
    const expected = result(whole);
    for (let count = 1; count < writes; count++) {
      const fleet = fleetAt('attempts');
      const before = fleet.api.history.length;
      await killAfter(fleet, count);
      expect(fleet.api.history.length - before).toBe(count);
      await migrate(fleet);
      expect(result(fleet)).toEqual(expected);
    }
  });

  test('an old worker that finds its hold gone, and revokes its grant, does not undo the reboot', async () => {
    const fleet = fleetAt('one-verifying');
    const { id, orderedAt, ...hold } = annotationOf(fleet.node('updated'));
    await migrate(fleet);
    const migrated = fleet.attempts('updated');
    const outcome = { reason: 'Interrupted', message: 'The node was deleted or released.', retry: 'now' };
    const revoked = { ...hold, id, step: 'Draining', returnedAt: undefined, revoked: true, outcome };
    fleet.patchNode('updated', { metadata: { annotations: { [HOLD]: JSON.stringify(revoked) } } });
    fleet.patchShadow('updated', { status: { lastAttempt: { id, rebooted: false, reason: outcome.reason } } });
    await migrate(fleet);
    fleet.stop();
    expect([fleet.attempts('updated'), fleet.claim('updated')]).toEqual([migrated, undefined]);
    expect(migrated).toMatchObject([{ orderedAt }]);
  });

  describe.each([
    ['granted', 'activating'],
    ['activating', 'rebooting'],
    ['rebooting', 'verifying'],
    ['activating', 'finished'],
    ['verifying', 'finished'],
  ])('an old worker that takes a node from %s to %s', (from, to) => {
    const own = ({ metadata }) => ['updated', 'brs-updated'].includes(metadata.name);
    const oldWorkerWrites = (fleet) => put(fleet.api, stored(release, `one-${to}`).objects.filter(own));

    /** Without the other node, so that the writes can be counted. */
    function start() {
      const fleet = fleetAt(`one-${from}`);
      fleet.api.handle('DELETE', '/api/v1/nodes/lost');
      return fleet;
    }

    async function expectNothingLost(fleet) {
      const later = start();
      oldWorkerWrites(later);
      await migrate(later);
      const shown = (one) => {
        one.stop();
        return [one.attempts('updated').map((attempt) => ({ ...attempt, resourceVersion: '' })), one.claim('updated')];
      };
      expect(shown(fleet)).toEqual(shown(later));
      expect(fleet.attempts('updated')).toMatchObject([{ goal: { from: OLD, to: NEW } }]);
    }

    const whenCreated = (fleet, act) =>
      fleet.api.on('change', ({ plural, type, object }) => {
        if (plural === 'nodeupdates' && type === 'ADDED' && object.spec.node.name === 'updated') act();
      });

    test('just as its NodeUpdate is made loses nothing', async () => {
      const fleet = start();
      whenCreated(fleet, () => oldWorkerWrites(fleet));
      await migrate(fleet);
      await migrate(fleet);
      await expectNothingLost(fleet);
    });

    test('after the migration was killed there loses nothing', async () => {
      const fleet = start();
      const worker = await fleet.process();
      await new Promise((killed) => {
        whenCreated(fleet, () => killed(worker.client.disconnect()));
        void migrateAttempts(worker);
      });
      oldWorkerWrites(fleet);
      await migrate(fleet);
      await expectNothingLost(fleet);
    });
  });
});

describe('a new worker', () => {
  const scene = useMemoryLab();
  const machine = (name) => scene.lab.machines.get(name);
  const startGantry = () => Promise.all(scene.lab.gantry.processes.map((process) => process.start()));
  const reasons = async () => byName((await scene.json('status')).nodes, ({ reason, phase }) => reason ?? phase);

  /** The command hides an entry that is stored twice, so the stored ones are counted too. */
  async function history() {
    const { entries } = await scene.json('history');
    const packed = scene.lab.world.configMaps.get('gantry-history')?.binaryData['history.json.gz'];
    const kept = packed ? JSON.parse(gunzipSync(Buffer.from(packed, 'base64'))).entries : [];
    expect(kept.length).toBeLessThanOrEqual(entries.length);
    return entries;
  }

  const told = async (event) => (await history()).flatMap((entry) => (entry.event === event ? entry.node : [])).sort();

  function skipTo(time) {
    setTimeout.clock.setSystemTime(time);
    scene.lab.observer.excuse();
  }

  /** A machine in the boot that its Node tells of, with the update as far along as its shadow says. */
  async function revive(node, shadow) {
    const { bootID, osImage } = node.status.nodeInfo;
    const prepare = (one) => {
      const later = (value) => Object.defineProperty(one, 'bootId', { value, writable: true });
      Object.defineProperty(one, 'bootId', { configurable: true, set: () => later(bootID) });
    };
    const { name, labels } = node.metadata;
    const [version] = /\d+\.\d+\.\d+/.exec(osImage);
    const [one] = await scene.lab.addMachines([{ name, version, arch: labels['kubernetes.io/arch'], prepare }]);
    const isDown = annotationOf(node)?.step === 'Rebooting';
    const isStaged = version === OLD && shadow.status.host.staged;
    for (const action of isStaged
      ? ['refresh-updates', 'prepare-update', ...(isDown ? ['activate-update'] : [])]
      : []) {
      await one.host.answer('POST', `/actions/${action}`, '');
      await sleep(1000);
    }
    if (!isDown) return;
    await one.powerOff();
    one.host.boot();
  }

  /** The cluster as it was at that moment, with no Gantry running. */
  async function open(release, moment, values, ...workloads) {
    const { lab } = scene;
    const { now, objects, nodes } = stored(release, moment);
    await Promise.all(lab.gantry.processes.map((process) => process.stop('SIGTERM')));
    skipTo(now);
    await lab.gantry.configure(values);
    // An update would hide a second reboot for the request.
    scene.release({ version: NEW, wave: { includes: (name) => name !== 'requested' } });
    put(lab.api, objects);
    const shadowOf = ({ metadata }) => objects.find((one) => one.metadata.name === `brs-${metadata.name}`);
    await Promise.all(nodes.map((node) => revive(node, shadowOf(node))));
    for (const { metadata, status } of nodes)
      if (status.conditions[0].status !== 'True') await machine(metadata.name).reportStatus(false);
    await lab.deploy(...workloads);
  }

  function openAttempts(release) {
    const hook = (name) => ({ name, url: scene.lab.hooks.url });
    const afterUncordon = [hook('last')];
    const pools = [
      pool('hooked', { hooks: { beforeDrain: ['first', 'second', 'third'].map(hook), afterUncordon } }),
      pool('departed', { rollout: { maxConcurrent: 1 }, hooks: { afterUncordon } }),
      ...['unclean', 'vanished'].map((name) => pool(name, { hooks: { afterUncordon } })),
      pool('patient', { drain: { doNotDisturbWait: '20m' } }),
    ];
    const values = {
      ...{ rollout: ALL_AT_ONCE, drain: { timeout: '30m' }, verify: { timeout: '20m' } },
      ...{ reboot: { nodeTimeout: '15m', agentTimeout: '10m' }, pools: release === '0.2.0' ? pools : [] },
    };
    return open(release, 'attempts', values, workload('StatefulSet', 'web', 1, { spec: only('verifying') }));
  }

  /** Stops the worker after each of its next writes, and starts it again. */
  async function crashLoop(times) {
    const { api, gantry } = scene.lab;
    const [worker] = gantry.of('worker');
    for (let count = 0; count < times; count++) {
      const { promise: killed, resolve } = Promise.withResolvers();
      const kill = ({ plural, object }) => {
        if (plural === 'nodeupdates' || /^gantry-(state|history)/.test(object.metadata.name)) resolve(worker.stop());
      };
      api.on('change', kill);
      await Promise.all([worker.start(), Promise.race([killed, sleep(20_000).then(() => undefined)])]);
      api.off('change', kill);
      await worker.stop();
    }
  }

  describe.each(RELEASES)('after %s', (release) => {
    const is020 = release === '0.2.0';

    test.each([0, 20])(
      'killed %i times, finishes each attempt with no second reboot, and tells of it once',
      async (kills) => {
        const { lab } = scene;
        await openAttempts(release);
        const before = await history();
        await crashLoop(kills);
        await startGantry();
        const toReboot = ['activating', 'draining', ...(is020 ? ['heir', 'hooked', 'patient', 'trial'] : [])];
        await scene.updated([...toReboot, 'returned', 'verifying'].map(machine));
        expect(await reasons()).toMatchObject({
          ...{ lost: 'NodeLost', rebooting: 'Rebooting', updated: 'UpToDate' },
          ...{ setback: 'ActivateFailed', aborted: 'Aborted' },
          ...(is020 && { unclean: 'HookFailed', requested: 'Rebooting' }),
        });

        const down = [...lab.machines.values()].filter(({ up }) => !up);
        expect(down.every((one) => scene.cordoned(one))).toBe(true);
        if (is020) await scene.run('retry', 'unclean');
        await Promise.all(down.map((one) => one.powerOn()));
        const late = ['lost', 'rebooting', 'vanished', ...(is020 ? ['unclean'] : [])];
        await scene.updated(late.map(machine));
        await sleep(10_000);

        const machines = [...lab.machines.values()];
        const orders = ({ name, host }) => host.commands.filter((command) => command === 'reboot').map(() => name);
        expect(machines.flatMap(orders).sort()).toEqual(toReboot);
        for (const { name } of machines) {
          const { metadata, spec } = lab.node(name);
          const marks = Object.keys({ ...metadata.labels, ...metadata.annotations }).filter((key) =>
            /gantry|karpenter|autoscaler/.test(key),
          );
          expect([name, spec.unschedulable, marks]).toEqual([name, undefined, []]);
        }
        // 0.1.0 kept no history, so the update that it had finished is in none.
        expect(await told('Updated')).toEqual(
          [...toReboot, ...late, 'returned', 'verifying', ...(is020 ? ['updated'] : [])].sort(),
        );
        expect(await told('AttemptFailed')).toEqual(is020 ? ['aborted', 'lost', 'setback'] : ['lost']);
        expect(await told('Rebooted')).toEqual(is020 ? ['requested'] : []);
        expect(await told('Joined')).toEqual([...new Set(await told('Joined'))]);
        expect([before.length > 0, await history()]).toEqual([is020, expect.arrayContaining(before)]);
      },
    );

    test('counts a node that was deleted in its reboot while no worker ran', async () => {
      await openAttempts(release);
      await scene.lab.removeMachine(machine('vanished'));
      await startGantry();
      await scene.recorded('AttemptFailed', { node: 'vanished', reason: 'NodeLost' });
      await sleep(10_000);
      // 0.2.0 had counted one before.
      const halts = is020 ? [{ evidence: expect.stringContaining('departed and vanished were deleted') }] : [];
      expect((await scene.json('status')).halts).toMatchObject(halts);
      const calls = scene.lab.hooks.of('vanished', 'afterUncordon');
      expect(calls).toMatchObject(is020 ? [{ outcome: 'NodeDeleted' }] : []);
    });

    test('keeps a backoff until its time, and an abort until a retry', async () => {
      await openAttempts(release);
      const retryAt = Date.parse(scene.status(machine('setback')).tally.setback.retryAt);
      skipTo(retryAt - 60_000);
      await startGantry();
      await scene.updated(machine('setback'), NEW, 120_000);
      expect(machine('setback').rebootAskedAt).toBeGreaterThan(retryAt);
      expect(await reasons()).toMatchObject({ aborted: 'Aborted' });
      await scene.run('retry', 'aborted');
      await scene.updated(machine('aborted'));
    });

    test.each([
      ['granted', 1],
      ['finished', 0],
    ])('takes over a grant with no hold, whose attempt is %s', async (moment, reboots) => {
      await open(release, `one-${moment}`, { rollout: ALL_AT_ONCE });
      await startGantry();
      await scene.updated(machine('updated'));
      await sleep(10_000);
      const entries = (await history()).filter(({ event, node }) => event === 'Updated' && node === 'updated');
      expect(entries).toMatchObject([{ from: OLD, to: NEW }]);
      expect([machine('updated').reboots, scene.attempts(machine('updated')).length]).toEqual([reboots, 1]);
    });

    const GUARDED = { rollout: { maxConcurrent: 'unlimited', canary: { nodes: 1, soak: '1h' } } };
    const rebooted = () => [...scene.lab.machines.values()].flatMap(({ name, reboots }) => (reboots ? name : []));

    test('keeps a halt, with its evidence, until it is lifted', async () => {
      await open(release, 'halt', GUARDED);
      const { halt } = Object.values(scene.state().releases).find((one) => one.halt);
      await startGantry();
      await sleep(30_000);
      expect((await scene.json('status')).halts).toMatchObject([
        { version: NEW, at: halt.at, evidence: halt.evidence },
      ]);
      expect([Object.values(await reasons()).includes('Halted'), rebooted()]).toEqual([true, []]);
      expect((await history()).filter(({ event }) => event === 'Halted')).toHaveLength(is020 ? 1 : 0);
      expect(await scene.run('resume', '--allow', NEW)).toContain(`Lifted the halt of ${NEW}`);
    });

    test('carries out a rollback once the pause is lifted', async () => {
      await open(release, 'rollback', GUARDED);
      const canary = [...scene.lab.machines.values()].find(({ host }) => host.version === NEW);
      await startGantry();
      await sleep(30_000);
      expect([(await scene.json('status')).pause?.why, rebooted()]).toEqual(['incident 4712', []]);
      await scene.run('resume');
      await scene.updated(canary, OLD);
      await sleep(30_000);
      expect([Object.values(await reasons()), rebooted()]).toEqual([['ReleaseDenied', 'ReleaseDenied'], [canary.name]]);
    });

    test('asks for no new canary where one has passed', async () => {
      await open(release, 'passed', GUARDED);
      await startGantry();
      if (!is020) await scene.run('resume');
      await scene.updated(['second', 'third'].map(machine));
    });

    test('does not halt again for a lost node that a resume has excused', async () => {
      await open(release, 'resumed', GUARDED);
      await startGantry();
      await sleep(30_000);
      expect([(await reasons()).lost, (await scene.json('status')).halts]).toEqual(['NodeLost', []]);
    });

    test("keeps a pause, and a canary's soak ends when it would have", async () => {
      const required = { rollout: { approval: 'required' } };
      const pools = [pool('test'), pool('prod'), pool('gpu', required), pool('db', required)];
      await open(release, 'canaries', { ...GUARDED, updates: { checkInterval: '1m' }, pools: is020 ? pools : [] });
      const capturedAt = Date.now();
      const behind = [...scene.lab.machines.values()].filter(
        ({ name, host }) => /prod|arm/.test(name) && host.version === OLD,
      );
      // The pool test has passed a shorter soak than it has now, so its new node need not wait.
      const joined = is020 ? await scene.lab.addMachines([{ name: 'test-3', labels: { pool: 'test' } }]) : [];
      skipTo(capturedAt + 55 * 60_000);
      await startGantry();
      await sleep(30_000);
      const status = await scene.json('status');
      expect([status.pause, rebooted()]).toMatchObject([{ by: 'lab-admin', why: 'incident 4711' }, []]);
      if (is020)
        expect(status).toMatchObject({
          approvals: [{ version: NEW, pool: 'gpu', by: 'lab-admin' }],
          expedites: [{ why: 'CVE-2027-1234', nodes: ['db-1'] }],
          reboots: [{ why: 'sysctl', total: 1, left: 1 }],
        });

      await scene.run('resume');
      await scene.updated(joined);
      await sleep(60_000);
      expect(await reasons()).toMatchObject({
        ...byName(behind, () => 'AwaitingCanary'),
        ...(is020 && { 'gpu-1': 'Paused', 'db-1': 'AwaitingApproval' }),
      });
      expect([behind.length, rebooted().sort()]).toEqual([2, is020 ? ['test-1', 'test-3'] : []]);
      await scene.updated(behind, NEW, 5 * 60_000);
      if (!is020) return;
      await scene.run('resume', '--pool', 'gpu');
      await scene.updated(machine('gpu-1'));
    });
  });

  test('after 0.2.0, a hook that failed long ago still waits for a person', async () => {
    await openAttempts('0.2.0');
    skipTo(Date.now() + 60 * 60_000);
    await startGantry();
    await sleep(30_000);
    expect([(await reasons()).unclean, scene.lab.hooks.of('unclean', 'afterUncordon')]).toEqual(['HookFailed', []]);
  });

  test("after 0.2.0, runs the hooks that are left, and a deleted node's hook stops its pool until it succeeds", async () => {
    const { hooks } = scene.lab;
    await openAttempts('0.2.0');
    hooks.answer = ({ node }) => (node === 'departed' ? { status: 400, body: 'replica 3 lags' } : undefined);
    await startGantry();
    await scene.updated(machine('hooked'));
    await scene.shows(['status'], 'the failed hook', ({ failedDepartures }) => failedDepartures.includes('departed'));
    await sleep(10_000);
    const calls = (name) => hooks.calls.flatMap(({ node, hook, outcome }) => (node === name ? [[hook, outcome]] : []));
    expect(['hooked', 'departed', 'unclean'].map(calls)).toEqual([
      [
        ['second', undefined],
        ['third', undefined],
        ['last', 'Updated'],
      ],
      [['last', 'NodeDeleted']],
      [],
    ]);
    expect([(await reasons()).heir, machine('heir').reboots]).toEqual(['HookFailed', 0]);
    hooks.answer = () => undefined;
    await scene.run('retry', 'departed');
    await scene.updated(machine('heir'));
  });
});
