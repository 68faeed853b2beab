import { expect, test } from '@jest/globals';
import { deployment } from '../../lab/machines/workloads.js';
import { ALL_AT_ONCE, NEW, OLD } from '../support.js';
import { useMemoryLab } from './support.js';

const scene = useMemoryLab();

const lockOf = ({ host }) => host.settings['version-lock'];

test("a pin works upwards and downwards in its own transaction, and the owner's lock returns when it is lifted", async () => {
  const { lab } = scene;
  lab.repository.reset('1.8.0', OLD, NEW, '1.11.0');
  const locked = { version: '1.11.0', prepare: ({ host }) => host.setLock('v1.11.0') };
  const pending = { prepare: ({ host }) => host.transactions.set('default', { 'ignore-waves': true }) };
  const [down, up] = await scene.fleet([locked, pending], { rollout: ALL_AT_ONCE, updates: { version: NEW } });
  await scene.updated([down, up]);
  expect([lockOf(down), lockOf(up), up.host.settings['ignore-waves']]).toEqual(['v1.10.0', 'v1.10.0', false]);

  await lab.gantry.configure({ updates: { version: '1.99.0' } });
  await scene.reports(up, 'PinNotVisible', 'Blocked');
  await lab.gantry.configure({ updates: { deny: ['1.11.0'] } });
  await scene.until('the locks to return', () => lockOf(down) === 'v1.11.0' && lockOf(up) === 'latest');
  await scene.reports(up, 'ReleaseDenied');
  await scene.until('the record to go', () => lab.world.shadows.all().every(({ spec }) => !spec.settings));
});

test('a denied or young release does not starve the fleet, and a node says when its wave has not come', async () => {
  const { lab } = scene;
  const [early, late] = await scene.fleet(2, { updates: { deny: ['1.11.0'], minReleaseAge: '1h' } });
  scene.release({ version: NEW, wave: [early.name] });
  expect((await scene.reports(early, 'ReleaseTooYoung')).message).toContain(`${NEW} reaches updates.minReleaseAge at`);
  await scene.reports(late, 'AwaitingWave');
  scene.release('1.11.0');
  await scene.reports(late, 'ReleaseDenied');
  await lab.gantry.configure({ updates: { deny: ['1.11.0'], ignoreWaves: true } });
  await scene.updated([early, late]);
  await scene.until('the locks to return', () => lockOf(early) === 'latest' && lockOf(late) === 'latest');
  expect([early.host.activated, late.host.activated]).toEqual([[NEW], [NEW]]);
});

test('between checks, a retry finds a new release, and ignoreWaves takes effect on a host that renders it late', async () => {
  const { lab } = scene;
  const updates = { checkInterval: '1h' };
  const [machine] = await scene.fleet(1, { updates });
  expect((await lab.cli('retry', machine.name)).stdout).toBe(`${machine.name}: retried; now UpToDate\n`);
  scene.release();
  expect((await lab.cli('retry', machine.name)).stdout).not.toContain('UpToDate');
  await scene.updated(machine);

  machine.host.faults.renderMs = 1500;
  scene.release({ version: '1.11.0', wave: [] });
  await lab.gantry.configure({ updates: { ...updates, ignoreWaves: true } });
  await scene.updated(machine, '1.11.0');
});

test('a pin that the host commits but does not apply is reported as that, and is committed again', async () => {
  const { lab } = scene;
  lab.repository.reset('1.8.0', OLD);
  const [machine] = await scene.fleet(1);
  machine.host.faults.renderMs = 'never';
  await lab.gantry.configure({ updates: { version: '1.8.0' } });
  await scene.until('the cause', () => scene.status(machine).reason === 'SettingNotApplied', 40_000);
  machine.host.faults = {};
  await scene.updated(machine, '1.8.0');
});

test('a release that appears during the download, or is withdrawn during the drain, is never activated', async () => {
  const { lab } = scene;
  const [machine] = await scene.fleet(1, { updates: { deny: ['1.11.0'] } });
  machine.host.faults.before = (command) => void (command === 'prepare' && scene.release('1.11.0'));
  scene.release();
  await scene.updated(machine);
  expect([machine.host.activated, machine.host.commands.filter((command) => command === 'prepare').length]).toEqual([
    [NEW],
    2,
  ]);

  machine.host.faults = {};
  await lab.deploy(deployment('web', 1));
  machine.faults.before = (step) => void (step === 'stopPod' && lab.repository.withdraw('1.12.0'));
  scene.release('1.12.0');
  await scene.until('the second attempt to end', () => scene.cordonsOf(machine)[1]?.until);
  expect([machine.host.activated, machine.reboots]).toEqual([[NEW], 1]);
});

test('two nodes in a row that vanish while rebooting halt a release, until it is resumed', async () => {
  const { lab } = scene;
  const machines = await scene.fleet(4);
  scene.release({ version: NEW, defect: 'neverBoots' });
  for (let vanished = 0; vanished < 2; vanished++) {
    const down = await scene.until('a reboot', () =>
      [...lab.machines.values()].find((one) => !one.up && scene.isKnownToReboot(one)),
    );
    await lab.removeMachine(down);
  }
  const left = machines.filter(({ reboots }) => reboots === 0);
  expect((await scene.halted(left)).message).toContain('were deleted while rebooting into it');
  expect(left).toHaveLength(2);
  scene.release(NEW);
  expect((await lab.cli('resume', '--allow', '1.10.0')).stdout).toBe('Lifted the halt of 1.10.0.\n');
  await scene.updated(left);
});
