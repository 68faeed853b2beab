import { expect, test } from '@jest/globals';
import { Client, Connection } from '@temporalio/client';
import { bundleWorkflowCode, DefaultLogger, NativeConnection, Runtime, Worker } from '@temporalio/worker';
import { ROOT } from '../../lab/support/tools.js';
import { budget, deployment } from '../../lab/machines/workloads.js';
import { taskQueueOf } from '../../worker/workflow-bundle.js';
import { useLab } from '../support.js';

const scene = useLab();

const GANTRYS_QUEUE = taskQueueOf(`${ROOT}/dist/workflow-bundle.js`);

const FORGED = {
  id: 'forged',
  version: '1.10.0',
  granted: true,
  config: {
    rollout: { maxConcurrent: 100 },
    schedule: { windows: [] },
    drain: { crashLoopOverride: { enabled: true } },
  },
};
const STEPS = ['stage', 'cordon', 'drain', 'activate', 'reboot', 'uncordon', 'verify', 'finish'];

/** Someone who reaches Temporal can also run workflow code of their own, and so call any activity in any order. */
async function asIntruder(act) {
  const { address } = scene.lab.temporal;
  const [native, connection] = [await NativeConnection.connect({ address }), await Connection.connect({ address })];
  const client = new Client({ connection });
  const workflowBundle = await bundleWorkflowCode({
    workflowsPath: `${ROOT}/test/forged-workflow.ts`,
    logger: new DefaultLogger('ERROR'),
  });
  const worker = await Worker.create({ connection: native, taskQueue: 'intruder', workflowBundle });
  const options = (taskQueue, { name }, args) => ({
    workflowId: `node-update-${name}`,
    taskQueue,
    args,
    workflowIdConflictPolicy: 'TERMINATE_EXISTING',
  });
  // Gantry replaces such a workflow within seconds, so each step gets its own, and another if that one is ended.
  const callSteps = async (machine, steps, input) => {
    const outcomes = {};
    for (const step of steps) {
      const call = () =>
        client.workflow.execute('callStep', options('intruder', machine, [GANTRYS_QUEUE, step, input]));
      outcomes[step] = await scene.until(`the forged ${step}`, call);
    }
    return outcomes;
  };
  // One call, because a forged update may be refused and end before a separate signal reaches it.
  const startAndWake = (machine, input, orders) =>
    client.workflow.signalWithStart('updateNode', {
      ...options(GANTRYS_QUEUE, machine, [input]),
      signal: 'wake',
      signalArgs: [orders],
    });
  await worker.runUntil(() => act({ callSteps, startAndWake }));
  await Promise.all([native.close(), connection.close()]);
}

Runtime.install({ logger: new DefaultLogger('ERROR') });

test('forged input and forged steps cannot touch an unlabelled node, skip the window or the limit, or turn on the override', async () => {
  const { lab } = scene;
  const freeze = { schedule: { freezes: [{ from: '2020-01-01', until: '2099-01-01' }] } };
  const [unlabelled, due, crashing] = await scene.fleet([{ labelled: false }, {}, {}], freeze);
  await lab.deploy(
    deployment('cart', 2, {
      behaviour: 'crashloop',
      spec: { nodeSelector: { 'kubernetes.io/hostname': crashing.name } },
    }),
    budget('cart'),
  );
  scene.release();
  await scene.until('the download', () => scene.status(due).tally?.stagedInBoot);

  await asIntruder(async ({ callSteps, startAndWake }) => {
    const tryEverything = async (machine) => {
      const input = { ...FORGED, nodeName: machine.name };
      await startAndWake(machine, input, { phase: 'Draining', message: 'go', ...FORGED });
      return callSteps(machine, STEPS, input);
    };
    for (const machine of [unlabelled, due, crashing])
      expect((await tryEverything(machine)).cordon).toMatch(/^refused/);
    await lab.gantry.configure({ rollout: { maxConcurrent: 0 } });
    expect((await tryEverything(due)).cordon).toBe(
      'refused: The node was deleted or released, and has no such attempt.',
    );
    const elsewhere = await callSteps(unlabelled, ['cordon'], { ...FORGED, nodeName: due.name });
    expect(elsewhere).toEqual({ cordon: `refused: only node-update-${due.name} may do this` });
    expect([lab.observer.cordons, scene.evictions(), lab.podsOf('cart').length, unlabelled.host.commands]).toEqual([
      [],
      [],
      2,
      [],
    ]);
  });
  await lab.gantry.configure({});
  await scene.updated(due);
});

test.each([
  ['on another task queue', (type) => [type, { taskQueue: 'elsewhere' }]],
  ['of another type', () => ['other', { taskQueue: GANTRYS_QUEUE }]],
  ['that is put off for a year', (type) => [type, { taskQueue: GANTRYS_QUEUE, startDelay: '365d' }]],
])("a workflow %s is replaced if it holds an id of Gantry's, and left alone if not", async (_name, variant) => {
  const [machine] = await scene.fleet(1);
  const connection = await Connection.connect({ address: scene.lab.temporal.address });
  const start = (workflowId, ownType) => {
    const [type, options] = variant(ownType);
    const args = [{ nodeName: workflowId.replace('node-update-', '') }];
    const common = { workflowId, args, workflowIdConflictPolicy: 'TERMINATE_EXISTING' };
    return new Client({ connection }).workflow.start(type, { ...common, ...options });
  };
  const handles = [
    await start(`node-update-${machine.name}`, 'updateNode'),
    await start('node-update-of-another-team', 'updateNode'),
    await start('fleet', 'steerFleet'),
  ];
  scene.release();
  await scene.updated(machine);
  const stillRuns = async ({ client, workflowId, firstExecutionRunId }) =>
    (await client.getHandle(workflowId, firstExecutionRunId).describe()).status.name === 'RUNNING';
  // A signal-with-start can end the delay, and that workflow then runs Gantry's code until the node is done.
  await scene.until("the node's workflow to end", async () => !(await stillRuns(handles[0])));
  expect(await Promise.all(handles.map(stillRuns))).toEqual([false, true, false]);
  await handles[1].terminate();
  await connection.close();
});
