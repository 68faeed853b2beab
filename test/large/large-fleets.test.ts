import { expect, test } from '@jest/globals';
import { budget, deployment } from '../../lab/machines/workloads.js';
import { NEW, OLD, useLab } from '../support.js';

const scene = useLab({ agents: 'shared', leaseSeconds: 20 });

const CANARY = { canary: { nodes: 1, soak: '2s', bake: '0s' } };
const on = (machines, version) => machines.filter(({ host }) => host.version === version);

test('a release that crashes workloads reaches at most two of 20 nodes, stays halted, and is rolled back', async () => {
  const { lab } = scene;
  const values = { rollout: CANARY, verify: { timeout: '5s' }, updates: { checkInterval: '3s' } };
  const machines = await scene.fleet(20, values);
  await lab.deploy(...['web', 'api'].flatMap((app) => [deployment(app, 20), budget(app)]));
  scene.release({ version: NEW, defect: 'crashesWorkloads' });
  expect((await scene.halted(machines)).message).toMatch(
    /^1\.10\.0 was halted at .*: shop\/(web|api)-\S+ keeps crashing on node-\d+, recovered on the old node node-\d+, and failed again on 1\.10\.0/,
  );
  await scene.until('the updates to end', () => machines.every((machine) => !scene.hold(machine)));
  const reached = on(machines, NEW);
  expect(reached.length).toBeLessThanOrEqual(2);

  const [waiting] = on(machines, OLD);
  const [worker] = lab.gantry.of('worker');
  await worker.stop('SIGTERM');
  await worker.start();
  await scene.reports(waiting, 'Halted');
  await scene.until('a retry', async () =>
    (await lab.cli('retry', waiting.name)).stdout.includes('retried; now Blocked (Halted)'),
  );
  expect((await lab.cli('status')).stdout).toMatch(/^Halted: 1\.10\.0 is not rolling out/);

  expect((await lab.cli('rollback')).stdout).toMatch(/^1\.10\.0 is now denied\. Rolling \d nodes? back to 1\.9\.0\./);
  await lab.gantry.configure({ ...values, drain: { crashLoopOverride: { enabled: true } } });
  await scene.updated(reached, OLD);
  await scene.reports(waiting, 'ReleaseDenied');
  expect([on(machines, OLD).length, machines.filter(({ reboots }) => reboots > 0)]).toEqual([20, reached]);
  await scene.until(
    'the workloads to recover',
    () => lab.podsOf('web').filter(({ status }) => status.containerStatuses?.[0].ready).length === 20,
  );
});

test('a release that does not boot reaches one of 20 nodes, the chosen canary; a newer one gets its own canary', async () => {
  const { lab } = scene;
  const specs = Array.from({ length: 20 }, (_, index) =>
    index === 7 ? { labels: { 'gantry.bottlerocket.aws/canary': 'true' } } : {},
  );
  const machines = await scene.fleet(specs, {
    rollout: { ...CANARY, maxConcurrent: 5 },
    reboot: { nodeTimeout: '3s' },
    updates: { checkInterval: '3s' },
  });
  const canary = machines[7];
  scene.release({ version: NEW, defect: 'neverBoots' });
  await scene.until('the canary to go down', () => canary.reboots === 1 && !canary.up);
  await canary.reportStatus(false);
  expect((await scene.halted(machines)).message).toContain(`the canary failed on ${canary.name} (NodeLost)`);
  expect(lab.observer.cordons.map(({ node }) => node)).toEqual([canary.name]);

  await lab.removeMachine(canary);
  scene.release('1.11.0');
  await scene.until(
    'the new canary',
    () => on(machines, '1.11.0').length > 0 && scene.state().releases['aws-k8s-1.34/1.11.0'].canaries.amd64?.soakFrom,
  );
  expect(lab.observer.peakOut).toBe(1);
});

test('a good release beside an always-broken workload is not halted', async () => {
  const machines = await scene.fleet(20, { rollout: CANARY, updates: { checkInterval: '3s' } });
  await scene.lab.deploy(deployment('web', 20), budget('web'), deployment('wreck', 6, { behaviour: 'crashloop' }));
  scene.release();
  await scene.updated(machines, NEW, 150_000);
  expect(Object.values(scene.state().releases)).toEqual([
    expect.objectContaining({
      tried: 20,
      failures: [],
      canaries: { amd64: expect.objectContaining({ passedAt: expect.any(String) }) },
    }),
  ]);
});

test('the limit holds when 100 nodes are labelled at once, and across a restart of the worker', async () => {
  const { lab } = scene;
  const values = { rollout: { maxConcurrent: '20%' }, updates: { checkInterval: '10m' } };
  scene.release();
  const machines = await scene.fleet(
    Array.from({ length: 100 }, () => ({ labelled: false })),
    values,
  );
  await Promise.all(
    machines.map((machine) => lab.label(machine, { 'bottlerocket.aws/updater-interface-version': '2.0.0' })),
  );
  await scene.until('some reboots', () => machines.filter(({ reboots }) => reboots > 0).length >= 30, 150_000);
  const [worker] = lab.gantry.of('worker');
  await worker.stop('SIGTERM');
  await worker.start();
  await scene.updated(machines, NEW, 200_000);
  expect(lab.observer.peakOut).toBeGreaterThan(5);
  expect(new Set(machines.map(({ reboots }) => reboots))).toEqual(new Set([1]));
}, 400_000);
