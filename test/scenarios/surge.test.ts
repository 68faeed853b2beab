import { expect, test } from '@jest/globals';
import { budget, deployment } from '../../lab/machines/workloads.js';
import { holdAt, useLab } from '../support.js';

const scene = useLab();

const [LABEL, NOTE] = ['pod-template-hash', 'gantry.bottlerocket.aws/pod-template-hash'];
const pods = (app) => scene.lab.podsOf(app).filter(({ metadata }) => !metadata.deletionTimestamp);
const isDetached = (app) => pods(app).some(({ metadata }) => metadata.annotations[NOTE]);

test('a single replica stays up under minAvailable: 1, and the worker may patch nothing else on it', async () => {
  const { lab } = scene;
  const [first, second] = await scene.fleet([{}, { labelled: false }]);
  await lab.deploy(deployment('web', 1, { near: first.name }), budget('web', { minAvailable: 1 }));
  const [{ name, metadata }] = pods('web');
  const patch = (body) =>
    lab
      .kubectl(
        'patch',
        'pod',
        name,
        '-n',
        'shop',
        '--dry-run=server',
        '--as=system:serviceaccount:gantry:gantry-worker',
        '-p',
        JSON.stringify(body),
      )
      .catch(String);
  const detach = { labels: { [LABEL]: null }, annotations: { [NOTE]: metadata.labels[LABEL] } };
  for (const body of [
    { metadata: detach, spec: { containers: [{ name: 'app', image: 'other' }] } },
    { metadata: { ...detach, labels: { [LABEL]: null, app: null } } },
    { metadata: { ...detach, annotations: { ...detach.annotations, other: '' } } },
    { metadata: { ...detach, finalizers: ['example.com/keep'] } },
    { metadata: { ...detach, generateName: 'other-' } },
    { metadata: { labels: { [LABEL]: 'other' } } },
    { metadata: { labels: { [LABEL]: null } } },
  ])
    expect(await patch(body)).toContain('Gantry may');
  expect(await patch({ metadata: detach })).toContain('patched');

  const starting = holdAt(second, 'startPod');
  scene.release();
  await scene.until('the replacement', () => starting.reached && isDetached('web'));
  expect(scene.evictions('web')).toEqual([]);
  starting.open();
  await scene.updated(first);
  expect(pods('web').map(({ spec }) => spec.nodeName)).toEqual([second.name]);
});

test('a detached pod follows its Deployment, and gets its label back when the drain ends', async () => {
  const { lab } = scene;
  const [first, second] = await scene.fleet([{}, { labelled: false }]);
  const apps = ['aborted', 'deleted', 'rolled'].map((name) => deployment(name, 1, { near: first.name }));
  await lab.deploy(...apps);
  const [original] = pods('aborted');
  const starting = holdAt(second, 'startPod');
  scene.release();
  await scene.until('the surges', () => apps.every(({ metadata }) => isDetached(metadata.name)));

  await lab.remove(apps[1]);
  await lab.kubectl('rollout', 'restart', 'deployment/rolled', '-n', 'shop');
  await scene.until('no orphan', () => pods('deleted').length === 0 && !isDetached('rolled'));
  expect(isDetached('aborted')).toBe(true);

  await scene.run('abort', first.name);
  await scene.until('the old pod alone', () => pods('aborted').length === 1 && !isDetached('aborted'));
  expect(pods('aborted')).toMatchObject([{ uid: original.uid, metadata: { labels: original.metadata.labels } }]);
  starting.open();
});
