/** One rollout on the untidy cluster of a seed, with Gantry's default values for the drain. */
import type { CoreV1Event } from '@kubernetes/client-node';
import { setTimeout as sleep } from 'node:timers/promises';
import { HOUR, MINUTE, SECOND } from '../../domain/lib/time.js';
import { MemoryLab } from '../memory/lab.js';
import { isReleased } from '../observer/availability.js';
import type { Outage } from '../observer/workload-watch.js';
import { eventually } from '../support/wait.js';
import { buildCluster, readyPods, type PlantedApp } from './cluster.js';
import { Dice } from './dice.js';
import { excusesFor } from './excuses.js';
import { rehearseOn, type Comparison } from '../testbed/forecast.js';
import { hasTrueReason } from './reasons.js';
import { traceOf } from './trace.js';

const [NEW, NEXT] = ['1.10.0', '1.11.0'];
/** With a longer step, the planner's Lease would run out between two of its polls. */
const CLOCK_STEP_MS = 5 * SECOND;
const LAB_OPTIONS = { leaseSeconds: 20, rebootMs: 20 * SECOND, stageMs: 50, stalePodsMs: 50 };
/** Reasons that have been true for this long, with no node out, are final. */
const REST_MS = 3 * MINUTE;
/** The longest wait is the hour of `drain.roomWait`, so a rollout that has had no node out for this long is stuck. */
const STUCK_MS = 80 * MINUTE;
/** Six nodes can each wait for room, and then for a slow pod. */
const LONGEST_MS = 12 * HOUR;

export interface Result {
  /** The nodes, slots and apps. */
  cluster: string;
  /** `held`: each node that is left gives a true reason. */
  end: 'finished' | 'held' | 'failed';
  tookMs: number;
  outages: Outage[];
  problems: string[];
  /** What happened, line by line. */
  trace: string[];
  forecast: Comparison;
}

const behind = (lab: MemoryLab, version = NEW): string[] =>
  [...lab.machines.values()].flatMap((one) =>
    lab.status(one).phase === 'UpToDate' && one.host.version === version ? [] : one.name,
  );

/** Returns the nodes that are left with no true reason. It ends early if the observer reports a loss. */
async function awaitRest(lab: MemoryLab, apps: PlantedApp[]): Promise<string[]> {
  const from = Date.now();
  for (let unrestAt = from; ; await sleep(20 * SECOND)) {
    const now = Date.now();
    const left = behind(lab);
    if (left.length === 0 || lab.observer.hasSeenBreach) return [];
    // NoRoom is no last word, until the node has been tried for real.
    const awaitsTrial = (name: string): boolean =>
      lab.status({ name }).reason === 'NoRoom' && !lab.observer.cordons.some(({ node }) => node === name);
    const isOpen = (name: string): boolean => lab.observer.holdOn(name) !== undefined || awaitsTrial(name);
    const unexplained = left.filter((name) => isOpen(name) || !hasTrueReason(lab, apps, name));
    if (unexplained.length > 0 || lab.world.pods.all().some(isReleased)) unrestAt = now;
    const lastOutAt = Math.max(from, ...lab.observer.cordons.map(({ until = now }) => until));
    if (now - unrestAt > REST_MS || now - lastOutAt > STUCK_MS || now - from > LONGEST_MS) return unexplained;
  }
}

/** Returns whether an outage had been announced on its node when it began. */
function listenForAnnouncements({ api }: MemoryLab): (outage: Outage) => boolean {
  const heard: { event: CoreV1Event; at: number }[] = [];
  api.on('change', ({ plural, object }) => {
    if (plural === 'events' && object.reason === 'WorkloadGoesDown' && object.type === 'Warning')
      heard.push({ event: object as unknown as CoreV1Event, at: Date.now() });
  });
  return ({ node, namespace, name, at: downAt }) =>
    heard.some(
      ({ event, at }) =>
        at <= downAt && event.involvedObject.name === node && event.message?.includes(`${namespace}/${name}`),
    );
}

async function leftDown(lab: MemoryLab, apps: PlantedApp[]): Promise<string[]> {
  const down = (): PlantedApp[] =>
    apps.filter((app) => app.ready > 0 && !app.mayEnd && !app.cannotStart && readyPods(lab, app) === 0);
  await eventually('the apps to be back', () => down().length === 0, 5 * MINUTE, SECOND).catch(() => undefined);
  return down().map(({ name }) => `${name} is left with no Ready pod`);
}

/** A second release, whose rehearsal can go by the times of the first. */
async function timeNextRelease(lab: MemoryLab): Promise<Comparison['finish']> {
  await lab.setPaused(true);
  lab.repository.publish(NEXT);
  const hasSeen = (name: string): unknown => lab.status({ name }).host?.available.includes(NEXT);
  await eventually('the release to be seen', () => lab.machines.keys().every(hasSeen), 20 * MINUTE, 5 * SECOND);
  const compare = await rehearseOn(lab);
  await lab.setPaused(false);
  await eventually('the rollout', () => behind(lab, NEXT).length === 0, LONGEST_MS / 3, 20 * SECOND).catch(
    () => undefined,
  );
  return compare(() => undefined).finish;
}

async function play(lab: MemoryLab, dice: Dice, twice: boolean): Promise<Result> {
  const slots = dice.pick([1, 1, 2, 3]);
  const canary = { nodes: dice.between(0, 1), soak: '1m' };
  // Unlike `configure`, this leaves the drain's values at their defaults.
  lab.gantry.writeConfig({ rollout: { maxConcurrent: slots, canary } });
  await lab.setPaused(true);
  lab.repository.publish(NEW);
  const { apps, full } = await buildCluster(lab, dice);
  const wasAnnounced = listenForAnnouncements(lab);
  const compare = await rehearseOn(lab);
  const [from, trace] = [Date.now(), traceOf(lab)];
  await lab.setPaused(false);

  const unexplained = await awaitRest(lab, apps);
  const tookMs = Date.now() - from;
  const { outages } = lab.observer.workloads;
  const mustStayUp = (outage: Outage): boolean => apps.some((app) => app.mustStayUp && app.name === outage.name);
  const forecast = compare(excusesFor(apps, full, (name) => lab.status({ name }).reason));
  const problems = [
    ...forecast.wrong,
    ...(lab.observer.hasSeenBreach ? [] : await leftDown(lab, apps)),
    ...(await lab.observer.verdict()),
    ...lab.errors(),
    ...outages.filter(mustStayUp).map(({ name }) => `the webhook ${name} lost its last pod`),
    ...outages.flatMap((one) =>
      (one.remedy ?? wasAnnounced(one)) ? [] : `${one.name} went down on ${one.node} unannounced`,
    ),
    ...unexplained.map((name) => {
      const { phase, reason, message } = lab.status({ name });
      return `${name} is left with no true reason: ${reason ?? phase}: ${message}`;
    }),
  ];
  const names = apps.map(({ name }) => name).join(' ');
  const cluster = `${lab.machines.size} ${full ? 'full' : 'roomy'} nodes, ${slots} at a time, ${canary.nodes} canary: ${names}`;
  const end = problems.length > 0 ? 'failed' : behind(lab).length > 0 ? 'held' : 'finished';
  if (twice) forecast.finish = end === 'finished' ? await timeNextRelease(lab) : undefined;
  return { cluster, end, tookMs, outages, problems, trace, forecast };
}

export async function untidyRollout(seed: number, twice = false): Promise<Result> {
  const lab = await MemoryLab.start(LAB_OPTIONS, seed, CLOCK_STEP_MS);
  try {
    return await play(lab, new Dice(seed), twice);
  } finally {
    await lab.stop();
  }
}
