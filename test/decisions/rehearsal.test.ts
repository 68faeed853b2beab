/** gantry plan, and the status that has to agree with it. */
import { expect, test } from '@jest/globals';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { DAY, HOUR, MINUTE } from '../../domain/lib/time.js';
import { barePod, budget, deployment, webhook, workload } from '../../lab/machines/workloads.js';
import { setTimeout as sleep } from '../../lab/memory/timers.js';
import { inPool, NEW, pool } from '../support.js';
import { useMemoryLab } from './support.js';

const scene = useMemoryLab();
const SATURDAYS = { timeZone: 'Europe/Berlin', windows: [{ days: ['Sat'], start: '22:00', duration: '6h' }] };
const SATURDAY_NIGHT = Date.parse('2027-01-09T21:00:00Z');

async function withValues(text, act) {
  const directory = mkdtempSync(join(tmpdir(), 'gantry-values-'));
  writeFileSync(join(directory, 'values.yaml'), text);
  return act(join(directory, 'values.yaml')).finally(() => rmSync(directory, { recursive: true }));
}

test('a rehearsal gives each workload its verdict, worst first, and changes nothing', async () => {
  const [first] = await scene.fleet(3);
  await scene.lab.deploy(
    ...[deployment('web', 3), deployment('single', 1), workload('StatefulSet', 'db', 1)],
    ...[deployment('ledger', 1), budget('ledger', { maxUnavailable: 0 }), barePod('debug', first.name)],
    deployment('cache', 2, { spec: { volumes: [{ name: 'data', emptyDir: {} }] } }),
  );
  const writes = [];
  scene.lab.api.on(
    'change',
    ({ plural }) => plural !== 'leases' && plural !== 'bottlerocketshadows' && writes.push(plural),
  );
  const planned = await scene.json('plan', '--to', NEW);
  expect(planned.workloads.map(({ name, verdict }) => `${verdict} ${name}`)).toEqual([
    ...['LosesData cache', 'GoesDown db', 'Blocks debug', 'Blocks ledger', 'StaysUp single', 'StaysUp web'],
  ]);
  expect(planned.workloads[2]).toMatchObject({
    ...{ namespace: 'shop', kind: 'Pod', nodes: [first.name] },
    message: expect.stringMatching(/no controller[^]*\nNext: /),
  });
  expect(await scene.lab.cli('plan', '--to', `${NEW} `, '--exit-code')).toMatchObject({
    code: 3,
    stdout: expect.stringMatching(
      /^\d of 3 nodes would be updated by Wed 6 Jan[^]*\nStaysUp: shop\/single, shop\/web\n/,
    ),
  });
  expect(writes).toEqual([]);
});

test('the schedule follows windows, the order of pools and a soak, and names the approval that it assumes', async () => {
  const pools = [
    pool('test', { rollout: { canary: { nodes: 1, soak: '24h' } } }),
    pool('prod', { after: ['test'], rollout: { approval: 'required' } }),
  ];
  await scene.fleet([...inPool('test', 't'), ...inPool('prod', 'p1', 'p2')], { schedule: SATURDAYS, pools });
  await scene.run('pause');
  const { schedule, finish, assumptions } = await scene.json('plan', '--to', NEW);
  const weeks = (time) => Math.round((Date.parse(time) - SATURDAY_NIGHT) / MINUTE) / ((7 * DAY) / MINUTE);
  expect(schedule.map(({ pool: name, start }) => [name, weeks(start)])).toEqual([
    ['test', 0],
    ['prod', 1],
  ]);
  expect(finish).toBe(schedule[1].finish);
  expect(assumptions.join('\n')).toMatch(
    /ends the pause[^]*approves 1.10.0 for the pool prod .* Sun 10 Jan[^]*guesses/,
  );
});

test('proposed values are checked and tried, and the exit code refuses those that hurt', async () => {
  const [machine] = await scene.fleet(2);
  await scene.lab.deploy(deployment('single', 1));
  const tried = (text, ...args) =>
    withValues(text, (file) => scene.lab.cli('plan', '--values', file, '--exit-code', ...args));
  expect(await tried('rollout:\r\n  maxConcurrent: 1\r\n')).toMatchObject({
    code: 0,
    stdout: expect.stringContaining('1.10.0 comes out now'),
  });
  expect(await tried('drain: {surge: false}')).toMatchObject({
    code: 3,
    stdout: expect.stringContaining('GoesDown: Deployment shop/single'),
  });
  const oneIsPinned = 'drain: {surge: false}\npools: [{name: gpu, selector: gpu=true, updates: {version: 1.9.0}}]';
  for (const hurts of [oneIsPinned, 'rollout: {maxConcurrent: 0}', 'scheduler_cron_expression: "0-9 0 15 * * * *"'])
    expect([hurts, (await tried(hurts)).code]).toEqual([hurts, 3]);
  expect(await tried('drain: {surj: false}')).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('did you mean drain.surge'),
  });
  expect(await tried('', '--to', 'next')).toMatchObject({ code: 2, stderr: expect.stringContaining('--to is "next"') });
  expect(machine.reboots).toBe(0);
});

test('a workload whose evictions a webhook judges is Unknown', async () => {
  await scene.fleet(2);
  await scene.lab.deploy(deployment('web', 2));
  await scene.lab.apply(webhook('guard', 'CREATE', 'pods/eviction', { failurePolicy: 'Ignore' }));
  expect((await scene.json('plan', '--to', NEW)).workloads).toMatchObject([{ name: 'web', verdict: 'Unknown' }]);
});

test('the times come from past updates, and the status takes its estimate from the rehearsal', async () => {
  const machines = await scene.fleet(2);
  scene.release();
  await scene.updated(machines);
  await scene.lab.gantry.configure({ schedule: SATURDAYS });
  await sleep(MINUTE);
  scene.release('1.11.0');
  for (const machine of machines) await scene.reports(machine, 'OutsideWindow');
  const [{ estimatedFinish }, { finish, assumptions }] = [await scene.json('status'), await scene.json('plan')];
  expect([estimatedFinish, assumptions]).toEqual([finish, [expect.stringContaining("this cluster's 2 past updates")]]);
  expect(Date.parse(finish) - SATURDAY_NIGHT).toBeGreaterThan(0);
  expect(Date.parse(finish) - SATURDAY_NIGHT).toBeLessThan(HOUR / 60);
  await scene.run('pause');
  expect((await scene.json('status')).estimatedFinish).toBeNull();
});

test('no finish is promised while a node is lost', async () => {
  const [lost] = await scene.fleet(1, {
    reboot: { nodeTimeout: '10s' },
    rollout: { maxConcurrent: 2, maxFailures: 5 },
  });
  scene.release({ version: NEW, defect: 'neverBoots' });
  await scene.reports(lost, 'NodeLost');
  await scene.lab.gantry.configure({ schedule: SATURDAYS, rollout: { maxConcurrent: 2, maxFailures: 5 } });
  const [other] = await scene.lab.addMachines(1);
  await scene.reports(other, 'OutsideWindow');
  expect((await scene.json('status')).estimatedFinish).toBeNull();
});
