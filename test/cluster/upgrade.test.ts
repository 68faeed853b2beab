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
import { appliedObjects, NEW, OLD } from '../support.js';
import { useCluster } from './support.js';
import { expectTemporalClosed, temporalTls } from './temporal-ports.js';

async function upgradeToCurrent(scene, flags) {
  const { lab } = scene;
  const runsReleased = ({ spec }) => spec.containers[0].image.startsWith(REGISTRY.released);
  expect(lab.world.pods.all().filter(runsReleased)).not.toEqual([]);
  const kept = () => [lab.world.configMaps.get('gantry-state').uid, lab.world.configMaps.get('gantry-ca').data];
  const before = kept();
  await lab.upgrade({}, 'current', flags);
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

describe('in mid-rollout', () => {
  const scene = useCluster(2);

  test('the attempt that the released worker began is finished by a new workflow, through a new certificate and a new CA, and so is the rollout', async () => {
    const { lab, nodes } = scene;
    await scene.install('released');
    const first = scene.nodeWithoutTemporal;
    await lab.deploy(app('web', 2), budget('web'), app('slow', 1, { behaviour: 'neverStops', on: first.name }));
    const [slow] = lab.podsOf('slow');
    scene.release();
    await scene.until('the drain', () => scene.evictions('slow').length > 0);
    const { id, runId } = scene.hold(first);

    await upgradeToCurrent(scene);
    await expectTemporalClosed(scene);
    await renewCertificate(scene);
    await replaceCa(scene);
    expect(scene.hold(first)).toMatchObject({ id, step: 'Draining' });
    await lab.remove(app('slow', 1));
    await lab.remove(`/api/v1/namespaces/shop/pods/${slow.name}`);
    await scene.updated(nodes, NEW, 600_000);

    expect(scene.disruptions()).toEqual(Array(2).fill({ reboots: 1, cordons: 1 }));
    const described = await scene.until('the workflow', () =>
      scene.temporal(`workflow describe -w node-update-${first.name} -r ${runId} -o json`),
    );
    expect(JSON.parse(described).workflowExecutionInfo.status).toBe('WORKFLOW_EXECUTION_STATUS_TERMINATED');
  });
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

    await upgradeToCurrent(scene, '--force-replace --server-side=false');
    const applied = await appliedObjects(lab);
    await expect(lab.shell('helm rollback gantry 1 -n gantry')).rejects.toThrow('Gantry refuses to go back');
    expect(await appliedObjects(lab)).toEqual(applied);
    const [repeat] = /^helm get values .*/m.exec(readFileSync(`${ROOT}/docs/installing.md`, 'utf8'));
    const history = JSON.parse(await lab.shell('helm history gantry -n gantry -o json'));
    await lab.shell(repeat.replace('revision N', `revision ${history.at(-2).revision}`));
    expect(await scene.json('status')).toMatchObject({ pause, halts });
    expect(locks()).toEqual(Array(2).fill(`v${NEW}`));

    expect((await lab.cli('resume')).stdout).toMatch(/^Lifted the pause\.\nA release is halted/);
    expect((await lab.cli('plan')).stdout).toMatch(/^0 nodes would be updated/);
    await lab.upgrade({ updates: { version: 'latest' }, rollout: { maxConcurrent: 0 } });
    await scene.until("the hosts' own locks", () => locks().every((lock) => lock === 'latest'));
    expect((await lab.cli('resume', '--allow', NEW)).stdout).toContain(`Lifted the halt of ${NEW}`);
    expect([scene.disruptions(), nodes.map(({ host }) => host.version)]).toEqual([before, [OLD, OLD]]);
  });

  test("the manual's steps go back to the released chart, with the pause in force", async () => {
    const { lab } = scene;
    await lab.cli('pause', '--reason', 'going back');
    await lab.shell('kubectl delete validatingadmissionpolicybinding gantry-no-downgrade');
    await scene.until('the downgrade', () => lab.upgrade({}, 'released', '--take-ownership').then(() => true));
    await lab.whenRolledOut();
    expect(await lab.shell('kubectl -n gantry exec deploy/gantry-worker -- gantry status')).toContain('going back');
  });
});
