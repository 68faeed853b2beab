/** What `gantry demo --scenario` can show. */
import { HOUR } from '../../domain/lib/time.js';
import type { Values } from '../testbed/installation.js';
import type { Lab } from '../testbed/lab.js';
import type { Machine, MachineSpec } from '../machines/machine.js';
import { eventually } from '../support/wait.js';
import {
  expendablePod,
  budget,
  deployment,
  suspendedCronJob,
  workload,
  WORKLOAD_NAMESPACE,
} from '../machines/workloads.js';

export const OLD = '1.9.0';
export const NEW = '1.10.0';

export interface Stage {
  lab: Lab;
  machines: [Machine, Machine, ...Machine[]];
  say: (text: string) => void;
  /** Runs a `gantry` command and shows its output. */
  show: (...args: string[]) => Promise<void>;
  /** The viewer has asked to take over. */
  keep: boolean;
}

export interface Story {
  values: Values;
  machines: MachineSpec[];
  /** Returns the version that the labelled nodes should end on, or nothing if it stops halfway for the viewer. */
  play(stage: Stage): Promise<string | undefined>;
}

const zoned = (specs: MachineSpec[]): MachineSpec[] =>
  specs.map((spec, index) => ({ ...spec, labels: { 'topology.kubernetes.io/zone': `zone-${'abc'[index % 3]}` } }));

const SIX = zoned([{}, {}, {}, {}, { version: NEW }, { labelled: false }]);

const reaches = (lab: Lab, machine: Machine, reason: string): Promise<unknown> =>
  eventually(`${machine.name} to report ${reason}`, () => lab.status(machine).reason === reason);

const othersFinish = ({ lab, machines: [, ...others] }: Stage): Promise<unknown> =>
  eventually('the other nodes', () =>
    others.every(
      (machine) =>
        !lab.status(machine).phase || (machine.host.version === NEW && lab.status(machine).phase === 'UpToDate'),
    ),
  );

function publish({ lab, say }: Stage, defect?: 'crashesWorkloads'): void {
  say(`Bottlerocket ${NEW} is released.`);
  lab.repository.publish({ version: NEW, defect });
}

const rollout: Story = {
  values: { rollout: { maxConcurrent: 2, canary: { nodes: 1, soak: '2s', bake: '4s' } } },
  machines: SIX,
  async play(stage) {
    const scratch = { volumes: [{ name: 'data', emptyDir: {} }] };
    const near = stage.machines[0].name;
    await stage.lab.deploy(workload('StatefulSet', 'db', 1, { near }), deployment('cache', 1, { near, spec: scratch }));
    stage.say(
      'They also run "db", a StatefulSet of one replica, and "cache", which has an emptyDir. First, a rehearsal.',
    );
    await stage.show('plan', '--to', NEW);
    publish(stage);
    return NEW;
  },
};

const blockedDrain: Story = {
  values: { drain: { trialTimeout: '3s' } },
  machines: SIX,
  async play(stage) {
    const {
      lab,
      machines: [first],
      say,
      show,
      keep,
    } = stage;
    say(`${first.name} gets the only replica of "ledger", whose PDB allows no eviction.`);
    await lab.deploy(deployment('ledger', 1, { near: first.name }), budget('ledger', { maxUnavailable: 0 }));
    publish(stage);
    await reaches(lab, first, 'DrainBlocked');
    say(`${first.name} goes last. It then gets a trial, in case a cordon is all that "ledger" waits for.`);
    await othersFinish(stage);
    await eventually('the trial to end', () => lab.status(first).message?.includes('No other pod was evicted'));
    await show('explain', first.name);
    if (keep) return void say('To unblock it: kubectl -n shop delete pdb ledger');
    say('Its owner loosens the PodDisruptionBudget.');
    await lab.apply(budget('ledger', { maxUnavailable: 1 }));
    return NEW;
  },
};

const lostAgent: Story = {
  values: { reboot: { agentTimeout: '5s' } },
  machines: SIX,
  async play(stage) {
    const {
      lab,
      machines: [first],
      say,
      show,
    } = stage;
    say(`After its reboot, the agent of ${first.name} gets no IP address, and cannot ask for an uncordon.`);
    first.faults.agent = 'dead';
    publish(stage);
    await reaches(lab, first, 'AgentLost');
    await show('explain', first.name);
    say('With the node uncordoned, the agent starts.');
    first.faults.agent = undefined;
    return NEW;
  },
};

const override: Story = {
  values: { verify: { timeout: '5s' } },
  machines: SIX,
  async play(stage) {
    const {
      lab,
      machines: [first],
      say,
      show,
      keep,
    } = stage;
    say(`${first.name} gets five crashlooping replicas of "cart", under maxUnavailable: 1.`);
    await lab.deploy(
      deployment('cart', 5, {
        behaviour: 'crashloop',
        spec: { nodeSelector: { 'kubernetes.io/hostname': first.name } },
      }),
      budget('cart'),
    );
    publish(stage);
    await reaches(lab, first, 'DrainBlocked');
    await othersFinish(stage);
    await show('explain', first.name);
    if (keep)
      return void say(
        `To unblock it: kubectl -n shop patch pdb cart -p '{"spec":{"unhealthyPodEvictionPolicy":"AlwaysAllow"}}'`,
      );
    say('helm upgrade --set drain.crashLoopOverride.enabled=true');
    await lab.gantry.configure({ ...override.values, drain: { crashLoopOverride: { enabled: true } } });
    return NEW;
  },
};

const badRelease: Story = {
  // A workload that the release has broken has no PDB left, so the way back needs the override.
  values: {
    rollout: { canary: { nodes: 1, soak: '3s' } },
    drain: { crashLoopOverride: { enabled: true } },
    verify: { timeout: '8s' },
  },
  machines: zoned([{}, {}, {}, {}, {}, {}]),
  async play(stage) {
    const { lab, machines, say, show, keep } = stage;
    publish(stage, 'crashesWorkloads');
    say('It boots well, and then crashes application containers.');
    await eventually('the halt', () => machines.some((machine) => lab.status(machine).reason === 'Halted'));
    await show('status');
    if (keep) return void say('To undo it: gantry rollback');
    await show('rollback');
    return OLD;
  },
};

/** The cluster of docs/pools.md, in seconds instead of days, and with a window that is open now. */
function mixedFleet(hookUrl: string): Values {
  const start = new Date(Date.now() - HOUR).toISOString().slice(11, 16);
  const windows = [{ start, duration: '3h' }];
  return {
    rollout: { maxConcurrent: 4, canary: { soak: '1s', bake: '0s' } },
    schedule: { windows },
    pools: [
      { name: 'test', selector: 'pool=test', schedule: { windows: [] }, rollout: { canary: { soak: '4s' } } },
      {
        name: 'general',
        selector: 'pool=general',
        after: ['test'],
        rollout: { maxConcurrent: '50%', oneZoneAtATime: true },
      },
      {
        name: 'kafka',
        selector: 'pool=kafka',
        after: ['general'],
        rollout: { maxConcurrent: 1 },
        hooks: {
          beforeDrain: [{ name: 'demote', url: hookUrl }],
          afterUncordon: [{ name: 'await-sync', cronJob: `${WORKLOAD_NAMESPACE}/await-sync` }],
        },
      },
      {
        name: 'gpu',
        selector: 'pool=gpu',
        after: ['general'],
        rollout: { approval: 'required' },
        drain: { doNotDisturbWait: '24h' },
      },
    ],
  };
}

const inPool = (pool: string, zones: string): MachineSpec[] =>
  [...zones].map((zone, index) => ({
    name: `${pool}-${index + 1}`,
    labels: { pool, 'topology.kubernetes.io/zone': `zone-${zone}` },
  }));

const pools: Story = {
  values: {},
  machines: [...inPool('test', 'a'), ...inPool('general', 'abab'), ...inPool('kafka', 'abc'), ...inPool('gpu', 'a')],
  async play(stage) {
    const { lab, machines, say, show, keep } = stage;
    const gpu = machines.at(-1) as Machine;
    const training = expendablePod('training', gpu.name, { annotations: { 'karpenter.sh/do-not-disrupt': 'true' } });
    const brokers = workload('StatefulSet', 'kafka', 3, { spec: { nodeSelector: { pool: 'kafka' } } });
    await lab.deploy(training, brokers, budget('kafka'), suspendedCronJob('await-sync'));
    say('helm upgrade, with four pools: test goes first, general follows it, and kafka and gpu follow general.');
    await lab.gantry.configure(mixedFleet(lab.hooks.url));
    lab.hooks.answer = ({ node }) => void say(`The hook "demote" moves the Kafka leaders off ${node}.`);
    publish(stage);
    await eventually(
      'the test pool',
      () => machines[0].host.version === NEW && lab.status(machines[0]).phase === 'UpToDate',
    );
    await show('status');
    await reaches(lab, gpu, 'AwaitingApproval');
    await show('status', '--pool', 'gpu');
    if (keep)
      return void say(`To go on: gantry approve ${NEW} --pool gpu, and then kubectl -n shop delete pod training`);
    await show('approve', NEW, '--pool', 'gpu');
    await eventually('the wait for the job', () => lab.status(gpu).reason === 'DoNotDisturb');
    say(`${gpu.name} is cordoned, and would wait a day for its training job. The job ends now.`);
    await lab.remove(training);
    return NEW;
  },
};

export const STORIES: Record<string, Story> = {
  rollout,
  'blocked-drain': blockedDrain,
  'lost-agent': lostAgent,
  override,
  'bad-release': badRelease,
  pools,
};
