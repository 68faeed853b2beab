/** Judges a release by what it does to workloads. */
import { gantryComponent, isLive, qualified, type PodView } from '../cluster.js';
import { isCrashLooping } from '../drain/pods.js';
import type { Hold } from '../hold.js';
import { podsOf, podsOn, type Snapshot } from '../snapshot.js';
import { splitReleaseKey } from '../state.js';
import type { Member } from './members.js';

/** Pods often crash once or twice after a boot, while the node's network comes up. */
const RESTARTS_TO_BLAME = 3;

export interface Casualty {
  node: string;
  workload: string;
  symptom: string;
}

export interface ReleaseHealth {
  /** Pods that the release is to blame for. */
  casualties: Casualty[];
  /** Pods on updated nodes that are not Ready yet, and would be to blame if they stayed so. */
  undecided: string[];
  /** An ordinary workload is Ready on an updated node. */
  servesWorkload: boolean;
}

interface Updated {
  name: string;
  at: number;
  workloads: Hold['workloads'];
}

function updatedNodes(members: Member[], key: string): Updated[] {
  const { variant, version } = splitReleaseKey(key);
  return members.flatMap(({ node, shadow, version: running }) => {
    if (running !== version || shadow?.status.host?.variant !== variant || !node.ready) return [];
    const update = node.hold?.returnedAt ? { ...node.hold, at: node.hold.returnedAt } : shadow.status.lastUpdate;
    return update?.version === version
      ? { name: node.name, at: Date.parse(update.at), workloads: update.workloads }
      : [];
  });
}

export function judgeWorkloads(snapshot: Snapshot, members: Member[], key: string): ReleaseHealth {
  const { config, now, state } = snapshot;
  const updated = updatedNodes(members, key);
  const onRelease = new Set(
    members.filter(({ version }) => version === splitReleaseKey(key).version).map(({ node }) => node.name),
  );
  const excused = state.releases[key]?.excused?.workloads ?? [];
  const starved = (pod: PodView, from = 0): boolean =>
    now - Math.max(from, pod.createdAt, pod.readyChangedAt) > config.verify.timeout;

  const wouldBlame = (workload: string): boolean => {
    const before = updated.flatMap(({ workloads }) => workloads.filter((entry) => entry.key === workload));
    if (excused.includes(workload) || before.some(({ broken }) => broken)) return false;
    const onOldNodes = podsOf(snapshot, workload).filter((pod) => {
      const node = snapshot.nodes.get(pod.nodeName ?? '');
      return isLive(pod) && node?.ready && !node.hold && !onRelease.has(node.name);
    });
    // A single restart on an old node is enough to doubt that the release is the cause.
    if (onOldNodes.some((pod) => !pod.ready && (pod.restarts || starved(pod)))) return false;
    return before.length > 0 || onOldNodes.some((pod) => pod.ready);
  };
  const blamable = new Map<string, boolean>();

  const health: ReleaseHealth = { casualties: [], undecided: [], servesWorkload: false };
  for (const { name, at } of updated) {
    for (const pod of podsOn(snapshot, name)) {
      const { workload } = pod;
      if (!workload || !pod.longRunning || !isLive(pod)) continue;
      if (pod.ready) {
        health.servesWorkload ||= !pod.nodeBound && !gantryComponent(pod, snapshot.namespace);
        continue;
      }
      if (!blamable.has(workload)) blamable.set(workload, wouldBlame(workload));
      if (!blamable.get(workload)) continue;
      const crashing = isCrashLooping(pod, RESTARTS_TO_BLAME, now);
      if (crashing || starved(pod, at)) {
        health.casualties.push({
          node: name,
          workload,
          symptom: `${qualified(pod)} ${crashing ? 'is crashlooping' : 'is not Ready'}`,
        });
      } else health.undecided.push(qualified(pod));
    }
  }
  return health;
}
