/** The record is whole: the history, the notifications, and the reason why neither is written. */
import { afterAll, beforeAll, beforeEach, expect, test } from '@jest/globals';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { HOUR, MINUTE } from '../../domain/lib/time.js';
import { paths } from '../../kube/paths.js';
import { BEHAVIOUR } from '../../lab/machines/kubelet.js';
import { budget, deployment } from '../../lab/machines/workloads.js';
import { refusal } from '../../lab/memory/api.js';
import { listeners } from '../../lab/memory/network.js';
import { setTimeout as sleep } from '../../lab/memory/timers.js';
import { NEW } from '../support.js';
import { useMemoryLab } from './support.js';

const directory = mkdtempSync(join(tmpdir(), 'gantry-webhook-'));
beforeAll(() =>
  writeFileSync((process.env.GANTRY_WEBHOOK_URL_FILE = join(directory, 'url')), 'http://receiver.invalid'),
);
afterAll(() => {
  delete process.env.GANTRY_WEBHOOK_URL_FILE;
  rmSync(directory, { recursive: true });
});

const scene = useMemoryLab();
const STATE = paths.configMaps('gantry', 'gantry-state');
let receiver;
beforeEach(() => {
  receiver = { status: 200, taken: [] };
  listeners.set('receiver.invalid', ({ body }) => {
    if (receiver.status === 200) receiver.taken.push(JSON.parse(body));
    return { status: receiver.status };
  });
});
const told = (event) => scene.until(`the notice ${event}`, () => receiver.taken.find((one) => one.event === event));

/** The lab takes anything that a process has to try again for a bug. */
function expectRetried(words) {
  const [worker] = scene.lab.gantry.of('worker');
  expect(scene.lab.errors().filter((line) => !line.includes(words))).toEqual([]);
  expect(worker.log).toContain(words);
  worker.log = '';
}

test("notifications outlast an hour's outage of their receiver, a restart and the loss of Temporal's database", async () => {
  const { lab } = scene;
  const [machine] = await scene.fleet(1, { updates: { checkInterval: '5m' } });
  receiver.status = 503;
  machine.host.faults.failing = ['refresh'];
  await scene.run('pause');
  await scene.run('resume');
  await scene.until('the failed check', () => scene.status(machine).reason === 'UpdateCheckFailed', 10 * MINUTE);
  const [worker] = lab.gantry.of('worker');
  await worker.stop();
  lab.temporal.loseDatabase();
  lab.temporal.start();
  await worker.start();
  await sleep(HOUR);
  expect(await scene.run('status')).toMatch(/The webhook has taken no notification since .*, and 3 wait/);

  receiver.status = 200;
  await told('NodeNeedsAttention');
  await scene.until('an empty outbox', () => !scene.state().outbox);
  expect(receiver.taken.map(({ event }) => event)).toEqual(['FleetPaused', 'FleetResumed', 'NodeNeedsAttention']);
  expectRetried('HTTP 503');
});

const behave = ({ metadata }, behaviour) =>
  scene.lab.plane.admin.patch(paths.pods('shop', metadata.name), {
    metadata: { annotations: { [BEHAVIOUR]: behaviour } },
  });
const attention = () => receiver.taken.filter(({ event }) => event === 'NodeNeedsAttention');

/** The first node's drain looks blocked, since a pod on the second is not Ready. */
async function shutBudget() {
  const machines = await scene.fleet(2);
  await scene.lab.deploy(deployment('web', 3), budget('web'));
  const sick = scene.lab.podsOf('web').find(({ spec }) => spec.nodeName === machines[1].name);
  await behave(sick, 'unready');
  await sleep(MINUTE);
  scene.release({ version: NEW, wave: [machines[0].name] });
  await scene.reports(machines[0], 'DrainBlocked', 'Draining');
  return { blocked: machines[0], sick };
}

test('nobody is told of a PDB that opens again during the first try at the drain', async () => {
  const { blocked, sick } = await shutBudget();
  await sleep(MINUTE / 3);
  await behave(sick, 'healthy');
  await scene.updated(blocked);
  expect(attention()).toEqual([]);
});

test('nor of a single replica whose replacement takes a while to start', async () => {
  const machines = await scene.fleet(2);
  await scene.lab.deploy(deployment('web', 1, { near: machines[0].name }));
  machines[1].faults.ailment = () => 'unready';
  scene.release({ version: NEW, wave: [machines[0].name] });
  await scene.reports(machines[0], 'DrainBlocked', 'Draining');
  await sleep(MINUTE / 6);
  expect(attention()).toEqual([]);
});

test('a PDB that stays shut is told once that try has failed', async () => {
  const { blocked } = await shutBudget();
  await scene.until('the notice', () => attention()[0], 10 * MINUTE);
  expect(attention()).toMatchObject([{ node: blocked.name, text: expect.stringContaining('did not move the pods') }]);
});

test('one that could never allow an eviction is told at once', async () => {
  const [blocked] = await scene.fleet(2);
  await scene.lab.deploy(deployment('web', 1, { near: blocked.name }), budget('web', { maxUnavailable: 0 }));
  scene.release();
  expect((await told('NodeNeedsAttention')).text).toContain('The drain looks blocked');
});

test('they are sent while Temporal is down, and one that is refused holds up no other', async () => {
  await scene.fleet(1);
  receiver.status = 400;
  await scene.run('pause');
  await scene.until('the refusal', () => scene.lab.gantry.of('worker')[0].log.includes('HTTP 400'));
  receiver.status = 200;
  scene.lab.temporal.up = false;
  await scene.lab.cli('resume');
  await told('FleetResumed');
  expect(receiver.taken).toHaveLength(1);
});

test('a state that cannot be read, and then is lost, is told of', async () => {
  await scene.fleet(1);
  await scene.lab.plane.admin.patch(STATE, { data: { 'state.json': '{' } });
  scene.release();
  expect((await told('NodeNeedsAttention')).text).toContain('gantry-state cannot be read');
  await scene.lab.remove(STATE);
  expect((await told('StateLost')).text).toContain('gantry recover');
});

test("status and doctor give the API server's reason for a state that cannot be written", async () => {
  const { lab } = scene;
  const [machine] = await scene.fleet(1);
  await scene.recorded('Joined');
  const handle = lab.api.handle.bind(lab.api);
  lab.api.handle = (method, path, request) => {
    if (method === 'PATCH' && path === STATE) throw refusal(403, 'exceeded quota: tiny');
    return handle(method, path, request);
  };
  scene.release();
  await sleep(MINUTE);
  for (const command of [['status', '--exit-code'], ['doctor']])
    expect(await lab.cli(...command)).toMatchObject({
      code: 3,
      stdout: expect.stringContaining('cannot write the ConfigMap gantry-state: exceeded quota: tiny'),
    });
  lab.api.handle = handle;
  await scene.updated(machine);
  await scene.shows(['status'], 'no stall', ({ stalls }) => stalls.length === 0);
  expectRetried('exceeded quota');
});

test('each failed hook and each retry is on record, and one by a signal as from nobody known', async () => {
  const { lab } = scene;
  const [machine] = await scene.fleet(1, { hooks: lab.hooks.both('sync') });
  let failures = 0;
  lab.hooks.answer = ({ stage }) =>
    stage === 'afterUncordon' && ++failures < 3 ? { status: 409, body: `lag ${failures}` } : undefined;
  scene.release();
  await scene.says(machine, 'lag 1');
  await scene.run('retry', machine.name, '--reason', 'caught up');
  await scene.says(machine, 'lag 2');
  await scene.retry(machine);
  await scene.updated(machine);
  expect((await scene.json('history', '--event', 'AttemptFailed,Retried,Updated')).entries).toMatchObject([
    { event: 'Updated', to: NEW, verified: null },
    { event: 'AttemptFailed', detail: expect.stringContaining('lag 1') },
    { event: 'Retried', by: 'lab-admin', reason: 'caught up' },
    { event: 'AttemptFailed', detail: expect.stringContaining('lag 2') },
    { event: 'Retried', by: null, verified: false, detail: expect.stringContaining('Temporal signal') },
  ]);
});

test('a change of the config is on record once, with what changed and without its secrets', async () => {
  const gpu = (approval, url) => ({
    pools: [{ name: 'gpu', selector: 'gpu', rollout: { approval }, hooks: { beforeDrain: [{ name: 'ops', url }] } }],
  });
  await scene.fleet(1, gpu('required', 'http://a.invalid/x'));
  await sleep(MINUTE);
  await scene.lab.gantry.configure(gpu('none', 'http://ops:hunter2@b.invalid/x?token=hunter2'));
  await sleep(MINUTE);
  const [worker] = scene.lab.gantry.of('worker');
  await worker.stop().then(() => worker.start());
  await sleep(MINUTE);
  const { entries } = await scene.json('history', '--event', 'PolicyChanged', '--since', '150s');
  expect(entries.map(({ detail }) => detail).sort()).toEqual([
    'pools.gpu.hooks.beforeDrain.ops.url is http://***@b.invalid/x?***, and was http://a.invalid/x.',
    'pools.gpu.rollout.approval is none, and was required.',
  ]);
});
