/** Everything that a chaos run can do to a rollout. A fault returns how to end it, unless it is over at once. */
import { appendFileSync, mkdtempSync } from 'node:fs';
import { join } from 'node:path';
import type { HookServer } from '../testbed/hook-server.js';
import type { HostFaults } from '../machines/host.js';
import type { Lab } from '../testbed/lab.js';
import type { Machine } from '../machines/machine.js';
import type { GantryProcess } from '../machines/programs.js';
import { paths } from '../../kube/paths.js';
import { copyImage } from '../support/tools.js';
import { insist } from '../support/wait.js';
import { unlessOvertaken } from '../../kube/client.js';

export interface Target {
  lab: Lab;
  /** Mostly one that is being updated. */
  machine: Machine;
  random: () => number;
}

export type Heal = () => unknown;
export type Fault = (target: Target) => Heal | undefined | Promise<Heal | undefined>;

async function kill(programs: (GantryProcess | undefined)[]): Promise<Heal> {
  await Promise.all(programs.map(async (program) => program?.daemon?.stop()));
  return () => programs.forEach((program) => program?.revive());
}

/** SIGKILL, for each process that an update depends on. */
const KILLS = {
  worker: ({ lab }) => kill(lab.gantry.of('worker')),
  apiserver: ({ lab }) => kill(lab.gantry.of('apiserver')),
  agent: ({ lab, machine }) => kill([lab.agentOf(machine)]),
  async temporal({ lab }) {
    await lab.temporal.kill();
    return () => lab.temporal.start('file');
  },
  async 'kube-apiserver'({ lab }) {
    await lab.plane.apiserver.stop();
    return () => lab.plane.startApiserver();
  },
} satisfies Record<string, Fault>;

export const OUTAGES = {
  ...KILLS,
  "Temporal's database": async ({ lab }) => {
    await lab.temporal.loseDatabase();
    return () => lab.temporal.start('file');
  },
  /** As in an upgrade: the workers come back with other workflow code. */
  async "the workers' build"({ lab }) {
    const workers = lab.gantry.of('worker');
    await Promise.all(workers.map((worker) => worker.stop('SIGTERM')));
    const root = mkdtempSync(lab.supervisor.path('build-'));
    copyImage(lab.options.imageRoot, root);
    appendFileSync(join(root, 'dist/workflow-bundle.js'), '\n');
    lab.options.imageRoot = root;
    return () => Promise.all(workers.map((worker) => worker.start()));
  },
} satisfies Record<string, Fault>;

const onHost =
  (faults: HostFaults): Fault =>
  ({ machine: { host } }) => {
    host.faults = faults;
    return () => (host.faults = {});
  };

const onAgent =
  (fault: Machine['faults']['agent']): Fault =>
  ({ machine }) => {
    machine.faults.agent = fault;
    return () => (machine.faults.agent = undefined);
  };

const cli =
  (command: string, undo?: string): Fault =>
  async ({ lab, machine }) => {
    const run = (name: string): Promise<unknown> =>
      lab.cli(name, ...(['pause', 'resume'].includes(name) ? [] : [machine.name]), '--timeout=5s');
    await run(command);
    return () => undo && run(undo);
  };

/** The Cluster Autoscaler taints a node first, and may still change its mind. */
const scaleDown =
  (goesThrough: boolean): Fault =>
  async ({ lab, machine }) => {
    const taint = (taints: object[] | null): Promise<unknown> =>
      insist(lab.signal, () =>
        lab.plane.admin.patch(paths.nodes(machine.name), { spec: { taints } }).catch(unlessOvertaken),
      );
    await taint([{ key: 'ToBeDeletedByClusterAutoscaler', effect: 'NoSchedule' }]);
    if (!goesThrough) return () => taint(null);
    return async () => {
      if (lab.machines.get(machine.name) !== machine) return;
      await lab.removeMachine(machine);
      await lab.addMachines([{ name: machine.name }]);
    };
  };

const onHooks =
  (answer: HookServer['answer']): Fault =>
  ({ lab: { hooks } }) => {
    hooks.answer = answer;
    return () => (hooks.answer = () => undefined);
  };

const onWorkflow =
  (action: string, id?: string): Fault =>
  async ({ lab, machine }) => {
    // It may well have ended already, or Temporal may be down.
    await lab
      .temporalCli('workflow', action, '-w', id ?? `node-update-${machine.name}`, '--command-timeout=3s')
      .catch(() => undefined);
    return undefined;
  };

export const FAULTS: Record<string, Fault> = {
  ...Object.fromEntries(Object.entries(KILLS).map(([name, fault]) => [`kill ${name}`, fault])),
  'kill one worker': ({ lab }) => kill(lab.gantry.of('worker').slice(0, 1)),
  "lose Temporal's database": OUTAGES["Temporal's database"],
  'cut connections': ({ lab }) => void [lab.apiProxy, lab.agentProxy].forEach((proxy) => proxy?.cut()),
  'slow API'({ lab }) {
    lab.apiFaults.delayMs = 300;
    return () => (lab.apiFaults.delayMs = 0);
  },
  'failing API'({ lab, random }) {
    lab.apiFaults.fail = () => (['before', 'after', 'throttle'] as const)[Math.floor(random() * 12)];
    return () => (lab.apiFaults.fail = undefined);
  },

  'no egress': onHost({ noEgress: true }),
  'update lock held': onHost({ locked: true }),
  'download fails': onHost({ failing: ['prepare'] }),
  'activation fails': onHost({ failing: ['activate'] }),
  'reboot ignored': onHost({ reboot: 'ignored' }),
  'reboot refused, and cannot disarm': onHost({ reboot: 'refused', failing: ['deactivate'] }),
  'reboot without a reply': onHost({ reboot: 'noReply' }),
  'agent needs the uncordon': onAgent('needsUncordon'),
  'agent stays dead': onAgent('dead'),
  'boot falls back'({ lab }) {
    lab.repository.publish({ version: '1.10.0', defect: 'fallsBack' });
    return () => lab.repository.publish('1.10.0');
  },
  'node stays down'({ machine }) {
    machine.faults.staysDown = true;
    return () => {
      machine.faults.staysDown = false;
      return machine.powerOn();
    };
  },
  'node crashes': async ({ machine }) => void (await machine.reboot()),
  async 'node is replaced'({ lab, machine }) {
    await lab.removeMachine(machine);
    return () => lab.addMachines([{ name: machine.name }]);
  },
  'node joins': async ({ lab }) => void (await lab.addMachines(1)),
  async 'node is unlabelled'({ lab, machine }) {
    const label = (value: string | null): Promise<unknown> =>
      lab.label(machine, { 'bottlerocket.aws/updater-interface-version': value });
    await label(null);
    return () => label('2.0.0');
  },

  'the autoscaler replaces the node': scaleDown(true),
  'the autoscaler changes its mind': scaleDown(false),

  'hooks fail': onHooks(() => ({ status: 409, body: 'not now' })),
  'hooks hang': onHooks(() => new Promise(() => undefined)),
  async 'gantry pause --pool'({ lab }) {
    await lab.cli('pause', '--pool=default', '--timeout=5s');
    return () => lab.cli('resume', '--pool=default', '--timeout=5s');
  },
  'gantry reboot': async ({ lab, machine }) => void (await lab.cli('reboot', machine.name, '--reason=chaos')),
  'gantry reboot --all': async ({ lab }) => void (await lab.cli('reboot', '--all', '--reason=chaos')),
  async 'gantry expedite'({ lab }) {
    await lab.cli('expedite', '--for=20s', '--max-concurrent=3', '--reason=chaos');
    return () => lab.cli('expedite', '--cancel');
  },
  'gantry pause': cli('pause', 'resume'),
  'gantry abort': cli('abort'),
  'gantry release': cli('release'),
  'gantry retry': cli('retry'),
  'cancel the workflow': onWorkflow('cancel'),
  'terminate the workflow': onWorkflow('terminate'),
  'terminate the fleet workflow': onWorkflow('terminate', 'fleet'),
};
