import { expect, test } from '@jest/globals';
import { readFileSync } from 'node:fs';
import { budget, deployment } from '../../lab/machines/workloads.js';
import { scrapeWorkers } from '../prometheus.js';
import { inPool, NEW, OLD, pool, useLab, windowIn } from '../support.js';

const scene = useLab({ workers: 2 });

const today = (days) => new Date(Date.now() + days * 86_400_000).toISOString().slice(0, 10);
const reasons = (obstacles) => obstacles.map(({ reason }) => reason);

const run = (...args) => scene.run(...args);

/** Every query of the dashboard, with its variables as Grafana fills them in. Returns those that found nothing. */
async function emptyQueries(prometheus, start) {
  const { panels, templating } = JSON.parse(readFileSync('helm/dashboard.json', 'utf8'));
  const series = templating.list.flatMap(({ query }) => /^label_values\((.*), \w+\)$/.exec(query)?.[1] ?? []);
  const empty = [];
  for (const expr of [...series, ...panels.flatMap(({ targets }) => targets.map((target) => target.expr))]) {
    const query = expr.replaceAll('$job', 'gantry').replaceAll('$pool', '.*');
    const { result } = await prometheus.ask('query_range', { query, start, end: Date.now() / 1000, step: 0.5 });
    if (!result.some(({ values }) => values.some(([, value]) => Number(value) > 0))) empty.push(expr);
  }
  return empty;
}

test('a fix is everywhere by Friday night with commands alone, and Monday has the proof', async () => {
  const { lab } = scene;
  const start = Date.now() / 1000;
  const prometheus = await scrapeWorkers(lab);
  const machines = await scene.fleet([...inPool('test', 't1'), ...inPool('prod', 'p1', 'p2', 'p3', 'p4')], {
    clusterName: 'prod-eu',
    updates: { minReleaseAge: '7d', deadline: '5s' },
    schedule: { ...windowIn(6), freezes: [{ from: today(-1), until: today(1) }] },
    rollout: { canary: { nodes: 1, soak: '1d' } },
    pools: [
      pool('test'),
      pool('prod', { after: ['test'], rollout: { approval: 'required' }, hooks: lab.hooks.both('lb') }),
    ],
  });
  const [tester, ...prod] = machines;
  const drainedByHand = prod[3];
  await lab.cordonByHand(drainedByHand);
  await lab.deploy(deployment('web', 8), budget('web', { maxUnavailable: 6 }));

  // The fix comes out, and its wave reaches one host.
  scene.release({ version: NEW, wave: [tester.name] });
  await scene.until('the overdue alert', async () =>
    (await prometheus.alerts()).some(
      ({ labels, state }) => labels.alertname === 'GantryNodesOverdue' && state === 'firing',
    ),
  );
  expect(await lab.cli('status', '--exit-code')).toMatchObject({
    code: 3,
    stdout: expect.stringMatching(/^5 nodes are overdue\./),
  });

  const lifted = ['AwaitingWave', 'ReleaseTooYoung', 'AwaitingPool', 'OutsideWindow'];
  const [row] = (await scene.json('expedite', 'p4', '--dry-run')).nodes;
  expect([reasons(row.lifted), reasons(row.obstacles)]).toEqual([lifted, ['AwaitingApproval', 'Cordoned']]);
  const all = [...lifted, 'AwaitingApproval', 'Cordoned'].sort();
  expect(reasons((await scene.json('explain', 'p4')).obstacles).sort()).toEqual(all);
  expect(reasons((await scene.json('plan')).nodes.find(({ name }) => name === 'p4').obstacles).sort()).toEqual(all);
  expect(scene.state().expedites).toBeUndefined();

  await run('pause', '--reason', '=1+1');
  await run('expedite', '--for', '1h', '--reason', 'CVE-2027-1234', '--soak', '2s', '--max-concurrent', '3');
  expect(await run('status')).toMatch(/Expedite: all nodes until .*, by lab-admin: CVE-2027-1234/);
  await scene.reports(tester, 'Paused');
  await Promise.all(prod.map((one) => scene.reports(one, 'AwaitingApproval')));
  expect(scene.cordonsOf(tester)).toEqual([]);
  await run('resume', '--reason', 'go');
  await run('approve', NEW, '--reason', 'CHG-7');
  await scene.updated([tester, ...prod.slice(0, 3)]);
  await scene.reports(drainedByHand, 'Cordoned');
  await scene.until(
    'the gauge',
    async () => (await prometheus.ask('query', { query: 'gantry_node_needs_attention' })).result[0],
  );
  expect((await scene.json('status')).counts).toMatchObject({ upToDate: 4, overdue: 1 });
  await lab.cordonByHand(drainedByHand, false);
  await scene.updated(machines);
  expect(new Set(lab.hooks.calls.map(({ node }) => node)).size).toBe(4);

  // The fix also needs a kernel setting, on the nodes of one pool.
  await run('reboot', '--pool', 'prod', '--reason', 'kernel.unprivileged_bpf_disabled');
  await scene.until('the reboots', () => prod.some(({ reboots }) => reboots > 1) && !scene.state().rebootRequests);
  expect(machines.map(({ reboots, host }) => `${reboots} ${host.version}`)).toEqual([
    `1 ${NEW}`,
    ...Array(4).fill(`2 ${NEW}`),
  ]);
  expect(lab.hooks.of('p1', 'afterUncordon').map(({ outcome }) => outcome)).toEqual(['Updated', 'Rebooted']);
  expect(lab.observer.peakOut).toBe(3);
  await run('expedite', '--cancel');
  await scene.until("the hosts' settings", () => machines.every(({ host }) => !host.settings['ignore-waves']));
  await scene.until('a green status', async () => (await lab.cli('status', '--exit-code')).code === 0);
  expect(await emptyQueries(prometheus, start)).toEqual([]);
  await prometheus.stop();

  // Over the weekend a node is replaced, the workers are killed, and Temporal loses its database.
  await lab.removeMachine(prod[0]);
  await scene.until('the history to be written', async () => (await run('history', '--event', 'left')).includes('p1'));
  const { entries } = await scene.json('history');
  await scene.until('the log lines', () => !scene.state().history);
  const logged = lab.gantry.of('worker').flatMap(({ daemon }) => daemon.log.match(/"history":\{/g) ?? []);
  expect(logged).toHaveLength(entries.length);
  await Promise.all(lab.gantry.of('worker').map((worker) => worker.stop('SIGKILL')));
  await lab.temporal.loseDatabase();
  await lab.temporal.start(lab.options.temporalStorage);
  await Promise.all(lab.gantry.of('worker').map((worker) => worker.start()));
  await lab.gantry.whenReady();

  expect((await scene.json('history', '--since', '90d')).entries).toEqual(entries);
  expect(entries.filter(({ by, node }) => by && !node).map(({ event, by, reason }) => [event, by, reason])).toEqual([
    ['Paused', 'lab-admin', '=1+1'],
    ['Expedited', 'lab-admin', 'CVE-2027-1234'],
    ['Resumed', 'lab-admin', 'go'],
    ['Approved', 'lab-admin', 'CHG-7'],
    ['RebootRequested', 'lab-admin', 'kernel.unprivileged_bpf_disabled'],
    ['ExpediteCancelled', 'lab-admin', null],
  ]);
  expect((await scene.json('history', '--node', 'p1')).entries).toMatchObject([
    { event: 'Joined', to: OLD, pool: 'prod', clusterName: 'prod-eu' },
    { event: 'Updated', from: OLD, to: NEW },
    { event: 'Rebooted', by: 'lab-admin' },
    { event: 'Left', from: NEW },
  ]);
  expect(entries.filter(({ event }) => event === 'Updated')).toHaveLength(5);
  const [seen, covered, ...more] = entries.filter(({ event }) => event.startsWith('Release'));
  expect([covered.seconds, more]).toEqual([Math.round((Date.parse(covered.time) - Date.parse(seen.time)) / 1000), []]);
  expect(await run('history', '-o', 'csv')).toContain(",lab-admin,'=1+1,");
}, 400_000);
