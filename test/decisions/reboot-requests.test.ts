import { expect, test } from '@jest/globals';
import { HostApi } from '../../agent/host-api.js';
import { barrier, inPool, NEW, OLD, pool } from '../support.js';
import { useMemoryLab } from './support.js';

const scene = useMemoryLab({ workers: 2 });

const requestEnds = () => scene.shows(['status'], 'the end of the request', ({ reboots }) => reboots.length === 0);

test('a reboot installs no denied version, rides on an update, and can be inspected and aborted', async () => {
  const { lab } = scene;
  const denying = pool('held', { updates: { deny: [NEW] } });
  const specs = [...inPool('held', 'armed', 'aborted'), { name: 'due' }];
  const [armed, aborted, due] = await scene.fleet(specs, {
    pools: [denying],
    hooks: lab.hooks.both('lb', '5m'),
    rollout: { maxConcurrent: 3 },
  });
  lab.hooks.answer = ({ node, stage }) => ({ status: node === 'aborted' && stage === 'beforeDrain' ? 202 : 200 });
  await lab.setPaused(true);
  scene.release();
  await scene.reports(due, 'Paused');
  await scene.reports(aborted, 'ReleaseDenied');
  const owner = new HostApi(armed.files.socketPath, lab.signal);
  for (const action of ['refresh', 'prepare', 'activate']) await owner.act(action, performance.now() + 60_000);
  await scene.reports(armed, 'Armed');

  expect(await lab.cli('reboot', 'du', '--reason', 'x')).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('did you mean due?'),
  });
  expect(await scene.run('reboot', '--all', '--reason', 'sysctl')).toContain(': Paused');
  await lab.setPaused(false);
  await scene.until('the cordon', () => scene.cordoned(aborted));
  await scene.until('the workflow', async () =>
    (await scene.workflow('query', aborted, '--name', 'status')).includes('Draining'),
  );
  expect(await scene.run('abort', 'aborted', '--reason', 'busy')).toContain(
    'it is not rebooted unless gantry reboot asks again',
  );
  await requestEnds();
  await scene.givenBack(aborted);
  await scene.reports(aborted, 'ReleaseDenied');
  expect([armed, aborted, due].map(({ reboots, host }) => `${reboots} ${host.version}`)).toEqual([
    `1 ${OLD}`,
    `0 ${OLD}`,
    `1 ${NEW}`,
  ]);
  expect((await scene.json('history', '--event', 'Aborted')).entries).toMatchObject([
    { node: 'aborted', by: 'lab-admin', reason: 'busy' },
  ]);
});

test('a node that does not return stops the request, and counts against no release', async () => {
  const { lab } = scene;
  const machines = await scene.fleet(3, { reboot: { nodeTimeout: '15s' } });
  const boot = barrier();
  for (const { faults } of machines) faults.before = (step) => (step === 'boot' ? boot.wait() : undefined);
  await scene.run('reboot', '--all', '--reason', 'sysctl');
  await scene.shows(['status'], 'the stop', ({ reboots }) => reboots[0].stopped);
  const [lost] = machines.filter(({ reboots }) => reboots > 0);
  const others = machines.filter((one) => one !== lost);
  boot.open();
  await scene.givenBack(lost);
  for (const one of others)
    expect((await scene.reports(one, 'RebootStopped')).message).toContain(`${lost.name} did not come back`);
  expect([others.map(({ reboots }) => reboots), scene.judgedVersions()]).toEqual([[0, 0], []]);

  await lab.gantry.configure({});
  expect(await scene.run('reboot', '--resume')).toContain('Lifted the stop of the reboots.');
  await requestEnds();
  expect(machines.map(({ reboots }) => reboots)).toEqual([1, 1, 1]);
});
