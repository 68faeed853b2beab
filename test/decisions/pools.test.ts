import { expect, test } from '@jest/globals';
import { inPool, NEW, OLD, pool, windowIn } from '../support.js';
import { useMemoryLab } from './support.js';

const scene = useMemoryLab();

test('a later pool takes the version that was proved, past a blocked node, and no signal approves it', async () => {
  const { lab } = scene;
  const values = (schedule) => ({
    rollout: { canary: { soak: '0s' } },
    pools: [pool('test'), pool('prod', { after: ['test'], schedule, rollout: { approval: 'required' } }), pool('typo')],
  });
  const [tester, blocked, prod] = await scene.fleet(
    [...inPool('test', 't1', 't2'), ...inPool('prod', 'p1')],
    values({}),
  );
  await lab.cordonByHand(blocked);
  expect((await lab.cli('doctor')).stdout).toMatch(/warn +pools: The pool typo matches no node/);
  expect((await lab.cli('check-config', lab.gantry.configFile)).stdout).toContain('typo matches no node');
  scene.release();
  await scene.reports(prod, 'AwaitingApproval');

  await lab.cli('pause', '--pool', 'test');
  scene.release('1.11.0');
  await scene.reports(tester, 'Paused');
  const { retriedAt } = scene.status(prod);
  await lab.cli('retry', '--pool', 'prod');
  expect(scene.status(prod).retriedAt).not.toBe(retriedAt);
  expect(await scene.json('plan', '--pool', 'prod')).toMatchObject({
    order: [],
    nodes: [{ reason: 'AwaitingApproval' }],
  });

  await lab.gantry.configure(values(windowIn(6)));
  const approve = async () => (await lab.cli('approve', `v${NEW}`)).stdout;
  expect(await approve()).toContain(`Approved ${NEW} for prod.`);
  expect(await approve()).toContain('already approved for prod, by lab-admin');
  await scene.reports(prod, 'OutsideWindow');
  await lab.gantry.configure(values({}));
  await scene.updated(prod, NEW);
  expect((await scene.reports(prod, 'AwaitingPool')).message).toContain('No node of the pool test has taken 1.11.0');

  expect((await lab.cli('resume')).stdout).toContain('gantry resume --pool test');
  await lab.cli('resume', '--pool', 'test');
  await scene.updated(tester, '1.11.0');
  await scene.reports(prod, 'AwaitingApproval');
  expect((await scene.json('status')).pools.map(({ name, proved }) => [name, proved])).toEqual([
    ['test', '1.11.0'],
    ['prod', NEW],
    ['typo', null],
  ]);
  expect(blocked.host.version).toBe(OLD);
});
