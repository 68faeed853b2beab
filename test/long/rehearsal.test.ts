/** Rehearsals against the real control plane and its scheduler. GANTRY_CLUSTERS=12 runs more of the generated clusters. */
import { afterAll, expect, test } from '@jest/globals';
import { writeFileSync } from 'node:fs';
import { needsPerson } from '../../domain/model/reasons.js';
import { budget, deployment } from '../../lab/machines/workloads.js';
import { rehearseOn, summarise } from '../../lab/testbed/forecast.js';
import { APP_KINDS, ZONE } from '../../lab/untidy/apps.js';
import { Dice } from '../../lab/untidy/dice.js';
import { NEW, useLab } from '../support.js';

const scene = useLab();
/** The lab has no controller for volumes. */
const KINDS = Object.entries({ ...APP_KINDS.ordinary, ...APP_KINDS.awkward }).filter(([kind]) =>
  /^(replicated|budgeted|guarded|surgeless|pinned|spread|host-port|marked-server|hash-selected|frozen|bare)$/.test(
    kind,
  ),
);
const seeds = Array.from({ length: Number(process.env.GANTRY_CLUSTERS ?? 3) }, (_, index) => index + 1);
const comparisons = [];

afterAll(() => process.env.GANTRY_CLUSTERS && process.stderr.write(`${summarise(comparisons)}\n`));

test.each(seeds)('every verdict on the generated cluster %d comes true', async (seed) => {
  const [{ lab }, dice] = [scene, new Dice(seed)];
  const specs = Array.from({ length: dice.between(2, 4) }, (_, index) => ({ labels: { [ZONE]: `zone-${index % 2}` } }));
  const machines = await scene.fleet(specs, {
    rollout: { maxConcurrent: dice.between(1, 2) },
    drain: { trialTimeout: '3s', roomWait: '3s', timeout: '15s' },
  });
  const nodes = machines.map(({ name, uid }) => ({ name, uid }));
  for (const letter of 'abcd') {
    const [kind, make] = dice.pick(KINDS);
    const { manifests, spoil } = make({ name: `${kind}-${letter}`, dice, nodes, home: dice.pick(nodes), pod: {} });
    await lab.deploy(...manifests);
    await spoil?.(lab);
  }
  await lab.setPaused(true);
  scene.release();
  await scene.until('the release', () => machines.every((one) => scene.status(one).target_version === NEW));
  const compare = await rehearseOn(lab);
  await lab.setPaused(false);

  const rests = (machine) => {
    const { phase, reason, message } = scene.status(machine);
    return (
      phase === 'UpToDate' || (phase === 'Blocked' && needsPerson(reason) && !message.includes('After the other nodes'))
    );
  };
  await scene.until('the rollout to rest', () => machines.every(rests), 150_000);
  comparisons.push(compare(() => undefined));
  const { wrong, verdicts } = comparisons.at(-1);
  expect([wrong, verdicts.length]).toEqual([[], 4]);
});

test('where Gantry cannot be seen, a user who may only read rehearses a values file, and is told what they may not read', async () => {
  const { lab } = scene;
  await lab.addMachines([{ labelled: false }, { labelled: false }]);
  await lab.deploy(deployment('web', 2), deployment('ledger', 1), budget('ledger', { maxUnavailable: 0 }));
  const kubectl = (line) => lab.kubectl('-n', 'shop', ...line.split(' '));
  const grant = async (name, resources) => {
    await kubectl(`create clusterrole ${name} --verb=list --resource=${resources}`);
    await kubectl(`create clusterrolebinding ${name} --clusterrole=${name} --serviceaccount=shop:reader`);
  };
  await kubectl('create serviceaccount reader');
  await grant('basics', 'nodes,pods,deployments,replicasets,statefulsets,jobs,services,persistentvolumes');
  await grant('admission', 'validatingwebhookconfigurations,mutatingwebhookconfigurations,validatingadmissionpolicies');
  const values = lab.supervisor.path('proposed.yaml');
  writeFileSync(values, 'rollout:\n  maxConcurrent: 2\n');
  const args = [
    '--values',
    values,
    '--to',
    '2.0.0',
    '--exit-code',
    '--token',
    (await kubectl('create token reader')).trim(),
  ];
  const planned = (words) =>
    scene.until(`"${words}"`, async () => {
      const ran = await lab.cli('plan', ...args);
      return ran.stdout.includes(words) && ran;
    });

  expect(await planned('You may not list poddisruptionbudgets. ')).toMatchObject({
    code: 3,
    stdout: expect.stringMatching(/Of 2 workloads, 2 are unknown[^]*You label 2 Bottlerocket nodes/),
  });
  await grant('budgets', 'poddisruptionbudgets');
  expect((await planned('Blocks: Deployment shop/ledger')).stdout).toMatch(
    /^1 of 2 nodes would be updated[^]*StaysUp: shop\/web/,
  );
});
