/** The figures that need no large fleet. */
import { createServer } from 'node:https';
import { writeFileSync } from 'node:fs';
import { Lab } from '../testbed/lab.js';
import { serve } from '../support/network.js';
import { toolPath } from '../support/tools.js';
import { eventually } from '../support/wait.js';
import { budget, deployment } from '../machines/workloads.js';
import { atMost, residentMiB, PATIENCE_MS, type Figure } from './measure.js';
import { readPlannerLease } from '../../kube/planner-lease.js';
import { kubeOver } from '../../kube/index.js';

/** The real agent, started as the chart starts it, against a stand-in that answers every poll at once. */
async function agentMemory(lab: Lab): Promise<Figure> {
  const [machine] = await lab.addMachines(1);
  const { sandbox } = await eventually('the agent', () => machine && lab.agentOf(machine));
  const { cert, key } = lab.plane.certificate;
  let polls = 0;
  const server = createServer({ cert, key }, (request, response) => {
    const orders = { revision: `${polls}`, settings: {}, checkIntervalMs: 1000, logLevel: 'info' };
    if (request.resume().method === 'POST') response.writeHead(204).end();
    else if (++polls <= 5000) response.end(JSON.stringify(orders));
  });
  const caFile = lab.supervisor.path('stand-in.crt');
  writeFileSync(caFile, cert);
  const env = {
    ...sandbox.env,
    GANTRY_CA_FILE: caFile,
    GANTRY_APISERVER_URL: `https://127.0.0.1:${(await serve(server, lab.signal)).port}`,
  };
  const args = sandbox.container.command?.slice(1) ?? [];
  const agent = lab.supervisor
    .daemon('polling-agent', { command: toolPath('node'), args, env, cwd: lab.options.imageRoot })
    .start();
  await eventually('5,000 polls', () => polls > 5000, PATIENCE_MS);
  const figure = atMost('Agent memory after 5,000 polls', residentMiB(agent.pid, 'VmRSS'), 64, ' MiB', 0);
  await agent.stop();
  return figure;
}

/** A blocked node's workflow wakes for a reworded message once an hour per worker, and by itself every six hours. */
async function blockedHistory(lab: Lab): Promise<Figure> {
  const [name = ''] = lab.machines.keys();
  await lab.deploy(deployment('ledger', 1), budget('ledger', { maxUnavailable: 0 }));
  lab.repository.publish('1.10.0');
  const workflow = ['-w', `node-update-${name}`];
  const restingLength = (): Promise<number> =>
    eventually('the workflow to rest', async () => {
      const { events } = JSON.parse(await lab.temporalCli('workflow', 'show', ...workflow, '-o', 'json')) as {
        events: { eventType: string }[];
      };
      return events.at(-1)?.eventType === 'EVENT_TYPE_TIMER_STARTED' && events.length;
    });
  const before = await restingLength();
  await lab.temporalCli('workflow', 'signal', ...workflow, '--name', 'wake');
  const perWake = (await restingLength()) - before;
  return atMost(
    `Blocked node: history events a day (${perWake} a wake, 52 wakes at most)`,
    perWake * (2 * 24 + 4),
    1000,
    '',
    0,
  );
}

async function plannerTakeover(lab: Lab): Promise<Figure> {
  const lease = (): ReturnType<typeof readPlannerLease> => readPlannerLease(kubeOver(lab.plane.admin, lab.namespace));
  const [planner] = lab.gantry.of('worker');
  await eventually('a planner', async () => (await lease()).plannedAt, PATIENCE_MS);
  await lab.gantry.runOutside('worker');
  await lab.gantry.whenReady();
  await planner?.stop('SIGKILL');
  const killedAt = Date.now();
  await eventually('a new plan', async () => Number((await lease()).plannedAt) > killedAt, PATIENCE_MS, 200);
  return atMost('From a killed planner to the next plan', (Date.now() - killedAt) / 1000, 20, ' s', 0);
}

export async function* footprint(): AsyncGenerator<Figure> {
  const lab = await Lab.start();
  try {
    yield await plannerTakeover(lab);
    yield await agentMemory(lab);
    yield await blockedHistory(lab);
  } finally {
    await lab.stop();
  }
}
