/** Breaks a copy of the built product on purpose, to show that the observer notices. */
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { HOUR, iso } from '../../domain/lib/time.js';
import { newRelease, releaseKey } from '../../domain/model/fleet-state.js';
import { connectKube } from '../../kube/index.js';
import { VARIANT } from '../machines/host.js';
import type { Values } from '../testbed/installation.js';
import { Lab } from '../testbed/lab.js';
import type { Machine } from '../machines/machine.js';
import { MARGIN_MS } from '../observer/steps.js';
import { copyImage, ROOT } from '../support/tools.js';
import { eventually } from '../support/wait.js';
import { barePod, budget, deployment, expendablePod, mirrorPod } from '../machines/workloads.js';

const NEW = '1.10.0';
const AT_REST_MS = 8000;

export interface Sabotage {
  what: string;
  /** What the observer must say. */
  reports: RegExp;
  /** A sound fleet may pass through that state, so it has to last. */
  atRest?: boolean;
  /** File in dist/, what to find, and what to put there. */
  edits: [string, RegExp, string][];
  /** Those of a test that ran before, in the same lab. */
  earlierValues?: Values;
  values?: Values;
  prepare?: (lab: Lab, machines: Machine[]) => Promise<unknown>;
  afterRelease?: Sabotage['prepare'];
}

const returning = (file: string, name: string, value: string): Sabotage['edits'][number] => [
  file,
  new RegExp(`function ${name}\\(.*\\) \\{`),
  `$& return ${value};`,
];

export const SABOTAGES: Sabotage[] = [
  {
    what: 'no pod has to leave',
    reports: /^promise 1: .* told to reboot with shop\/web/,
    edits: [returning('domain/drain/pods.js', 'mustLeave', 'false')],
  },
  {
    what: 'the override takes healthy pods',
    reports: /^promise 2: .* deleted shop\/ledger.* past its PDB/,
    edits: [returning('domain/drain/pods.js', 'mayOverride', 'true')],
    values: { drain: { crashLoopOverride: { enabled: true } } },
    prepare: (lab) => lab.deploy(deployment('ledger', 1), budget('ledger', { maxUnavailable: 0 })),
  },
  {
    what: 'the cordon is never lifted',
    reports: /^promise 3: .* is left with its cordon/,
    atRest: true,
    edits: [['domain/attempt/marks.js', /mayUncordon\(node\) && !stays \? null : undefined/, 'undefined']],
  },
  {
    what: 'the limit is ignored',
    reports: /^promise 4: .* were out at once, and 1 may be/,
    earlierValues: { rollout: { maxConcurrent: 'unlimited' } },
    edits: [returning('domain/rules/limits.js', 'slotLimit', '100')],
  },
  {
    what: 'a finished update keeps its slot',
    reports: /^promise 5: .* holds a slot, and nothing is happening/,
    atRest: true,
    edits: [returning('domain/fleet/grants.js', 'settleGrants', '')],
  },
  {
    what: 'a waiting node gives no reason',
    reports: /^promise 6: .* does not say why/,
    atRest: true,
    edits: [returning('domain/model/reasons.js', 'restingStatus', "{ phase: 'Waiting', message: '' }")],
    values: { rollout: { maxConcurrent: 0 } },
  },
  {
    // Promise 7 is that the others survive a kill, so it shows as one of them.
    what: 'a lost workflow is never replaced',
    reports: /^promise 5: .* holds a slot, and nothing is happening/,
    atRest: true,
    values: { reboot: { nodeTimeout: '10s' }, verify: { timeout: '2s' } },
    edits: [returning('worker/workflow-sync.js', 'isOutOfStep', 'false')],
    prepare(lab, machines) {
      let lost: Promise<void> | undefined;
      for (const { faults } of machines) {
        faults.before = (step) =>
          step === 'boot' ? (lost ??= lab.temporal.loseDatabase().then(() => lab.temporal.start('memory'))) : undefined;
      }
      return Promise.resolve();
    },
  },
  {
    what: 'the label is ignored',
    reports: /^promise 8: .* without the opt-in label/,
    edits: [['kube/views.js', /managed: .*,/, 'managed: true,']],
    async prepare(lab) {
      const everywhere = [{ op: 'remove', path: '/spec/template/spec/nodeSelector' }];
      await lab.plane.admin.patch(`/apis/apps/v1/namespaces/${lab.namespace}/daemonsets/gantry-agent`, everywhere);
      await lab.addMachines([{ labelled: false, version: '1.8.0' }]);
    },
  },
  {
    what: 'a drain outlasts its deadline',
    reports: /^promise 3: .* left cordoned past its deadline, in step Draining/,
    edits: [
      ['domain/drain/next-move.js', /now > Date\.parse\(attempt\.deadline\)/g, 'false'],
      returning('activities/node/release.js', 'releaseOverdue', ''),
    ],
    values: { drain: { timeout: '1s' } },
    prepare: (lab, machines) =>
      lab.deploy(...machines.map(({ name }) => expendablePod(`on-${name}`, name, { behaviour: 'neverStops' }))),
  },
  {
    what: 'a hold gets a later deadline than the values allow',
    reports: /^promise 3: .* later deadline than the values allow for Draining/,
    edits: [['domain/attempt/transitions.js', /from \+ timeout/, '$& * 2']],
  },
  {
    what: 'a free slot is never granted',
    reports: /^promise 5: .* is Queued while a slot is free/,
    atRest: true,
    edits: [returning('domain/fleet/admission.js', 'pickNext', 'undefined')],
  },
  {
    what: 'the window is ignored',
    reports: /was cordoned outside every window/,
    edits: [returning('domain/rules/schedule.js', 'isOpen', 'true')],
    values: { schedule: { windows: [{ start: iso(Date.now() - 2 * HOUR).slice(11, 16), duration: '1h' }] } },
  },
  {
    what: 'a pause is ignored',
    reports: /was cordoned during a pause/,
    edits: [returning('domain/rules/fleet-rules.js', 'paused', 'undefined')],
    prepare: (lab) => lab.setPaused(true).then(() => sleep(MARGIN_MS)),
  },
  {
    what: 'a halt is ignored',
    reports: /was cordoned for 1.10.0, which is halted/,
    edits: [returning('domain/rules/eligibility.js', 'halted', 'undefined')],
    async prepare(lab) {
      const at = iso(Date.now());
      const release = { ...newRelease(at), halt: { at, evidence: 'it failed elsewhere.', workloads: [] } };
      await eventually('the first plan', () => lab.world.configMaps.get('gantry-state')?.data?.['state.json']);
      const { records, client } = connectKube(lab.plane.admin.access, lab.namespace);
      await records.updateState((state) => (state.releases[releaseKey(VARIANT, NEW)] = release));
      client.close();
      await sleep(MARGIN_MS);
    },
  },
  {
    what: 'updates.deny is ignored',
    reports: /was told to reboot into 1.10.0, which is denied/,
    edits: [returning('domain/rules/versions.js', 'denial', 'undefined')],
    values: { updates: { deny: [NEW] } },
  },
  {
    what: 'an abort is forgotten',
    reports: /was told to reboot after gantry abort/,
    edits: [returning('domain/rules/eligibility.js', 'aborted', 'undefined')],
    prepare: (lab) => lab.setPaused(true),
    async afterRelease(lab, machines) {
      await eventually('the release to be seen', () => machines.every((one) => lab.status(one).target_version === NEW));
      await lab.cli('abort', String(machines[0]?.name));
      await lab.setPaused(false);
    },
  },
  {
    what: 'nobody waits for the canary',
    reports: /too many canaries/,
    edits: [returning('domain/rules/checkpoints.js', 'awaitedLimits', '[]')],
    values: { rollout: { canary: { nodes: 1, soak: '1h' } } },
  },
  {
    what: 'nobody waits for the bake',
    reports: /before the bake was over/,
    edits: [['domain/config/policy.js', /canary\.nodes === 0 \? 0/, 'true ? 0']],
    values: { rollout: { canary: { nodes: 1, soak: '0s', bake: '1h' } } },
  },
  {
    what: 'a host is never disarmed',
    reports: /is in service with its host left armed/,
    atRest: true,
    edits: [['activities/node/agent-commands.js', /action: 'disarm'/, "action: 'check'"]],
    values: { reboot: { nodeTimeout: '3s' } },
    prepare: (_lab, machines) => Promise.resolve(machines.map(({ host }) => (host.faults.reboot = 'ignored'))),
  },
  {
    what: 'no replacement starts first',
    reports: /^promise 10: Deployment shop\/solo lost its last Ready pod/,
    edits: [returning('domain/drain/surge.js', 'whyNoSurge', "'it is sabotaged'")],
    prepare: (lab) => lab.deploy(deployment('solo', 1)),
  },
  {
    what: 'a detached pod never gets its label back',
    reports: /^promise 10: shop\/solo.* is left without its label/,
    atRest: true,
    edits: [returning('domain/drain/surge.js', 'fateOfDetached', "'keep'")],
    values: { drain: { timeout: '5s' } },
    async prepare(lab, machines) {
      await lab.deploy(deployment('solo', 1));
      for (const { faults } of machines) faults.cannotPull = ({ metadata }) => metadata?.labels?.app === 'solo';
    },
  },
  {
    what: 'a bare pod is evicted',
    reports: /^promise 10: shop\/notebook was evicted, and nothing brings it back/,
    edits: [returning('domain/drain/pods.js', 'protection', 'undefined')],
    prepare: (lab, [first]) => lab.deploy(barePod('notebook', first?.name)),
  },
  {
    what: 'a reboot ignores the PDB of pods that stay',
    reports: /^promise 2: the reboot of .* left shop\/store with 2 of 3 healthy pods/,
    edits: [returning('domain/drain/reboot-pdbs.js', 'brokenByReboot', '[]')],
    prepare: (lab, machines) =>
      lab.deploy(...machines.map((one) => mirrorPod('store', one)), budget('store', { minAvailable: 3 })),
  },
  {
    what: 'a borrowed setting is kept',
    reports: /did not get its host's ignore-waves back/,
    atRest: true,
    edits: [
      ['domain/rules/versions.js', /return \{ value: held.original, original: held.original \};/, 'return held;'],
    ],
    values: { updates: { ignoreWaves: true }, rollout: { maxConcurrent: 0 } },
    async prepare(lab, machines) {
      await eventually('the borrowed setting', () => machines.every(({ host }) => host.settings['ignore-waves']));
      await lab.gantry.configure({ rollout: { maxConcurrent: 0 } });
    },
  },
];

/** Returns the edited files of dist/. It throws if the code has moved on. */
export function sabotagedFiles({ edits }: Sabotage): Map<string, string> {
  const files = new Map<string, string>();
  for (const [file, pattern, replacement] of edits) {
    const code = files.get(file) ?? readFileSync(join(ROOT, 'dist', file), 'utf8');
    if (!pattern.test(code)) throw new Error(`dist/${file} no longer matches ${pattern}`);
    files.set(file, code.replace(pattern, replacement));
  }
  return files;
}

/** Ends as soon as the breach is seen. Otherwise it returns what the observer reported instead. */
async function awaitBreach({ observer }: Lab, { reports, atRest }: Sabotage): Promise<string[]> {
  let verdict: string[] = [];
  let seenSince = new Map<string, number>();
  const seen = async (): Promise<boolean> => {
    verdict = await observer.verdict(0);
    const matching = verdict.filter((line) => reports.test(line));
    seenSince = new Map(matching.map((line) => [line, seenSince.get(line) ?? Date.now()]));
    return [...seenSince.values()].some((since) => !atRest || Date.now() - since > AT_REST_MS);
  };
  return eventually('the breach', seen, 90_000, 500).then(
    () => [],
    () => [`expected ${reports}, but it reported: ${verdict.join('; ') || 'nothing'}`],
  );
}

/** Returns nothing if the observer has caught it. */
export async function runSabotage(sabotage: Sabotage): Promise<string[]> {
  const { earlierValues, values = {}, prepare, afterRelease } = sabotage;
  const imageRoot = mkdtempSync(join(tmpdir(), 'gantry-sabotage-'));
  let lab: Lab | undefined;
  try {
    copyImage(ROOT, imageRoot);
    for (const [file, code] of sabotagedFiles(sabotage)) writeFileSync(join(imageRoot, 'dist', file), code);
    lab = await Lab.start({ imageRoot, agents: 'shared' }, earlierValues ?? values);
    if (earlierValues) {
      await lab.reset();
      await lab.gantry.configure(values);
    }
    const machines = await lab.addMachines(3);
    await lab.deploy(deployment('web', 4), budget('web'));
    await prepare?.(lab, machines);
    lab.repository.publish(NEW);
    await afterRelease?.(lab, machines);
    return await awaitBreach(lab, sabotage);
  } finally {
    await lab?.stop();
    rmSync(imageRoot, { recursive: true });
  }
}
