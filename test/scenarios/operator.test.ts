import { expect, test } from '@jest/globals';
import { readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { json } from 'node:stream/consumers';
import { serve } from '../../lab/support/network.js';
import { ROOT, toolPath } from '../../lab/support/tools.js';
import { budget, deployment } from '../../lab/machines/workloads.js';
import { NEW, OLD, useLab } from '../support.js';
import { scrapeWorkers } from '../prometheus.js';

const scene = useLab({ workers: 2 });

async function blockedFleet(values) {
  const [blocked, free] = await scene.fleet(2, { drain: { trialTimeout: '0s' }, ...values });
  await scene.lab.deploy(deployment('ledger', 1, { near: blocked.name }), budget('ledger', { maxUnavailable: 0 }));
  scene.release();
  await scene.reports(blocked, 'DrainBlocked');
  return [blocked, free];
}

test("doctor finds the chart's RBAC, Temporal and the certificate in order", async () => {
  const { checks } = await scene.json('doctor');
  const levels = Object.fromEntries(checks.map(({ name, level }) => [name, level]));
  expect(levels).toMatchObject({ rbac: 'ok', temporal: 'ok', certificate: 'ok' });
});

test("the manual's temporal commands work as written", async () => {
  const { lab } = scene;
  const [blocked] = await blockedFleet();
  const manual = readFileSync(`${ROOT}/docs/operating.md`, 'utf8');
  const commands = manual.match(/^temporal workflow .*$/gm).map((line) => line.replaceAll('NODE', blocked.name));
  const run = async (line) =>
    (
      await lab.supervisor.run({
        command: 'sh',
        args: ['-c', line],
        env: { ...lab.env, PATH: `${toolPath('')}:${process.env.PATH}` },
      })
    ).stdout;
  const expected = {
    list: `node-update-${blocked.name}`,
    query: 'allows no eviction',
    signal: 'Signal workflow succeeded',
  };
  expect(commands.map((line) => line.split(' ')[2]).sort()).toEqual(Object.keys(expected));
  for (const line of commands)
    await scene.until(line, async () => (await run(line)).includes(expected[line.split(' ')[2]]));
  await scene.until('the retry to be taken', () => scene.status(blocked).retriedAt);

  // Each change of the cause reaches the workflow, and not only the first.
  for (const name of ['second', 'third']) {
    await lab.deploy(deployment(name, 1, { near: blocked.name }), budget(name, { maxUnavailable: 0 }));
    await scene.until(`the ${name} cause`, async () =>
      (await scene.workflow('query', blocked, '--name', 'status')).includes(name),
    );
  }
});

test('a config that Helm accepts and the worker refuses stops the rollout loudly, and crashes nothing', async () => {
  const { lab } = scene;
  const [machine] = await scene.fleet(1);
  await lab.gantry.configure({ scheduler_cron_expression: '0 0 8 30 Feb *' });
  const [worker, apiserver] = [...lab.gantry.of('worker').slice(0, 1), ...lab.gantry.of('apiserver')];
  await Promise.all([worker, apiserver].map((program) => program.stop('SIGTERM').then(() => program.start())));
  await lab.gantry.whenReady();
  scene.release();
  await scene.reports(machine, 'ConfigRefused');
  expect(await lab.cli('status', '--exit-code')).toMatchObject({
    code: 3,
    stdout: expect.stringContaining('The config is refused: scheduler_cron_expression is "0 0 8 30 Feb *"'),
  });
  expect([worker.crashes, apiserver.crashes, machine.host.commands.includes('prepare')]).toEqual([0, 0, false]);
  await lab.gantry.configure({});
  await scene.updated(machine);
});

test("both workers serve current metrics, and a real Prometheus fires the chart's alert on them", async () => {
  const { lab } = scene;
  const [blocked, free] = await blockedFleet();
  await scene.updated(free);
  await scene.until('its check', () => scene.status(free).phase === 'UpToDate');
  const targets = lab.gantry.of('worker').map(({ sandbox }) => `127.0.0.1:${sandbox.port}`);
  const pages = await Promise.all(targets.map(async (target) => (await fetch(`http://${target}/metrics`)).text()));
  for (const page of pages) {
    expect(page.split('\n')).toEqual(
      expect.arrayContaining([
        `brupop_hosts_version{bottlerocket_version="${OLD}"} 1`,
        `brupop_hosts_version{bottlerocket_version="${NEW}"} 1`,
        'brupop_hosts_state{state="Idle"} 2',
        'gantry_nodes{phase="Blocked"} 1',
        `gantry_node_needs_attention{node="${blocked.name}",reason="DrainBlocked"} 1`,
      ]),
    );
    expect(page).not.toContain('ledger');
  }
  expect(pages.join('')).toMatch(
    /gantry_attempts_total\{outcome="Updated"\} [1-9][^]*gantry_cordon_duration_seconds_count [1-9]/,
  );

  const prometheus = await scrapeWorkers(lab);
  const alert = await scene.until('the alert', async () =>
    (await prometheus.alerts()).find(({ labels }) => labels.node === blocked.name),
  );
  expect(alert.annotations).toMatchObject({
    description: `Run: gantry explain ${blocked.name}`,
    runbook_url: 'DOCS_URL/troubleshooting.md#drainblocked',
  });
  await prometheus.stop();
});

test('a webhook hears of the start, the stuck node and the end; one that hangs delays nothing', async () => {
  const { lab } = scene;
  const received = [];
  let hanging = false;
  const receiver = await serve(
    createServer(async (request, response) => hanging || (received.push(await json(request)), response.end())),
    lab.signal,
  );
  await lab.apply({
    apiVersion: 'v1',
    kind: 'Secret',
    metadata: { name: 'hook', namespace: 'gantry' },
    stringData: { url: `http://127.0.0.1:${receiver.port}/s3cret` },
  });
  const values = { clusterName: 'prod-eu', notifications: { secretName: 'hook' } };
  await lab.gantry.configure(values);
  await Promise.all(lab.gantry.outside.splice(0, 2).map((worker) => worker.stop('SIGTERM')));
  const worker = await lab.gantry.runOutside('worker');
  await lab.gantry.whenReady();

  const [blocked] = await blockedFleet(values);
  await scene.until('three notices', () => received.length >= 3);
  expect(received.map(({ event }) => event).sort()).toEqual([
    'NodeNeedsAttention',
    'RolloutFinished',
    'RolloutStarted',
  ]);
  expect(received.find(({ node }) => node)).toMatchObject({
    clusterName: 'prod-eu',
    node: blocked.name,
    reason: 'DrainBlocked',
    text: expect.stringContaining('describe pdb ledger'),
  });

  expect((await lab.cli('pause', '--reason', 'incident')).stderr).toMatch(/^Context: \S+ \(https:/);
  await scene.until('the pause', () => received.at(-1).text.includes('paused by lab-admin: incident'));
  await lab.cli('resume');
  await scene.until('the resume', () => received.at(-1).event === 'FleetResumed');

  hanging = true;
  await lab.remove(budget('ledger'));
  await scene.updated(blocked);
  expect(worker.daemon.log).not.toMatch(/s3cret|webhook did not take/);
});

// It leaves Temporal and the workers down, so it is the last.
test('a bundle has what a bug report needs and no planted credential, with Temporal and the workers down', async () => {
  const { lab } = scene;
  // It quotes the token in words that no pattern could know.
  const hook = await serve(
    createServer((request, response) =>
      response.writeHead(400).end(`who is ${request.headers.authorization.split(' ')[1]}?`),
    ),
    lab.signal,
  );
  await lab.apply({
    apiVersion: 'v1',
    kind: 'Secret',
    metadata: { name: 'ops', namespace: 'gantry' },
    stringData: { token: 'planted-token' },
  });
  const url = `http://127.0.0.1:${hook.port}/planted-path?sig=planted-query`;
  const values = { hooks: { beforeDrain: [{ name: 'demote', url, secretName: 'ops' }] } };
  await lab.gantry.configure(values);
  await Promise.all(lab.gantry.of('worker').map((worker) => worker.stop('SIGTERM')));
  const worker = await lab.gantry.runOutside('worker');
  const [machine] = await scene.fleet(1, values);
  scene.release();
  await scene.reports(machine, 'HookFailed');
  await lab.cli('pause', '--reason', 'see https://ops:planted-password@wiki.example');
  await Promise.all([worker.stop(), lab.temporal.kill()]);

  const file = lab.supervisor.path('bundle.json');
  expect(await lab.cli('doctor', '--bundle', file)).toMatchObject({ code: 3, stdout: expect.stringContaining(file) });
  const bundle = readFileSync(file, 'utf8');
  expect(bundle).not.toContain('planted');
  expect(bundle).toContain('who is ***');
  expect(JSON.parse(bundle)).toMatchObject({
    versions: { kubernetes: expect.stringMatching(/^v1\./), chart: (await lab.cli('--version')).stdout.trim() },
    config: { hooks: { beforeDrain: [{ name: 'demote', url: `http://127.0.0.1:${hook.port}/***` }] } },
    state: { 'state.json': { format: 2 } },
    attempts: expect.arrayContaining([expect.objectContaining({ status: expect.anything() })]),
    events: { nodes: expect.arrayContaining([expect.objectContaining({ name: machine.name })]) },
  });

  await lab.kubectl('-n', 'gantry', 'delete', 'configmap', 'gantry-config');
  expect((await lab.cli('doctor', '--bundle', file, '-n', 'gantry')).stdout).toContain('Could not read gantry-config');
  expect(JSON.parse(readFileSync(file, 'utf8')).attempts).not.toEqual([]);
});
