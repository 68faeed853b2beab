import { expect, test } from '@jest/globals';
import { toolPath } from '../../lab/support/tools.js';
import { budget, deployment, workload } from '../../lab/machines/workloads.js';
import { NEW, OLD, OPT_IN, useLab } from '../support.js';

const scene = useLab({ workers: 2, apiservers: 2 });

test('with no labelled node, status says so and gives the label command', async () => {
  await scene.fleet([{ labelled: false }]);
  const { stdout, code } = await scene.lab.cli('status');
  expect(stdout).toContain(`No node is labelled for Gantry.\nNext: kubectl label node NODE ${OPT_IN}=2.0.0`);
  expect(code).toBe(0);
});

test('labelled nodes are updated with one reboot each, and the others are left alone', async () => {
  const { lab } = scene;
  scene.release({ version: NEW, wave: [] });
  const [current, unlabelled, ...due] = await scene.fleet([{ version: NEW }, { labelled: false }, {}, {}, {}, {}], {
    rollout: { maxConcurrent: 2 },
  });
  await lab.deploy(deployment('web', 6), budget('web'), workload('DaemonSet', 'logs', undefined));
  due[0].host.faults.reboot = 'noReply';
  scene.release();
  await scene.updated(due);

  expect(due.map(({ reboots, host }) => [reboots, host.version])).toEqual(due.map(() => [1, NEW]));
  expect([current.reboots, unlabelled.reboots, scene.cordonsOf(current), unlabelled.host.commands]).toEqual([
    0,
    0,
    [],
    [],
  ]);
  expect(lab.observer.peakOut).toBe(2);
  expect(due[0].host.commands.filter((command) => command !== 'refresh')).toEqual(['prepare', 'activate', 'reboot']);
  expect(due[0].host.lockedReplies).toBeGreaterThan(0);

  await scene.until('the last check', () => due.every((machine) => scene.status(machine).phase === 'UpToDate'));
  const [header, row] = (await lab.kubectl('-n', 'gantry', 'get', 'brs', `brs-${due[0].name}`)).split('\n');
  expect(header.split(/ {2,}/)).toEqual([
    'NAME',
    'STATE',
    'VERSION',
    'TARGET STATE',
    'TARGET VERSION',
    'CRASH COUNT',
    'PHASE',
    'REASON',
    'POOL',
  ]);
  expect(row.trim().split(/ +/)).toEqual([`brs-${due[0].name}`, 'Idle', NEW, 'Idle', '0', 'UpToDate', 'default']);
  await lab.kubectl('-n', 'gantry', 'wait', 'brs', '--all', '--for=condition=UpToDate');
  expect((await scene.json('status')).nodes).toContainEqual(
    expect.objectContaining({
      name: due[0].name,
      version: NEW,
      targetVersion: NEW,
      phase: 'UpToDate',
      reason: null,
      message: '',
    }),
  );
  expect((await lab.cli('status')).stdout).toMatch(/^All 5 nodes are up to date\.\n/);

  const steps = ['Cordoned', 'Succeeded'];
  expect((await lab.events(due[1])).map(({ reason }) => reason).sort()).toEqual(steps.map((step) => `Update${step}`));
  await scene.until('the workflows to end', async () =>
    (await lab.temporalCli('workflow', 'count', '-q', 'ExecutionStatus = "Running"')).includes('Total: 1\n'),
  );

  const logs = ['worker-1', 'worker-2', 'apiserver-1', `agent-on-${due[0].name}`]
    .map((name) => lab.supervisor.readLog(name))
    .join('');
  const entries = logs
    .trim()
    .split('\n')
    .map((line) => JSON.parse(line));
  expect(entries).toContainEqual(
    expect.objectContaining({ node: due[0].name, workflowId: `node-update-${due[0].name}`, msg: 'uncordoned' }),
  );
  expect(logs).not.toMatch(/eyJ|PRIVATE KEY/);
  expect(Math.max(...entries.map((entry) => JSON.stringify(entry).length))).toBeLessThan(500);
});

test("a new node's agent outlasts a held update lock, a missing apiserver and a deleted shadow", async () => {
  const { lab } = scene;
  const apiservers = lab.gantry.of('apiserver');
  await Promise.all(apiservers.map((apiserver) => apiserver.stop()));
  scene.release();
  const [machine] = await lab.addMachines([{ prepare: ({ host }) => (host.faults.locked = true) }]);
  const agent = await scene.until(
    'the agent to miss the apiserver',
    () => lab.agentOf(machine)?.daemon?.log.includes('cannot report') && lab.agentOf(machine),
  );
  await Promise.all(apiservers.map((apiserver) => apiserver.start()));
  await scene.reports(machine, 'Checking');
  await scene.until('the lock to be met', () => machine.host.lockedReplies > 3);

  const { uid } = lab.world.shadows.get(`brs-${machine.name}`);
  await lab.kubectl('-n', 'gantry', 'delete', 'brs', `brs-${machine.name}`, '--wait=false');
  await scene.until('a new shadow', () => (lab.world.shadows.get(`brs-${machine.name}`)?.uid ?? uid) !== uid);
  machine.host.faults.locked = false;
  await scene.updated(machine);
  expect(agent.crashes).toBe(0);
});

test('a host that cannot reach the repository, or is locked, says so and then recovers by itself', async () => {
  const [cutOff, locked] = await scene.fleet([{}, { prepare: ({ host }) => host.setLock(`v${OLD}`) }]);
  cutOff.host.faults.noEgress = true;
  const { message } = await scene.reports(cutOff, 'UpdateCheckFailed', 'Blocked');
  expect(message).toMatch(/Metadata error: Failed to fetch https:[^]*egress/);
  scene.release();
  expect((await scene.reports(locked, 'VersionLocked')).message).toContain(
    `version-lock is ${OLD}, so it does not take ${NEW}`,
  );
  expect(await scene.lab.cli('status', '--exit-code')).toMatchObject({
    code: 3,
    stdout: expect.stringMatching(/^1 node needs attention\./),
  });

  cutOff.host.faults.noEgress = false;
  await scene.updated(cutOff);
  expect([locked.reboots, locked.host.settings['version-lock']]).toEqual([0, `v${OLD}`]);
});

test('each account has no more rights than its job needs', async () => {
  const can = async (account, ...request) => {
    const args = ['auth', 'can-i', ...request, `--as=system:serviceaccount:gantry:gantry-${account}`];
    return (await scene.lab.supervisor.run({ command: toolPath('kubectl'), args, env: scene.lab.env })).stdout.trim();
  };
  expect(await can('worker', 'patch', 'nodes')).toBe('yes');
  for (const request of [
    ['worker', 'delete', 'pods', '-n', 'shop'],
    ['worker', 'get', 'secrets', '-n', 'gantry'],
    ['worker', 'patch', 'configmaps/gantry-config', '-n', 'gantry'],
    ['apiserver', 'patch', 'nodes'],
    ['apiserver', 'patch', 'brs', '-n', 'gantry'],
    ['agent', 'get', 'brs', '-n', 'gantry'],
  ]) {
    expect([request, await can(...request)]).toEqual([request, 'no']);
  }
});
