/** What is withdrawn or corrected takes effect, up to the last safe moment. */
import { expect, test } from '@jest/globals';
import { MINUTE } from '../../domain/lib/time.js';
import { deployment } from '../../lab/machines/workloads.js';
import { setTimeout as sleep } from '../../lab/memory/timers.js';
import { inPool, NEW, OLD, pool, windowIn } from '../support.js';
import { useMemoryLab } from './support.js';

const scene = useMemoryLab();
const REQUIRED = { rollout: { approval: 'required' } };

test('a drain that keeps being interrupted rests before its fourth try, unless a person retries it', async () => {
  const [machine] = await scene.fleet([{}, { labelled: false }], { rollout: { retryBackoff: '5m' } });
  await scene.lab.deploy(deployment('web', 6, { near: machine.name, startMs: 10_000 }));
  scene.release();
  for (let round = 0; round < 3; round++) {
    await scene.until('the cordon', () => scene.cordoned(machine));
    await scene.run('pause');
    await scene.run('resume');
  }
  await sleep(4 * MINUTE);
  expect([scene.attempts(machine).length, scene.status(machine).reason]).toEqual([3, 'Interrupted']);
  await scene.run('retry', machine.name);
  await scene.until('the fourth try', () => scene.attempts(machine).length === 4, MINUTE / 2);
  await scene.run('abort', machine.name);
});

/** Holds the next attempt in its beforeDrain hook while `change` is made, and then lets the hook succeed. */
async function inMidHook(machine, begin, change) {
  const { hooks } = scene.lab;
  const [calls, reboots] = [hooks.calls.length, machine.reboots];
  hooks.answer = ({ stage }) => (stage === 'beforeDrain' ? { status: 202 } : undefined);
  await begin();
  await scene.until('the hook', () => hooks.calls.length > calls);
  await change();
  await sleep(5000);
  hooks.answer = () => undefined;
  await sleep(2 * MINUTE);
  return {
    reboots: machine.reboots - reboots,
    cordoned: scene.cordoned(machine),
    outcome: scene.attempts(machine).at(-1).status.outcome,
  };
}
const stopped = (words) => ({
  reboots: 0,
  cordoned: false,
  outcome: expect.objectContaining({ message: expect.stringContaining(words) }),
});
const withHook = (values) => ({ hooks: scene.lab.hooks.both('ops', '10m'), ...values });

test.each([
  ['a rollback that is called off', () => scene.run('rollback'), () => scene.run('resume', '--allow', NEW)],
  [
    'a pin on an older version that is taken away',
    () => scene.lab.gantry.configure(withHook({ updates: { version: OLD } })),
    () => scene.lab.gantry.configure(withHook()),
  ],
])('%s reboots nothing', async (_name, begin, change) => {
  const [machine] = await scene.fleet(1, withHook());
  scene.release();
  await scene.updated(machine);
  expect(await inMidHook(machine, begin, change)).toEqual(stopped(`The return to ${OLD} has been called off.`));
});

test('a release that the repository withdraws drains nothing more, and the attempt is on record', async () => {
  const [machine] = await scene.fleet(2, withHook()).then(async ([first, second]) => {
    await scene.lab.kubectl('annotate', 'node', second.name, 'gantry.bottlerocket.aws/skip=CHG-7');
    return [first];
  });
  await scene.lab.deploy(deployment('web', 4));
  const ending = await inMidHook(
    machine,
    () => scene.release(),
    () => scene.lab.repository.reset(OLD),
  );
  expect([ending, scene.evictions()]).toEqual([stopped(`no longer offers ${NEW}`), []]);
  await scene.recorded('AttemptStopped', { node: machine.name, attempt: scene.attempts(machine)[0].name });
  await scene.recorded('Skipped', { reason: 'CHG-7', verified: false });
});

test('a withdrawn approval gives a draining node back', async () => {
  const [machine] = await scene.fleet(1, withHook(REQUIRED));
  scene.release();
  const withdraw = () => scene.run('approve', `${NEW} `, '--withdraw', '--reason', 'too soon');
  expect(await inMidHook(machine, () => scene.run('approve', `${NEW}\r`), withdraw)).toEqual(stopped('approval'));
  await scene.recorded('ApprovalWithdrawn', { to: NEW, by: 'lab-admin', reason: 'too soon' });
  expect(await withdraw()).toBe(`${NEW} has no approval, so nothing was changed.\n`);
});

test('an approval for every pool can be withdrawn from one', async () => {
  const [gpu, web] = await scene.fleet([...inPool('gpu', 'g'), {}], { ...REQUIRED, pools: [pool('gpu')] });
  await scene.run('approve', NEW);
  expect(await scene.run('approve', NEW, '--withdraw', '--pool', 'gpu')).toMatch(
    /^Withdrew the approval of 1.10.0 for gpu/,
  );
  scene.release();
  await scene.updated(web);
  await scene.reports(gpu, 'AwaitingApproval');
});

test.each(
  ['beforeDrain', 'afterUncordon'].flatMap((stage) => [
    [stage, 'corrected', ['ops']],
    [stage, 'renamed', ['mended']],
    [stage, 'removed', []],
  ]),
)('a %s hook that is %s applies to the node that waits for it', async (stage, _how, names) => {
  const { lab } = scene;
  const [machine] = await scene.fleet(1, {
    hooks: { [stage]: [{ name: 'ops', url: 'http://wrong.invalid', timeout: '1h' }] },
  });
  scene.release();
  await scene.says(machine, `${stage} hook ops`);
  await sleep(5000);
  await lab.gantry.configure({ hooks: { [stage]: names.map((name) => ({ name, url: lab.hooks.url })) } });
  await scene.updated(machine);
  expect([lab.hooks.calls.map(({ hook }) => hook), machine.reboots]).toEqual([names, 1]);
});

test('an expedite that keeps the order passes the window and shortens the soak, and staging still goes first', async () => {
  const pools = [pool('staging', { rollout: { canary: { soak: '24h' } } }), pool('prod', { after: ['staging'] })];
  const machines = await scene.fleet([...inPool('prod', 'a'), ...inPool('staging', 's')], {
    schedule: windowIn(6),
    rollout: { maxConcurrent: 2 },
    pools,
  });
  const [prod, staging] = machines;
  scene.release();
  await scene.reports(staging, 'OutsideWindow');
  expect(await scene.run('expedite', '--for', '1h', '--reason', 'CVE', '--soak', '1m', '--keep-order')).toContain(
    'earlier pools still go first',
  );
  await scene.updated(machines, NEW, 5 * MINUTE);
  const [proved, began] = [scene.attempts(staging)[0].status.ended.at, scene.attempts(prod)[0].spec.grantedAt];
  expect(Date.parse(began) - Date.parse(proved)).toBeGreaterThanOrEqual(MINUTE);
});
