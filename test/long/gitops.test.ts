/** Ways of applying the chart other than a plain `helm install`. */
import { afterEach, expect, test } from '@jest/globals';
import { execFileSync } from 'node:child_process';
import { readFileSync, writeFileSync } from 'node:fs';
import YAML from 'yaml';
import { paths } from '../../kube/paths.js';
import { STORAGE } from '../../lab/cluster/manifests.js';
import { Lab } from '../../lab/testbed/lab.js';
import { succeeded } from '../../lab/support/processes.js';
import { IMAGE } from '../../lab/machines/site.js';
import { ROOT } from '../../lab/support/tools.js';
import { deployment } from '../../lab/machines/workloads.js';
import { appliedObjects, Scene } from '../support.js';

const scene = new Scene();

afterEach(async () => {
  const verdict = await scene.lab.observer.verdict();
  await scene.lab.stop();
  expect(verdict).toEqual([]);
});

const stored = () => {
  const { configMaps, secrets } = scene.lab.world;
  return [configMaps.get('gantry-state'), configMaps.get('gantry-ca'), secrets.get('gantry-apiserver-tls')];
};

const temporalsObjects = async () => [
  scene.lab.world.secrets.get('gantry-temporal-tls'),
  await scene.lab.plane.admin.find(paths.claims('gantry', 'gantry-temporal')),
];

const VALUES = { replicas: { worker: 1, apiserver: 1 } };

async function clusterWithStorage() {
  const lab = (scene.lab = await Lab.start({ gantry: 'pods' }));
  await lab.apply(...STORAGE);
  return (await lab.addMachines(1))[0];
}

test.each([[true], [false]])(
  'with --server-side=%s, a pause, the certificates and the claim survive a rollback and --force-replace, and go with an uninstall',
  async (serverSide) => {
    const machine = await clusterWithStorage();
    const { lab } = scene;
    const install = async (values, ...flags) =>
      succeeded(await lab.gantry.tryInstall({ ...VALUES, ...values }, ...flags));
    expect(await install({}, `--server-side=${serverSide}`)).toContain("Temporal's database is on a volume");
    await scene.until('the agent', () => scene.status(machine).phase === 'UpToDate');
    await lab.setPaused(true);
    const kept = async () => [...stored().slice(1), ...(await temporalsObjects())];
    const before = await kept();
    expect(before.at(-1).status.phase).toBe('Bound');

    await install({ clusterName: 'second' });
    succeeded(await lab.gantry.helm('rollback', 'gantry', '1'));
    await install({ temporal: { persistence: { enabled: false } } });
    await install({ clusterName: 'new' }, '--force-replace', '--server-side=false');
    expect(await lab.gantry.tryInstall({ temporal: { persistence: { storageClass: 'other' } } })).toMatchObject({
      stderr: expect.stringContaining('already has a volume of the class "network"'),
    });
    scene.release();
    await scene.reports(machine, 'Paused');
    expect(await kept()).toEqual(before);

    succeeded(await lab.gantry.helm('uninstall', 'gantry'));
    await scene.until('the stored objects to go', async () =>
      [...stored(), ...(await temporalsObjects())].every((object) => !object),
    );
  },
  300_000,
);

test('an upgrade from the chart of 0.1.0 keeps its state and its claim, and a rollback to it changes nothing', async () => {
  const machine = await clusterWithStorage();
  const { lab } = scene;
  const chart = lab.supervisor.path('old-chart.tgz');
  execFileSync('git', ['-c', 'safe.directory=*', 'archive', '--format=tgz', '-o', chart, '3860f6a', 'helm'], {
    cwd: ROOT,
  });
  const idle = `image=${IMAGE},replicas.worker=0,replicas.apiserver=0`;
  succeeded(
    await lab.gantry.helm('install', 'gantry', chart, '--create-namespace', '--server-side=false', '--set', idle),
  );
  // As its worker would have.
  await lab.kubectl(
    '-n',
    'gantry',
    'patch',
    'configmap',
    'gantry-state',
    '-p',
    JSON.stringify({ data: { 'state.json': '{"format":1}' } }),
  );
  await lab.setPaused(true);
  const claim = await scene.until('the claim', async () => {
    const [, found] = await temporalsObjects();
    return found?.status.phase === 'Bound' && found;
  });
  succeeded(await lab.gantry.tryInstall(VALUES));
  await scene.until('the agent', () => scene.status(machine).phase === 'UpToDate');

  const before = await appliedObjects(lab);
  expect(await lab.gantry.helm('rollback', 'gantry', '1')).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('Gantry refuses to go back to a chart older than 0.3.0'),
  });
  expect(await appliedObjects(lab)).toEqual(before);
  succeeded(await lab.gantry.tryInstall({ ...VALUES, temporal: { persistence: { enabled: false } } }));
  scene.release();
  await scene.reports(machine, 'Paused');
  expect((await temporalsObjects())[1].metadata).toEqual(
    expect.objectContaining({ uid: claim.metadata.uid, finalizers: claim.metadata.finalizers }),
  );
  expect((await temporalsObjects())[1].metadata.deletionTimestamp).toBeUndefined();
}, 300_000);

test("applied from a template beside a stuck Brupop, Gantry runs no Job, leaves Brupop's shadow alone, and names what is left", async () => {
  const lab = (scene.lab = await Lab.start({ gantry: 'pods' }));
  const [machine] = await lab.addMachines(1);
  const labels = { 'brupop.bottlerocket.aws/component': 'brupop-controller' };
  const brupop = deployment('brupop', 1, { namespace: 'gantry', labels });
  await lab.addNamespace('gantry');
  await lab.deploy(brupop);
  await lab.cordonByHand(machine);
  await lab.kubectl('label', 'namespace', 'gantry', 'pod-security.kubernetes.io/enforce=baseline');

  // The manual's values for Argo CD, which renders in the same way. This cluster has no storage class.
  const [, application] = /```yaml\n(apiVersion: argoproj[^`]*)/.exec(readFileSync(`${ROOT}/docs/gitops.md`, 'utf8'));
  const example = lab.supervisor.path('example.json');
  writeFileSync(example, JSON.stringify(YAML.parse(application).spec.source.helm.valuesObject));
  const values = `image=${IMAGE},replicas.worker=1,replicas.apiserver=1,updates.checkInterval=1s`;
  const manifests = lab.supervisor.path('manifests.yaml');
  writeFileSync(
    manifests,
    succeeded(await lab.gantry.helm('template', 'gantry', `${ROOT}/helm`, '-f', example, '--set', values)),
  );
  expect(await lab.kubectl('apply', '-f', manifests)).not.toMatch(/^(job|namespace)/m);
  const ownerReferences = [{ apiVersion: 'v1', kind: 'Node', name: machine.name, uid: machine.uid }];
  const metadata = { name: `brs-${machine.name}`, ownerReferences };
  const shadow = {
    apiVersion: 'brupop.bottlerocket.aws/v2',
    kind: 'BottlerocketShadow',
    metadata,
    spec: { state: 'RebootedIntoUpdate' },
  };
  await scene.until('the CRD', () => lab.plane.admin.create(paths.shadows('gantry'), shadow));
  const path = paths.shadows('gantry', metadata.name);
  const before = await lab.plane.admin.patch(`${path}/status`, {
    status: { current_state: 'StagedAndPerformedUpdate' },
  });
  await scene.until(
    'the planner',
    async () => !(await scene.json('status')).stalls.some(({ cause }) => cause === 'PlannerStopped'),
  );

  const doctor = (await lab.cli('doctor')).stdout;
  const [, cure] = /Pod Security refuses[^]*?Next: (.*)/.exec(doctor);
  for (const command of cure.split(' && ')) await lab.kubectl(...command.split(' ').slice(1));
  await scene.until('a refused report', () =>
    lab.supervisor.readLog(`apiserver-on-${machine.name}`).includes('writes no shadow'),
  );
  expect(await lab.cli('status', '--exit-code')).toMatchObject({
    code: 3,
    stdout: expect.stringMatching(
      new RegExp(`^Stalled: Brupop[^]*kubectl uncordon ${machine.name}\n.*activated an update on ${machine.name}`),
    ),
  });
  expect(await lab.plane.admin.find(path)).toEqual(before);

  await lab.remove(brupop);
  await scene.until('Gantry to take over', () => scene.status(machine).phase === 'UpToDate');
  expect((await scene.json('status')).warnings).toEqual([expect.stringContaining(`kubectl uncordon ${machine.name}`)]);
}, 300_000);
