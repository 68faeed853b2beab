/** Gantry beside a script of `kubectl drain`, reboot and `kubectl uncordon`. */
import { HostApi } from '../../agent/host-api.js';
import { Lab } from '../testbed/lab.js';
import type { Machine } from '../machines/machine.js';
import { eventually } from '../support/wait.js';
import { budget, deployment } from '../machines/workloads.js';
import { isReady } from '../machines/world.js';
import { atMost, median, rollOut, type Figure } from './measure.js';
import { profile, type Profile } from './profile.js';

const TIMINGS = { podStartMs: 500, podStopMs: 500, stageMs: 3000, rebootMs: 3000, leaseSeconds: 10 };

/** The last shows what it costs that the agents' processes start on the control plane's cores. It has no target. */
const CONTESTANTS = ['script', 'gantry', 'gantry, agents in one process'] as const;
type Contestant = (typeof CONTESTANTS)[number];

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
  const machines = await lab.addMachines(Array.from({ length: nodes }, () => ({ labelled: who !== 'script' })));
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

export async function* speed(runs: number): AsyncGenerator<Figure> {
  const lab = await Lab.start({ ...TIMINGS, temporalStorage: 'file' });
  try {
    for (const [nodes, concurrency, limit] of [
      [12, 1, 1.08],
      [24, 4, 0.95],
    ] as const) {
      const contestants = CONTESTANTS.slice(0, concurrency > 1 ? 3 : 2);
      const results: Record<Contestant, Profile[]> = { script: [], gantry: [], 'gantry, agents in one process': [] };
      for (let run = 0; run < runs; run++) {
        for (const who of contestants) results[who].push(await measure(lab, who, nodes, concurrency));
      }
      const mid = (who: Contestant, field: 'seconds' | 'evictionsPerPod'): number =>
        median(results[who].map((run) => run[field]));
      const floor = (Math.ceil(nodes / concurrency) * (TIMINGS.podStopMs + TIMINGS.rebootMs)) / 1000;
      const label = `${nodes} nodes, ${concurrency} at a time`;
      for (const who of contestants) {
        yield {
          name: `${label}: ${who}`,
          measured: `${mid(who, 'seconds').toFixed(1)} s, ${(mid(who, 'seconds') / floor).toFixed(2)} x the floor`,
        };
        yield {
          name: `${label}: ${who}, seconds per node`,
          measured: medians(
            results[who].map(({ slot }) => slot),
            2,
          ),
        };
        yield {
          name: `${label}: ${who}, CPU seconds`,
          measured: medians(
            results[who].map(({ cpu }) => cpu),
            0,
          ),
        };
      }
      yield atMost(
        `${label}: Gantry against the script`,
        mid('gantry', 'seconds') / mid('script', 'seconds'),
        limit,
        ' x',
      );
      if (concurrency > 1)
        yield atMost(
          `${label}: evictions per pod, against the script's`,
          mid('gantry', 'evictionsPerPod'),
          mid('script', 'evictionsPerPod'),
        );
      else {
        const own = results.gantry.map(
          (run) => run.seconds / nodes - run.slot.drain - (TIMINGS.rebootMs + TIMINGS.podStartMs) / 1000,
        );
        yield atMost("Gantry's own time per node", median(own), 1, ' s');
      }
    }
  } finally {
    await lab.stop();
  }
}
