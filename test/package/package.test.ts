/** Gantry outside the checkout: the image's files, and the npm package. */
import { afterAll, expect, test } from '@jest/globals';
import { execFileSync, spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import YAML from 'yaml';
import { Lab } from '../../lab/testbed/lab.js';
import { ROOT } from '../../lab/support/tools.js';
import { render } from '../chart/render.js';
import { eventually, Scene } from '../support.js';

const scratch = mkdtempSync(join(tmpdir(), 'gantry-package-'));
afterAll(() => rmSync(scratch, { recursive: true }));

const run = (cwd, command, ...args) => execFileSync(command, args, { cwd, encoding: 'utf8', stdio: 'pipe' });

/** Makes any Node say that it is Node 20, once: what it starts is not affected. */
const OLD_NODE = ['--import', 'data:text/javascript,Object.defineProperty(process.versions,"node",{value:"20.0.0"})'];

function install(name, source) {
  const directory = join(scratch, name);
  mkdirSync(directory);
  writeFileSync(join(directory, 'package.json'), '{}');
  run(directory, 'npm', 'install', '--prefer-offline', '--no-audit', '--no-fund', source);
  return join(directory, 'node_modules/.bin/gantry');
}

test("every entry point runs from the image's files, which hold no development dependency", async () => {
  const imageRoot = join(scratch, 'app');
  run(ROOT, 'scripts/image-tree.sh', imageRoot, process.arch === 'arm64' ? 'arm64' : 'amd64');
  expect(
    ['node_modules/jest', 'node_modules/typescript', 'dist/lab'].filter((path) => existsSync(join(imageRoot, path))),
  ).toEqual([]);
  const scene = new Scene();
  scene.lab = await Lab.start({ imageRoot });
  try {
    const machines = await scene.fleet(2);
    scene.release();
    await scene.updated(machines);
    expect((await scene.json('status')).nodes.map(({ version }) => version)).toEqual(['1.10.0', '1.10.0']);
  } finally {
    await scene.lab.stop();
  }
}, 600_000);

test('from npm pack, on too old a Node, the demo runs and the other commands say which Node they need', () => {
  const [{ filename }] = JSON.parse(run(ROOT, 'npm', 'pack', '--json', '--pack-destination', scratch));
  const gantry = install('packed', join(scratch, filename));
  expect(run(scratch, process.execPath, ...OLD_NODE, gantry, 'demo')).toMatch(
    /4 reboots in .*\nThe observer saw no broken promise/,
  );
  expect(spawnSync(process.execPath, [...OLD_NODE, gantry, 'status'], { encoding: 'utf8' })).toMatchObject({
    status: 1,
    stderr: 'gantry: this command needs Node 24 or later, and this is Node 20.0.0\n',
  });
}, 600_000);

test('from a git URL, the demo starts, and Ctrl-C leaves nothing behind', async () => {
  const gantry = install('cloned', `git+file://${ROOT}`);
  const TMPDIR = join(scratch, 't');
  mkdirSync(TMPDIR);
  const demo = spawn(gantry, ['demo'], { env: { ...process.env, TMPDIR } });
  let output = '';
  for (const stream of [demo.stdout, demo.stderr]) stream.on('data', (data) => (output += data));
  await eventually(
    'a reboot, or the end of the demo',
    () => output.includes('Rebooting') || demo.exitCode !== null,
    300_000,
  );
  expect(output).toContain('Rebooting');
  const mentionsLab = (pid) =>
    ['cmdline', 'environ'].some((file) => readFileSync(`/proc/${pid}/${file}`, 'utf8').includes(`${TMPDIR}/gantry-`));
  const labProcesses = () =>
    readdirSync('/proc').filter((pid) => {
      try {
        return /^\d+$/.test(pid) && mentionsLab(pid);
      } catch {
        return false;
      }
    });
  expect(labProcesses().length).toBeGreaterThan(8);
  demo.kill('SIGINT');
  expect(await once(demo, 'exit')).toEqual([130, null]);
  await eventually('the processes to end', () => labProcesses().length === 0);
  expect(readdirSync(TMPDIR).filter((name) => name.startsWith('gantry-'))).toEqual([]);
}, 600_000);

test('promtool accepts the alert rules', () => {
  expect(run(ROOT, process.env.PROMTOOL, 'check', 'rules', 'helm/alerts.yaml')).toContain('SUCCESS: 11 rules found');
});

test('a cordon is too long only past what its timeouts allow', () => {
  const cordoned = (node) => ({
    series: `gantry_node_cordoned_seconds{namespace="ops",node="${node}"}`,
    values: '7200',
  });
  const limit = (node, values) => ({
    series: `gantry_node_cordon_limit_seconds{namespace="ops",node="${node}"}`,
    values,
  });
  const { expr } = YAML.parse(readFileSync(`${ROOT}/helm/alerts.yaml`, 'utf8')).groups[0].rules.find(
    ({ alert }) => alert === 'GantryNodeCordonedTooLong',
  );
  const exp_samples = [{ labels: '{namespace="ops",node="stuck"}', value: 7200 }];
  const input_series = [...['busy', 'stuck'].map(cordoned), limit('busy', '86400'), limit('stuck', '3420')];
  const input = YAML.stringify({
    tests: [{ interval: '1m', input_series, promql_expr_test: [{ expr, exp_samples }] }],
  });
  writeFileSync(`${scratch}/alerts.test.yaml`, input);
  expect(run(ROOT, process.env.PROMTOOL, 'test', 'rules', `${scratch}/alerts.test.yaml`)).toContain('SUCCESS');
});

test("every alert carries Gantry's namespace, even when no worker is scraped", () => {
  const { spec } = render({ namespace: 'ops', prometheus: { rules: { enabled: true } } }).find(
    'PrometheusRule',
    'gantry',
  );
  writeFileSync(`${scratch}/rules.yaml`, YAML.stringify(spec));
  const trouble = [
    ['node_needs_attention', 1, ',node="a",reason="DrainBlocked"'],
    ['node_needs_attention', 1, ',node="b",reason="NodeLost"'],
    ['node_cordoned_seconds', 7200, ',node="b"'],
    ['node_cordon_limit_seconds', 3420, ',node="b"'],
    ['nodes_overdue', 1, ',pool="default"'],
    ['reboot_requests_stopped', 1],
    ['history_stuck', 1],
    ['release_halted', 1, ',variant="aws-k8s-1.34",version="1.10.0"'],
    ['nodes_by_reason', 1, ',reason="GateUnreachable"'],
    ['temporal_up', 0],
    ['kubernetes_up', 1],
    ['stalled', 1, ',cause="Planner"'],
    ['config_refused', 1],
  ].map(([name, value, labels = '']) => ({
    series: `gantry_${name}{namespace="ops"${labels}}`,
    values: `${value}x60`,
  }));
  const fires = (input_series, alerts) => ({
    interval: '1m',
    input_series,
    promql_expr_test: [
      {
        expr: 'count by (alertname, namespace) (ALERTS{alertstate="firing"})',
        eval_time: '45m',
        exp_samples: alerts.map((alert) => ({ labels: `{alertname="${alert}",namespace="ops"}`, value: 1 })),
      },
    ],
  });
  const everyAlert = spec.groups.flatMap(({ rules }) => rules.map(({ alert }) => alert));
  // A scrape by the pods' annotations may add no namespace label.
  const healthy = ['temporal', 'kubernetes'].map((name) => ({ series: `gantry_${name}_up`, values: '1x60' }));
  const tests = [fires(trouble, everyAlert), fires([], ['GantryDown']), fires(healthy, [])];
  writeFileSync(`${scratch}/namespace.test.yaml`, YAML.stringify({ rule_files: ['rules.yaml'], tests }));
  expect(run(scratch, process.env.PROMTOOL, 'test', 'rules', 'namespace.test.yaml')).toContain('SUCCESS');
});
