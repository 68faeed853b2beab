/** A stop keeps its nodes, and a permission gains none, whatever happens to the names. */
import { expect, test } from '@jest/globals';
import { MINUTE, iso } from '../../domain/lib/time.js';
import { paths } from '../../kube/paths.js';
import { setTimeout as sleep } from '../../lab/memory/timers.js';
import { inPool, NEW, OLD, pool } from '../support.js';
import { failHook, useMemoryLab } from './support.js';

const scene = useMemoryLab();
const STATE = paths.configMaps('gantry', 'gantry-state');
const REQUIRED = { rollout: { approval: 'required' } };
const reused = (own) => ({
  pools: [
    { name: 'brokers', selector: 'pool=kafka', ...own },
    { name: 'kafka', selector: 'pool=new' },
  ],
});

async function configure(values) {
  await scene.lab.gantry.configure(values);
  await sleep(MINUTE / 3);
}
async function loseAndRecover() {
  await sleep(MINUTE / 2);
  await scene.lab.remove(STATE);
  await scene.until('the new state', () => scene.lab.world.configMaps.get('gantry-state') && scene.state().lostAt);
  return scene.run('recover');
}
async function expectHeld(machine, reason, reboots = 0) {
  await sleep(2 * MINUTE);
  expect([scene.status(machine).reason, machine.reboots]).toEqual([reason, reboots]);
}

const KAFKA = { pools: [pool('kafka')] };
test.each([
  [
    'its name goes to other nodes, and the state is lost',
    KAFKA,
    'kafka',
    () => configure(reused()).then(loseAndRecover),
  ],
  [
    'its name goes to other nodes, which are paused too',
    KAFKA,
    'kafka',
    () => configure(reused()).then(() => scene.run('pause', '--pool', 'kafka')),
  ],
  [
    'an earlier pool takes its nodes',
    KAFKA,
    'kafka',
    () => configure({ pools: [{ name: 'all', selector: 'pool' }, pool('kafka')] }),
  ],
  ['it is the default one, and its nodes get a pool', {}, 'default', () => configure(KAFKA)],
])("a pool's pause holds when %s", async (_name, values, name, change) => {
  const [machine] = await scene.fleet(inPool('kafka', 'k'), values);
  await scene.run('pause', '--pool', name);
  await change();
  scene.release();
  await expectHeld(machine, 'Paused');
});

test.each([
  ['first', [{ name: 'first', selector: 'pool=test' }], [{ name: 'first', selector: 'pool=gpu' }]],
  ['default', [pool('gpu')], [{ name: 'gpu', selector: 'pool=gpus' }]],
])('an approval for the pool %s does not pass to other nodes, even by a recovery', async (name, before, after) => {
  const [machine] = await scene.fleet(inPool('gpu', 'g'), { ...REQUIRED, pools: before });
  await scene.run('approve', NEW, '--pool', name);
  await configure({ ...REQUIRED, pools: after });
  scene.release();
  await loseAndRecover();
  await expectHeld(machine, 'AwaitingApproval');
});

test('a recovery keeps a partly withdrawn approval, and a pause from a slow clock', async () => {
  const pools = [pool('gpu'), pool('db')];
  const [gpu, db, web] = await scene.fleet([...inPool('gpu', 'g'), ...inPool('db', 'd'), {}], { ...REQUIRED, pools });
  await scene.run('approve', NEW);
  await scene.run('approve', NEW, '--withdraw', '--pool', 'gpu');
  await scene.run('pause', '--pool', 'db');
  await scene.run('resume', '--pool', 'db');
  await sleep(MINUTE / 3);
  const pause = { kind: 'pause', pool: 'db', why: 'incident', at: iso(Date.now() - MINUTE) };
  await scene.lab.plane.admin.patch(STATE, { data: { 'operate.1': `ann\n${JSON.stringify(pause)}` } });
  await loseAndRecover();
  scene.release();
  await scene.updated(web);
  await expectHeld(gpu, 'AwaitingApproval');
  await expectHeld(db, 'Paused');
});

test('a failed hook holds its nodes when their name goes to others, and a retry really runs it', async () => {
  const { hooks, failed, other } = await failHook(scene);
  await configure(reused({ hooks }));
  await expectHeld(other, 'AwaitingPool');
  const before = scene.lab.hooks.calls.length;
  await scene.run('retry', failed.name);
  await scene.updated(other);
  expect(scene.lab.hooks.calls[before]).toMatchObject({ node: failed.name, stage: 'afterUncordon' });
});

test("the end of a person's pause does not end the stop for hooks that were lost meanwhile", async () => {
  const { failed, other } = await failHook(scene);
  await scene.run('pause', '--pool', 'kafka', '--reason', 'lunch');
  await scene.lab.remove(paths.attempts('gantry', scene.attempts(failed).at(-1).name));
  await sleep(MINUTE);
  expect(await scene.run('resume', '--pool', 'kafka')).toMatch(/is paused \(the NodeUpdate .* was deleted/);
  await expectHeld(other, 'Paused');
  await scene.run('resume', '--pool', 'kafka');
  await scene.updated(other);
});

test('an abort outlasts a second abort, and a retry of all nodes while the target is unknown', async () => {
  const [machine] = await scene.fleet(1, { rollout: { maxConcurrent: 0 } });
  for (const version of [NEW, '1.11.0']) {
    scene.release(version);
    await scene.until('the target', () => scene.status(machine).target_version === version);
    await scene.run('abort', machine.name);
  }
  await configure({ updates: { deny: ['1.11.0'] } });
  machine.host.faults.failing = ['refresh'];
  await scene.reports(machine, 'UpdateCheckFailed');
  expect(await scene.run('retry', '--all')).toContain('left alone');
  machine.host.faults.failing = [];
  await expectHeld(machine, 'Aborted');
});

test('a mistyped label escapes no hook because the top level has another', async () => {
  const { hooks } = scene.lab;
  const values = { hooks: hooks.both('notify'), pools: [pool('kafka', { hooks: hooks.both('sync') })] };
  const [machine] = await scene.fleet(inPool('kafak', 'k'), values);
  scene.release();
  await expectHeld(machine, 'NoPool');
});

test('an attempt that is under way when the state is lost stays on record', async () => {
  const [machine] = await scene.fleet(1, { hooks: scene.lab.hooks.both('ops', '10m') });
  scene.lab.hooks.answer = ({ stage }) => (stage === 'afterUncordon' ? { status: 202 } : undefined);
  scene.release();
  await scene.says(machine, 'afterUncordon');
  await loseAndRecover();
  scene.lab.hooks.answer = () => ({ status: 409 });
  expect(await scene.recorded('AttemptFailed', { reason: 'HookFailed' })).toBeDefined();
});

test.each([
  ['is withdrawn in time', 1, () => scene.lab.repository.reset(OLD), 'withdrawn'],
  ['is denied in time', 1, (values) => configure({ ...values, updates: { ...values.updates, deny: [NEW] } }), 'denied'],
  [
    'is denied too late',
    6,
    (values) => configure({ ...values, updates: { ...values.updates, deny: [NEW] } }),
    'missed',
  ],
])('the report on a release that %s', async (_name, minutes, change, deadline) => {
  const values = { updates: { deadline: '5m' }, rollout: { maxConcurrent: 0 } };
  await scene.fleet(1, values);
  scene.release();
  await sleep(minutes * MINUTE);
  await change(values);
  await sleep(6 * MINUTE);
  expect((await scene.json('report', '--since', '1d')).releases).toMatchObject([{ version: NEW, deadline }]);
});
