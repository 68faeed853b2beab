/** The chart's Roles and its admission policy, on the real API server. */
import { beforeAll, expect, test } from '@jest/globals';
import { KubeClient } from '../../kube/client.js';
import { paths } from '../../kube/paths.js';
import { expendablePod } from '../../lab/machines/workloads.js';
import { barrier, NEW, OLD, useLab } from '../support.js';

const scene = useLab();
const STATE = paths.configMaps('gantry', 'gantry-state');
const tokens = {};
const nameOf = (role) => `system:serviceaccount:gantry:${role}`;
const as = (role, ...args) => scene.lab.cli(...args, '--token', tokens[role]);

beforeAll(async () => {
  const kubectl = (line) => scene.lab.kubectl('-n', 'gantry', ...line.split(' '));
  await kubectl('create role gantry-patch --verb=get,list,watch,patch --resource=configmaps');
  for (const role of ['view', 'operate', 'approve', 'patch']) {
    await kubectl(`create serviceaccount ${role}`);
    await kubectl(`create rolebinding ${role} --role=gantry-${role} --serviceaccount=gantry:${role}`);
    if (['view', 'operate'].includes(role))
      await kubectl(`create clusterrolebinding ${role} --clusterrole=gantry-${role} --serviceaccount=gantry:${role}`);
    tokens[role] = (await kubectl(`create token ${role}`)).trim();
  }
});

async function patchAs(role, patch) {
  const { access } = scene.lab.plane.admin;
  const headers = { authorization: `Bearer ${tokens[role]}` };
  const client = role
    ? new KubeClient({ ...access, credentials: async () => ({ ...(await access.credentials()), headers }) })
    : scene.lab.plane.admin;
  return client
    .patch(STATE, patch)
    .then(
      () => 'accepted',
      ({ message }) => message,
    )
    .finally(() => role && client.close());
}
const command = (key, by, fields) => ({
  data: { [key]: `${by}\n${JSON.stringify({ why: '', at: new Date().toISOString(), ...fields })}` },
});

test('each Role allows its own commands and no others, and the record names who gave each', async () => {
  const { lab } = scene;
  const [machine] = await scene.fleet(1, { rollout: { approval: 'required' } });
  await lab.deploy(expendablePod('slow', machine.name));
  const stopping = barrier();
  machine.faults.before = (step) => (step === 'stopPod' ? stopping.wait() : undefined);
  scene.release();
  await scene.reports(machine, 'AwaitingApproval');

  for (const line of ['status', `explain ${machine.name}`, 'plan', 'history', 'report --since 1d'])
    expect([line, await as('view', ...line.split(' '))]).toMatchObject([line, { code: 0, stderr: '' }]);
  expect((await as('view', 'doctor')).stdout).toContain('ok    authors');
  const refused = (words) => ({ code: 1, stderr: expect.stringContaining(words) });
  expect(await as('view', 'pause')).toMatchObject(refused('cannot patch'));
  expect(await as('operate', 'approve', NEW)).toMatchObject(refused('needs the Role gantry-approve'));
  expect(await as('patch', 'approve', NEW)).toMatchObject(refused('needs the Role gantry-approve'));
  expect((await as('approve', 'pause')).code).toBe(1);

  const succeeds = async (role, line) =>
    expect([line, await as(role, ...line.split(' '))]).toMatchObject([line, { code: 0 }]);
  await succeeds('approve', `approve ${NEW}`);
  await scene.until('the drain', () => stopping.reached);
  await succeeds('operate', `abort ${machine.name}`);
  stopping.open();
  for (const line of ['pause', 'resume', 'expedite --for 1h --reason x', 'expedite --cancel', `retry ${machine.name}`])
    await succeeds('operate', line);
  await scene.updated(machine);
  await succeeds('operate', 'rollback');
  await scene.updated(machine, OLD);

  const { entries } = await scene.json('history');
  expect(entries.filter(({ by }) => by).map(({ event, by, verified }) => [event, by, verified])).toEqual([
    ['Approved', nameOf('approve'), true],
    ...['Aborted', 'Paused', 'Resumed', 'Expedited', 'ExpediteCancelled', 'Retried', 'RolledBack'].map((event) => [
      event,
      nameOf('operate'),
      true,
    ]),
  ]);
});

test('the API server refuses a command in another name, and any other write', async () => {
  await scene.fleet(1);
  const [worker] = scene.lab.gantry.of('worker');
  await worker.stop('SIGTERM');
  expect(await patchAs('operate', command('operate.1', nameOf('operate'), { kind: 'pause' }))).toBe('accepted');
  const approval = { kind: 'approval', version: NEW };
  const owner = { apiVersion: 'v1', kind: 'ConfigMap', name: 'gone', uid: 'gone' };
  for (const [role, patch, words] of [
    ['approve', command('approve.2', 'the-boss', approval), 'has to name the user'],
    ['approve', command('approve.2', `${nameOf('approve')}-2`, approval), 'has to name the user'],
    [undefined, command('approve.2', 'the-boss', approval), 'has to name the user'],
    ['approve', command('operate.2', nameOf('approve'), { kind: 'resume' }), 'needs the Role gantry-operate'],
    ['approve', { data: { 'operate.1': null } }, 'Only a gantry command'],
    ['operate', command('operate.1', nameOf('operate'), { kind: 'resume' }), 'Only a gantry command'],
    ['operate', { data: { 'state.json': '{"format":2}' } }, 'Only a gantry command'],
    ['operate', { data: { 'unreadable-state.json': '{"format":2}' } }, 'Only a gantry command'],
    ['operate', { immutable: true }, 'Only a gantry command'],
    ['operate', { metadata: { ownerReferences: [owner] } }, /Only a gantry command|cannot set an ownerRef/],
  ])
    expect([patch, await patchAs(role, patch)]).toEqual([patch, expect.stringMatching(words)]);
  expect((await scene.json('status')).pause).toMatchObject({ by: nameOf('operate') });
  await worker.start();
});

test('without the policy, the record and doctor say that authors are not vouched for', async () => {
  await scene.fleet(1);
  await scene.lab.kubectl('delete', 'validatingadmissionpolicybinding', 'gantry-authors');
  await scene.run('pause', '--reason', 'unchecked');
  await scene.recorded('Paused', { reason: 'unchecked', verified: false });
  expect((await scene.lab.cli('doctor')).stdout).toContain('warn  authors');
});
