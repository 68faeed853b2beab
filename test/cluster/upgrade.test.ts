/** `helm upgrade` from the released commit's own chart and image. */
import { describe, expect, test } from '@jest/globals';
import { X509Certificate } from 'node:crypto';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { connect } from 'node:tls';
import { issueMutual } from '../../apiserver/issue.js';
import { MINUTE } from '../../domain/lib/time.js';
import { paths } from '../../kube/paths.js';
import { REGISTRY } from '../../lab/cluster/images.js';
import { app } from '../../lab/cluster/manifests.js';
import { ROOT } from '../../lab/support/tools.js';
import { budget } from '../../lab/machines/workloads.js';
import { appliedObjects, barrier, NEW, OLD } from '../support.js';
import { useCluster } from './support.js';
import { expectTemporalClosed, temporalTls } from './temporal-ports.js';

/** `meanwhile` runs before the wait for every pod, which cannot end while a node is down. */
async function upgradeToCurrent(scene, { flags, meanwhile }) {
  const { lab } = scene;
  const runsReleased = ({ spec }) => spec.containers[0].image.startsWith(REGISTRY.released);
  expect(lab.world.pods.all().filter(runsReleased)).not.toEqual([]);
  const kept = () => [lab.world.configMaps.get('gantry-state').uid, lab.world.configMaps.get('gantry-ca').data];
  const before = kept();
  await lab.upgrade({}, 'current', flags);
  await meanwhile?.();
  await lab.whenRolledOut();
  await scene.until('the released pods to be gone', () => !lab.world.pods.all().some(runsReleased));
  expect(kept()).toEqual(before);
}

/** Waits until Temporal's clients have the Secret's certificate, and work with it. */
async function expectCertificateInUse(scene) {
  const { lab } = scene;
  const inUse = temporalTls(lab)['tls.crt'];
  const mounts = { worker: '/etc/gantry/bundled-tls', temporal: '/etc/temporal/tls', ui: '/etc/temporal/tls' };
  for (const [component, directory] of Object.entries(mounts)) {
    for (const { name } of lab.ownPods(component)) {
      const mounted = () => lab.kubectl('-n', 'gantry', 'exec', name, '--', 'cat', `${directory}/tls.crt`);
      await scene.until(`${name} to have the certificate`, async () => (await mounted()) === inUse);
    }
  }
  const [host, cert, key] = [lab.ownPods('temporal')[0].status.podIP, inUse, temporalTls(lab)['tls.key']];
  await scene.until('the server to present it', async () => {
    const socket = connect({ host, port: 7236, cert, key, rejectUnauthorized: false, ALPNProtocols: ['h2'] });
    await once(socket, 'secureConnect');
    const presented = socket.getPeerX509Certificate().fingerprint256;
    socket.destroy();
    return presented === new X509Certificate(inUse).fingerprint256;
  });
  await scene.until('a worker to answer', () => scene.temporal('workflow query -w fleet --name status'));
  const ui = await scene.serveUi();
  await scene.until('the web UI to answer', async () =>
    (await (await fetch(new URL('/api/v1/namespaces/default/workflows/fleet', ui))).text()).includes('steerFleet'),
  );
}

async function renewCertificate(scene) {
  const { lab } = scene;
  const before = temporalTls(lab);
  // A certificate is valid from an hour before it is issued, so this one is past half of its life.
  const old = await issueMutual('gantry-temporal.gantry.svc', 30 * MINUTE, {
    cert: before['ca.crt'],
    key: before['ca.key'],
  });
  const stringData = { 'tls.crt': old.cert, 'tls.key': old.key };
  await lab.plane.admin.patch(paths.secrets('gantry', 'gantry-temporal-tls'), { stringData });
  await scene.until('a new certificate', () => ![before['tls.crt'], old.cert].includes(temporalTls(lab)['tls.crt']));
  expect(temporalTls(lab)['ca.crt']).toBe(before['ca.crt']);
  await expectCertificateInUse(scene);
}

async function replaceCa(scene) {
  const { lab } = scene;
  const before = temporalTls(lab)['ca.crt'];
  await lab.kubectl('-n', 'gantry', 'delete', 'secret', 'gantry-temporal-tls');
  await scene.until('a new CA', () => ![before, undefined].includes(temporalTls(lab)['ca.crt']));
  await expectCertificateInUse(scene);
}

/** The node stays off in its next reboot, until the barrier is opened. */
function holdInReboot(node) {
  const [boot, powerOn] = [barrier(), node.powerOn.bind(node)];
  node.powerOn = () => boot.wait().then(powerOn);
  return boot;
}

describe('in mid-rollout', () => {
  // Temporal's node goes last and alone, so it carries Gantry while the other two are out.
  const scene = useCluster(3);

  test('a drain and a reboot that the released worker began are finished by new workflows, through a new certificate and a new CA, and so is the rollout', async () => {
    const { lab, nodes } = scene;
    await scene.install('released');
    await lab.upgrade({ rollout: { maxConcurrent: 2, maxUnhealthy: '100%', canary: { nodes: 0 } } }, 'released');
    await lab.whenRolledOut();
    const [draining, rebooting] = nodes.filter((node) => node !== scene.nodeOf(lab.ownPods('temporal')[0]));
    await lab.deploy(app('web', 2), budget('web'), app('slow', 1, { behaviour: 'neverStops', on: draining.name }));
    const [slow] = lab.podsOf('slow');
    const boot = holdInReboot(rebooting);
    scene.release();
    await scene.until('the drain and the reboot', () => scene.evictions('slow').length > 0 && boot.reached);
    // While it still looks Ready, a new pod of Gantry's could be put there, and wait for its return.
    await scene.until('the node to be seen down', () =>
      lab.node(rebooting.name).spec.taints?.some(({ key }) => key === 'node.kubernetes.io/unreachable'),
    );
    const { id, runId } = scene.hold(draining);
    const { id: rebootId, orderedAt, deadline } = scene.hold(rebooting);

    const meanwhile = async () => {
      await scene.until('the migration', () => [draining, rebooting].every((node) => scene.attempts(node).length > 0));
      expect(scene.hold(rebooting)).toMatchObject({ id: rebootId, step: 'Rebooting', orderedAt, deadline });
      boot.open();
    };
    await upgradeToCurrent(scene, { meanwhile });
    await scene.updated(rebooting);
    await expectTemporalClosed(scene);
    await renewCertificate(scene);
    await replaceCa(scene);
    expect(scene.hold(draining)).toMatchObject({ id, step: 'Draining' });
    await lab.remove(app('slow', 1));
    await lab.remove(`/api/v1/namespaces/shop/pods/${slow.name}`);
    await scene.updated(nodes, NEW, 600_000);

    expect(scene.disruptions()).toEqual(Array(3).fill({ reboots: 1, cordons: 1 }));
    expect(rebooting.host.commands.filter((command) => command === 'reboot')).toHaveLength(1);
    const attemptIds = [draining, rebooting].map((node) => scene.attempts(node).map(({ name }) => name));
    expect(attemptIds).toEqual([[id], [rebootId]]);
    const described = await scene.until('the workflow', () =>
      scene.temporal(`workflow describe -w node-update-${draining.name} -r ${runId} -o json`),
    );
    expect(JSON.parse(described).workflowExecutionInfo.status).toBe('WORKFLOW_EXECUTION_STATUS_TERMINATED');
  }, 1_500_000);
});

describe('with a pause, a halt and a pin in force', () => {
  const scene = useCluster(2);

  test('all three stay in force, also through a rollback that is refused, and each can be lifted', async () => {
    const { lab, nodes } = scene;
    const locks = () => nodes.map(({ host }) => host.settings['version-lock']);
    const releasedCli = (args) => lab.shell(`kubectl -n gantry exec deploy/gantry-worker -- gantry ${args}`);
    await scene.install('released');
    await lab.upgrade({ updates: { version: NEW } }, 'released');
    await scene.until('the pin', () => locks().every((lock) => lock === `v${NEW}`));
    scene.release({ version: NEW, defect: 'fallsBack' });
    scene.release('1.11.0');
    await scene.halted(nodes);
    await scene.until('the pause', () => releasedCli('pause --reason upgrading'));
    const { pause, halts } = await scene.json('status');
    expect([pause.why, halts.map(({ version }) => version)]).toEqual(['upgrading', [NEW]]);
    const before = scene.disruptions();

    await upgradeToCurrent(scene, { flags: '--force-replace --server-side=false' });
    const applied = await appliedObjects(lab);
    await expect(lab.shell('helm rollback gantry 1 -n gantry')).rejects.toThrow('Gantry refuses to go back');
    expect(await appliedObjects(lab)).toEqual(applied);
    const [repeat] = /^helm get values .*/m.exec(readFileSync(`${ROOT}/docs/installing.md`, 'utf8'));
    const history = JSON.parse(await lab.shell('helm history gantry -n gantry -o json'));
    const filledIn = repeat.replace('revision N', `revision ${history.at(-2).revision}`).replace('CHART', './helm');
    await lab.shell(`${filledIn} --server-side=false`);
    expect(await scene.json('status')).toMatchObject({ pause, halts });
    expect(locks()).toEqual(Array(2).fill(`v${NEW}`));

    expect((await lab.cli('resume')).stdout).toMatch(/^Lifted the pause\.\n1\.10\.0 is halted/);
    expect((await lab.cli('plan')).stdout).toMatch(/^0 of \d nodes? would be updated|^No node is due/);
    await lab.upgrade({ updates: { version: 'latest' }, rollout: { maxConcurrent: 0 } });
    await scene.until("the hosts' own locks", () => locks().every((lock) => lock === 'latest'));
    expect((await lab.cli('resume', '--allow', NEW)).stdout).toContain(`Lifted the halt of ${NEW}`);
    expect([scene.disruptions(), nodes.map(({ host }) => host.version)]).toEqual([before, [OLD, OLD]]);
  });
});
