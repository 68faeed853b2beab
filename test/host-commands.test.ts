/** What becomes of the one command that a shadow holds. */
import { describe, expect, test } from '@jest/globals';
import { activate } from '../activities/node/activate.js';
import { postCommand } from '../activities/node/agent-commands.js';
import { finish } from '../activities/node/finish.js';
import { allowRetry, nextStep } from '../activities/node/next-step.js';
import { stage } from '../activities/node/stage.js';
import { prepareUninstall } from '../cli/uninstall.js';
import { DAY, iso, MINUTE } from '../domain/lib/time.js';
import { eventually } from '../lab/support/wait.js';
import { catchUp, cordonStep, grant, memoryFleet, planned, reasons, run } from './memory.js';

const A = { nodeName: 'a' };

describe('an owed disarm', () => {
  /** The activation landed, the attempt failed, and the host would not deactivate. */
  async function owing() {
    const { fleet, worker, cli } = await memoryFleet(['a']);
    const [attempt] = await grant(worker);
    for (const step of [cordonStep, activate]) await run(step, worker, attempt);
    fleet.agentsAnswer = false;
    const id = `${attempt.id}-disarm`;
    const finished = finish(worker, attempt, { reason: 'ActivateFailed', message: 'late', retry: 'backoff' });
    await eventually('the disarm', () => fleet.shadow('a').spec.command.id === id);
    fleet.patchShadow('a', { status: { result: { id, state: 'failed', error: 'no egress' } } });
    await finished;
    await grant(worker);
    fleet.now += 6 * MINUTE;
    const node = await worker.kube.records.readNode('a');
    const send = (action, bootId = node.bootId) =>
      postCommand(worker, node, { id: action, action, version: '1.10.0', bootId, expiresAt: fleet.now + MINUTE });
    return { fleet, worker, cli, id, send, command: () => fleet.shadow('a').spec.command };
  }

  test.each([
    ['check', 'boot-1'],
    ['stage', 'boot-1'],
    ['reboot', 'boot-1'],
    ['disarm', 'boot-0'],
    ['activate', 'boot-0'],
  ])('is not replaced by %s %s', async (...sent) => {
    const { id, send, command } = await owing();
    expect([await send(...sent), command().id]).toEqual([false, id]);
  });

  test('is replaced by an activation', async () => {
    expect(await (await owing()).send('activate')).toBe(true);
  });

  test('does not expire, even when a brief disarm takes its place', async () => {
    const { fleet, send, command } = await owing();
    expect(await send('disarm')).toBe(true);
    fleet.now += 3650 * DAY;
    expect([await send('stage'), command().action]).toEqual([false, 'disarm']);
  });

  test('ends with its boot', async () => {
    const { fleet, worker, command } = await owing();
    fleet.patchNode('a', { status: { nodeInfo: { bootID: 'boot-2' } } });
    await allowRetry(worker, A, 'retry');
    expect(command()).toMatchObject({ action: 'check', bootId: 'boot-2' });
  });

  test('holds the next download back until it is done', async () => {
    const { fleet, worker, id } = await owing();
    fleet.patchShadow('a', { status: { mayStage: '1.10.0' } });
    expect([await reasons(worker), await nextStep(worker, A)]).toEqual([{ a: 'Armed' }, { step: 'wait' }]);
    fleet.patchShadow('a', { status: { result: { id, state: 'done' }, host: { armed: false } } });
    expect([await reasons(worker), (await nextStep(worker, A)).step]).toEqual([{ a: 'Staging' }, 'stage']);
  });

  test('stops an uninstall, which would remove the agent', async () => {
    const { fleet, cli, id } = await owing();
    await catchUp(cli);
    const impatient = { ...cli, now: () => (fleet.now += MINUTE) };
    expect(await prepareUninstall(impatient)).toMatchObject({
      exitCode: 1,
      text: expect.stringContaining('a: its host may still have 1.10.0 activated'),
    });
    fleet.patchShadow('a', { status: { result: { id, state: 'done' } } });
    await catchUp(cli);
    expect((await prepareUninstall(impatient)).exitCode).toBe(0);
  });
});

test.each([
  [
    'Starting update to 1.10.0 Failed writing update data to disk: Failed to fetch https://x/1.10.0-root.ext4.lz4',
    '\nNext: The host could not fetch the image, and its disk is not at fault. Check that the node has egress to updates.targets-base-url, and that a mirror holds the images as well as the metadata.',
  ],
  [
    'Failed writing update data to disk: No space left on device',
    "\nNext: The host cannot write to its disk. Look at the node's free space.",
  ],
  ['prepare answered 404: Previously chosen Update no longer exists', ''],
])('a download that fails with "%s" is reported in those words', async (error, advice) => {
  const { fleet, worker } = await memoryFleet(['a']);
  fleet.agentsAnswer = false;
  fleet.patchShadow('a', { status: { tally: null, mayStage: '1.10.0', mayStageSince: iso(fleet.now) } });
  const staged = stage(worker, A, 'download');
  await eventually('the command', () => fleet.shadow('a').spec.command);
  fleet.patchShadow('a', { status: { result: { id: 'download', state: 'failed', error } } });
  await staged;
  const { reason, message } = (await planned(worker)).nodes[0].status;
  expect([reason, message.split('\nThe next try')[0]]).toEqual([
    'StageFailed',
    `1.10.0 could not be downloaded, and the node was not disturbed: ${error}${advice}`,
  ]);
});
