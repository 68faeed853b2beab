import { expect, test } from '@jest/globals';
import { expendablePod, budget, deployment } from '../../lab/machines/workloads.js';
import { barrier, OPT_IN } from '../support.js';
import { useMemoryLab } from './support.js';

const scene = useMemoryLab({ workers: 2 });

test('status, explain, plan and doctor each name the stuck node, the cause and the next command', async () => {
  const { lab } = scene;
  const [blocked, waiting] = await scene.fleet(2, { drain: { trialTimeout: '0s' }, rollout: { maxConcurrent: 0 } });
  await lab.deploy(deployment('ledger', 1, { near: blocked.name }), budget('ledger', { maxUnavailable: 0 }));
  scene.release();
  await scene.reports(blocked, 'DrainBlocked');
  await lab.apply({
    apiVersion: 'v1',
    kind: 'Node',
    metadata: { name: 'ghost', labels: { [OPT_IN]: '2.0.0' } },
    status: { conditions: [{ type: 'Ready', status: 'True' }] },
  });
  await scene.staged(waiting);
  await scene.reports(waiting, 'Queued');

  const status = (await lab.cli('status')).stdout;
  expect(status).toMatch(
    new RegExp(
      `^2 nodes need attention\\.\nProgress: 0 of 3 up to date, 1 waiting\nWindows: +always open\n\nNODE.*\nghost .*AgentMissing.*\n${blocked.name} .*DrainBlocked`,
    ),
  );
  expect(status).toContain('Next: kubectl -n shop describe pdb ledger');
  expect(status).not.toContain('\u001b');
  expect((await lab.cli('explain', blocked.name)).stdout).toMatch(
    /is Blocked \(DrainBlocked\) since [^]*describe pdb ledger[^]*troubleshooting\.md#drainblocked[^]*UpToDate\n[^]*DrainBlocked/,
  );
  expect(await lab.cli('explain', `${blocked.name}x`)).toMatchObject({
    code: 2,
    stderr: expect.stringContaining(`the nearest names are ${blocked.name}`),
  });

  const stateBefore = lab.world.configMaps.get('gantry-state').resourceVersion;
  expect(await scene.json('plan')).toMatchObject({
    order: [waiting.name],
    nodes: expect.arrayContaining([expect.objectContaining({ name: blocked.name, reason: 'DrainBlocked' })]),
  });
  expect(lab.world.configMaps.get('gantry-state').resourceVersion).toBe(stateBefore);

  const doctor = await lab.cli('doctor', '-o', 'json');
  const levels = Object.fromEntries(JSON.parse(doctor.stdout).checks.map(({ name, level }) => [name, level]));
  expect([doctor.code, levels]).toMatchObject([
    3,
    { agents: 'fail', budgets: 'warn', labels: 'warn', temporal: 'ok', brupop: 'ok' },
  ]);
  expect(JSON.parse(doctor.stdout).verdict).toMatch(/^\d problems? found, with \d warnings\.$/);
});

test('abort gives a node back and keeps it on its version until a retry', async () => {
  const { lab } = scene;
  const [machine] = await scene.fleet(1, { rollout: { retryBackoff: '1s' } });
  await lab.deploy(expendablePod('slow', machine.name));
  const stopping = barrier();
  machine.faults.before = (step) => (step === 'stopPod' ? stopping.wait() : undefined);
  scene.release();
  await scene.until('the drain', () => stopping.reached);
  expect(await lab.cli('abort', machine.name)).toMatchObject({
    code: 0,
    stdout: expect.stringContaining('aborted and in service'),
  });
  expect(scene.cordoned(machine)).toBe(false);
  stopping.open();
  expect((await scene.reports(machine, 'Aborted')).message).toBe(
    `lab-admin aborted the update.\nTo try again: gantry retry ${machine.name}`,
  );
  expect(await scene.json('retry', '--all')).toMatchObject({ nodes: [], left: [{ name: machine.name }] });
  expect((await scene.json('retry', machine.name)).nodes).toEqual([
    expect.objectContaining({ name: machine.name, ok: true }),
  ]);
  await scene.updated(machine);
});

test('Gantry does not run beside a live Brupop', async () => {
  const [machine] = await scene.fleet(1);
  const brupop = deployment('brupop', 1, { labels: { 'brupop.bottlerocket.aws/component': 'brupop-controller' } });
  await scene.lab.deploy(brupop);
  scene.release();
  expect((await scene.reports(machine, 'BrupopRunning')).message).toContain('helm uninstall');
  expect(machine.host.commands).not.toContain('prepare');
  await scene.lab.remove(brupop);
  await scene.updated(machine);
});

test('doctor does not count a worker that an upgrade is stopping as one that is not Ready', async () => {
  const { lab } = scene;
  const [machine] = await scene.fleet(1);
  const labels = { 'app.kubernetes.io/name': 'gantry', 'app.kubernetes.io/component': 'worker' };
  const options = { namespace: 'gantry', labels, behaviour: 'unready', stopMs: 20_000 };
  const level = async () =>
    JSON.parse((await lab.cli('doctor', '-o', 'json')).stdout).checks.find(({ name }) => name === 'pods').level;
  await lab.apply(expendablePod('old-worker', machine.name, options));
  await scene.until('the pod to run', () =>
    lab.world.pods.all().some(({ name, status }) => name === 'old-worker' && status.phase === 'Running'),
  );
  expect(await level()).toBe('fail');
  await lab.plane.admin.create('/api/v1/namespaces/gantry/pods/old-worker/eviction', {});
  expect([await level(), lab.world.pods.all().some(({ name }) => name === 'old-worker')]).toEqual(['warn', true]);
});
