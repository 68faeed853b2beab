import { expect, test } from '@jest/globals';
import { STORIES } from '../../lab/demo/stories.js';
import { inPool, NEW, pool, useLab } from '../support.js';

const scene = useLab();

/** That of an account with only the Role that the manual gives. */
async function approversToken() {
  const inGantry = (...args) => scene.lab.kubectl('-n', 'gantry', 'create', ...args);
  await inGantry('serviceaccount', 'ci');
  await inGantry('rolebinding', 'ci', '--role=gantry-approve', '--serviceaccount=gantry:ci');
  return (await inGantry('token', 'ci')).trim();
}

test("the demo's mixed cluster is updated pool by pool, within each pool's limits", async () => {
  const { lab } = scene;
  const machines = await scene.fleet(STORIES.pools.machines);
  const shown = [];
  const show = async (...args) => void shown.push((await lab.cli(...args)).stdout);
  await STORIES.pools.play({ lab, machines, say: () => undefined, show, keep: false });
  await scene.updated(machines);

  const order = lab.observer.cordons.map(({ node }) => node.replace(/-\d$/, ''));
  expect(order.slice(0, 5)).toEqual(['test', 'general', 'general', 'general', 'general']);
  expect(machines.map(({ reboots }) => reboots)).toEqual(machines.map(() => 1));
  expect(new Set(lab.hooks.calls.map(({ node }) => node))).toEqual(new Set(['kafka-1', 'kafka-2', 'kafka-3']));
  expect(scene.evictions('training')).toEqual([]);
  expect(shown[0]).toMatch(/^POOL .*\ntest +1 of 1 .*\ngeneral .*\nkafka +0 of 3 .*3 AwaitingPool.*\ngpu +0 of 1 /m);
  expect(shown[1]).toContain(`gantry approve ${NEW} --pool gpu`);
  expect(shown[1]).not.toContain('kafka');
  expect(scene.asked('approval')).toMatchObject([
    { version: NEW, pool: 'gpu', by: 'lab-admin', at: expect.any(String) },
  ]);

  expect(await lab.kubectl('-n', 'gantry', 'get', 'brs', 'brs-gpu-1')).toMatch(/REASON +POOL\n.* gpu\n/);
  const page = await (await fetch(`http://127.0.0.1:${lab.gantry.of('worker')[0].sandbox.port}/metrics`)).text();
  expect(page).toContain(`gantry_pool_nodes_by_version{pool="kafka",version="${NEW}"} 3`);
  expect(page).toContain(`brupop_hosts_version{bottlerocket_version="${NEW}"} 9`);
  const listed = await lab.temporalCli('workflow', 'list', '--query', 'GantryPool = "kafka"');
  expect(new Set(listed.match(/node-update-\S+/g)).size).toBe(3);
}, 300_000);

test("an account with only the manual's Role can approve a version", async () => {
  const { lab } = scene;
  const [prod] = await scene.fleet(inPool('prod', 'p1'), {
    pools: [pool('prod', { rollout: { approval: 'required' } })],
  });
  scene.release();
  await scene.reports(prod, 'AwaitingApproval');
  const token = await approversToken();
  const approve = () => lab.cli('approve', `v${NEW}`, '-n', 'gantry', '--token', token);
  await scene.until('the approval', async () => (await approve()).stdout.includes(`Approved ${NEW} for prod.`));
  expect((await approve()).stdout).toContain('already approved for prod, by system:serviceaccount:gantry:ci');
  await scene.updated(prod);
});
