import { expect, test } from '@jest/globals';
import { NEW, windowIn } from '../support.js';
import { useMemoryLab } from './support.js';

const scene = useMemoryLab({ workers: 2 });

test('a node that has an older release staged goes straight to the fix, with one reboot', async () => {
  const [machine] = await scene.fleet(1, { schedule: windowIn(6) });
  scene.release();
  await scene.staged(machine);
  scene.release({ version: '1.11.0', wave: [] });
  await scene.run('expedite', '--for', '1h', '--reason', 'test');
  await scene.updated(machine, '1.11.0');
  expect(machine.host.activated).toEqual(['1.11.0']);
});

test('an expedite expires by itself, and a node that is still draining then is given back', async () => {
  const { lab } = scene;
  const [chosen, other] = await scene.fleet(2, { schedule: windowIn(6), hooks: lab.hooks.both('slow', '5m') });
  lab.hooks.answer = ({ stage }) => ({ status: stage === 'beforeDrain' ? 202 : 200 });
  scene.release({ version: NEW, wave: [] });
  await scene.run('expedite', chosen.name, '--for', '1m', '--reason', 'test');
  await scene.until('the cordon', () => scene.cordoned(chosen));
  expect([chosen, other].map(({ host }) => host.settings['ignore-waves'])).toEqual([true, false]);

  await scene.givenBack(chosen);
  await scene.until("the host's setting", () => !chosen.host.settings['ignore-waves']);
  expect([chosen.reboots, scene.cordonsOf(other), (await scene.json('status')).expedites]).toEqual([0, [], []]);
  expect(await scene.run('history', '--event', 'ExpediteExpired')).toContain(`lab-admin had expedited ${chosen.name}`);
});
