/** Gantry beside a script of `kubectl drain`, reboot and `kubectl uncordon`. */
import { HostApi } from '../../agent/host-api.js';
import { ZONE_LABEL } from '../../domain/model/names.js';
import { Lab } from '../testbed/lab.js';
import type { Machine } from '../machines/machine.js';
import { eventually } from '../support/wait.js';
import { budget, deployment } from '../machines/workloads.js';
import { isReady } from '../machines/world.js';
import { atMost, median, rollOut, type Figure } from './measure.js';
import { profile, type Profile } from './profile.js';

const TIMINGS = { podStartMs: 500, podStopMs: 500, stageMs: 3000, rebootMs: 3000, leaseSeconds: 10 };

type Contestant = 'script' | 'gantry';

async function runScript(lab: Lab, machines: Machine[], concurrency: number): Promise<void> {
  const apiOf = (machine: Machine): HostApi => new HostApi(machine.files.socketPath, lab.signal);
  for (const action of ['refresh', 'prepare', 'activate'] as const) {
    await Promise.all(machines.map((machine) => apiOf(machine).act(action, Infinity)));
  }
  const waiting = [...machines];
  const loop = async (): Promise<void> => {
    for (let machine = waiting.shift(); machine; machine = waiting.shift()) {
      const { name } = machine;
      const bootId = lab.node(name)?.status?.nodeInfo?.bootID;
      await lab.kubectl('drain', name, '--ignore-daemonsets', '--delete-emptydir-data');
      await apiOf(machine).reboot();
      await eventually(
        'the reboot',
        () => lab.node(name)?.status?.nodeInfo?.bootID !== bootId && isReady(lab.node(name) ?? {}),
      );
      await lab.kubectl('uncordon', name);
    }
  };
  await Promise.all(Array.from({ length: concurrency }, loop));
  await eventually('the last uncordon to be seen', () => lab.observer.cordons.every(({ until }) => until));
}

async function measure(lab: Lab, who: Contestant, nodes: number, concurrency: number): Promise<Profile> {
  await lab.reset();
  lab.options.agents = who === 'gantry' ? 'processes' : 'shared';
  await lab.gantry.configure({ updates: { checkInterval: '10m' }, rollout: { maxConcurrent: concurrency } });
  await lab.setPaused(true);
  lab.repository.publish('1.10.0');
  const machines = await lab.addMachines(
    Array.from({ length: nodes }, (_, index) => ({
      labelled: who !== 'script',
      labels: { [ZONE_LABEL]: `zone-${index % 3}` },
    })),
  );
  await lab.deploy(...machines.flatMap((_, index) => [deployment(`app-${index}`, 5), budget(`app-${index}`)]));

  return profile(lab, concurrency, () =>
    who === 'script' ? runScript(lab, machines, concurrency) : rollOut(lab, machines),
  );
}

/** The median of each part, as one line. */
function medians(runs: Record<string, number>[], digits: number): string {
  return Object.keys(runs[0] ?? {})
    .map((name) => `${name} ${median(runs.map((run) => Number(run[name]))).toFixed(digits)}`)
    .join(', ');
}

const withRange = (values: number[], digits: number): string =>
  `${median(values).toFixed(digits)} (${Math.min(...values).toFixed(digits)} to ${Math.max(...values).toFixed(digits)})`;

const RACES = [
  { nodes: 12, concurrency: 1, goal: 1.03 },
  { nodes: 24, concurrency: 4, goal: 0.85 },
];

/** Each run of Gantry follows one of the script, and is compared with that. */
export async function* speed(runs: number): AsyncGenerator<Figure> {
  const lab = await Lab.start({ ...TIMINGS, temporalStorage: 'synced' });
  try {
    for (const { nodes, concurrency, goal } of RACES) {
      const results: Record<Contestant, Profile[]> = { script: [], gantry: [] };
      for (let run = 0; run < runs; run++)
        for (const who of ['script', 'gantry'] as const) results[who].push(await measure(lab, who, nodes, concurrency));
      const label = `${nodes} nodes, ${concurrency} at a time`;
      for (const [who, own] of Object.entries(results)) {
        const evictions = median(own.map(({ evictionsPerPod }) => evictionsPerPod)).toFixed(2);
        const seconds = withRange(
          own.map((run) => run.seconds),
          1,
        );
        yield { name: `${label}: ${who}`, measured: `${seconds} s, ${evictions} evictions per pod` };
        yield {
          name: `${label}: ${who}, seconds per node`,
          measured: medians(
            own.map(({ slot }) => slot),
            2,
          ),
        };
        yield {
          name: `${label}: ${who}, CPU seconds`,
          measured: medians(
            own.map(({ cpu }) => cpu),
            0,
          ),
        };
      }
      const ratios = results.gantry.map(({ seconds }, run) => seconds / Number(results.script[run]?.seconds));
      yield {
        ...atMost(`${label}: Gantry against the script`, median(ratios), goal, ' x'),
        measured: withRange(ratios, 2),
      };
    }
  } finally {
    await lab.stop();
  }
}
