import { expect, test } from '@jest/globals';
import { runKill } from '../../lab/chaos/runs.js';
import { paths } from '../../kube/paths.js';
import { deployment, suspendedCronJob, only } from '../../lab/machines/workloads.js';
import { barrier, NEW, OLD, useLab } from '../support.js';

const scene = useLab({ temporalStorage: 'file' });

const jobs = async () => (await scene.lab.plane.admin.list(paths.jobs('shop'), (job) => job)).items;

test('hooks run in order around the drain, with their token, and hold the slot', async () => {
  const { lab } = scene;
  const { hooks } = lab;
  await lab.apply({
    apiVersion: 'v1',
    kind: 'Secret',
    metadata: { name: 'ops', namespace: 'gantry' },
    stringData: { token: 't0ken' },
  });
  const values = {
    hooks: {
      beforeDrain: [
        { name: 'first', url: hooks.url, secretName: 'ops' },
        { name: 'second', url: hooks.url },
      ],
      afterUncordon: [{ name: 'last', url: hooks.url }],
    },
  };
  // A new Secret is a new volume, so Kubernetes would replace the worker.
  await lab.gantry.configure(values);
  await lab.gantry.outside.shift().stop('SIGTERM');
  await lab.gantry.runOutside('worker');
  const machines = await scene.fleet(
    [{ name: 'a', labels: { 'gantry.bottlerocket.aws/canary': 'true' } }, { name: 'b' }],
    values,
  );
  const [a, b] = machines;
  await lab.deploy(deployment('web', 1, { near: 'a' }));
  const [seen, slow] = [[], barrier()];
  hooks.answer = async ({ hook, node }) => {
    if (node !== 'a') return;
    const { spec } = await lab.plane.admin.find(paths.nodes('a'));
    seen.push([hook, spec.unschedulable === true, lab.podsOf('web')[0].spec.nodeName]);
    if (seen.length === 1) return { status: 202, headers: { 'retry-after': '2' } };
    if (hook === 'last') await slow.wait();
  };
  await scene.releaseToAll(machines);
  await scene.until('the last hook', () => slow.reached && scene.status(a).message.includes('afterUncordon hook last'));
  expect([scene.status(b).reason, scene.cordonsOf(b)]).toEqual(['Queued', []]);
  slow.open();
  await scene.updated(machines);

  expect(seen).toEqual([
    ['first', true, 'a'],
    ['first', true, 'a'],
    ['second', true, 'a'],
    ['last', false, 'b'],
  ]);
  const [first, again, second, last] = hooks.calls;
  const request = { node: 'a', pool: 'default', from: OLD, to: NEW, attempt: scene.attempts(a).at(-1).name };
  expect([first, last]).toMatchObject([
    { ...request, authorization: 'Bearer t0ken' },
    { ...request, outcome: 'Updated' },
  ]);
  expect([second.authorization, second.outcome]).toEqual([undefined, undefined]);
  expect(again.at - first.at).toBeGreaterThanOrEqual(2000);
  const events = await scene.history(a);
  const labels = events.flatMap(({ userMetadata }) => (userMetadata?.summary ? atob(userMetadata.summary.data) : []));
  expect(labels.join()).toMatch(
    /beforeDrain hook `first`.*beforeDrain hook `second`.*Evict.*afterUncordon hook `last`/,
  );
});

test('a Job hook is told of the attempt, gives its own words, and is deleted at its timeout', async () => {
  const { lab } = scene;
  // The Jobs need a node that is not drained under them.
  const [spare] = await lab.addMachines([{ labelled: false }]);
  const spec = only(spare.name);
  await lab.apply(
    suspendedCronJob('good', { spec }),
    suspendedCronJob('bad', { spec, behaviour: 'fails', annotations: { 'lab/last-words': 'no quorum' } }),
    suspendedCronJob('slow', { spec, behaviour: 'healthy' }),
  );
  const before = (name, timeout) => ({ beforeDrain: [{ name, cronJob: `shop/${name}`, timeout }] });

  const [good, bad, slow, missing] = await scene.onePoolEach({
    good: { afterUncordon: before('good').beforeDrain },
    bad: before('bad'),
    slow: before('slow', '6s'),
    missing: before('missing'),
  });
  expect((await lab.cli('doctor')).stdout).toContain('the CronJob shop/missing does not exist');
  const canCreate = (namespace) =>
    lab
      .kubectl('auth', 'can-i', 'create', 'jobs', '-n', namespace, '--as=system:serviceaccount:gantry:gantry-worker')
      .catch(() => 'no\n');
  expect(await Promise.all(['shop', 'gantry', 'default'].map(canCreate))).toEqual(['yes\n', 'no\n', 'no\n']);
  scene.release();
  await scene.updated(good);
  expect((await scene.reports(bad, 'HookFailed')).message).toContain('exit code 1: no quorum');
  expect((await scene.reports(slow, 'HookFailed')).message).toContain('timeout of 6s');
  expect((await scene.reports(missing, 'HookFailed')).message).toContain('shop/missing does not exist');

  const kept = await jobs();
  expect(kept.map(({ metadata }) => metadata.labels['gantry.bottlerocket.aws/hook'])).toEqual(['bad', 'good']);
  expect(kept[1].spec.template.spec.containers[0].env).toEqual(
    expect.arrayContaining([
      { name: 'GANTRY_NODE', value: 'good' },
      { name: 'GANTRY_OUTCOME', value: 'Updated' },
    ]),
  );
  await Promise.all(kept.map(({ metadata }) => lab.remove(paths.jobs('shop', metadata.name))));
});

test.each([
  ['worker', 'beforeDrain'],
  ["Temporal's database", 'afterUncordon'],
])('losing %s during the %s hook costs no reboot and no clean-up', async (process, phase) => {
  expect(await runKill(scene.lab, process, phase)).toEqual([]);
});
