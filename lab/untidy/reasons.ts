/** Checks what a node that is left behind says against what was planted on it. */
import type { V1Node, V1Pod } from '@kubernetes/client-node';
import { crowding, mismatch } from '../machines/placement.js';
import { isReady, ownerKind } from '../machines/world.js';
import type { MemoryLab } from '../memory/lab.js';
import { isActive } from '../memory/objects.js';
import type { PlantedApp } from './cluster.js';

const ABOUT_PODS = ['DrainBlocked', 'DoNotDisturb', 'NoRoom'];
/** Pods that do not start may also stop the whole rollout, since the release could be the cause. */
const ABOUT_RELEASE = ['AwaitingCanary', 'AwaitingEvidence', 'ReleaseInDoubt'];

const otherNodesFor = ({ world }: MemoryLab, pod: V1Pod): V1Node[] =>
  world.nodes.all().filter((node) => node.name !== pod.spec?.nodeName && !mismatch(pod, node, world.volumes.all()));

/** Whether some pod that could leave the node would find no room, if they all left. */
function lacksRoom(lab: MemoryLab, node: string): boolean {
  const { pods, nodes } = lab.world;
  const placed: V1Pod[] = pods.all();
  const movable = (pod: V1Pod): boolean =>
    isActive(pod) && !['DaemonSet', 'Node', undefined].includes(ownerKind(pod)) && otherNodesFor(lab, pod).length > 0;
  // Those with the most choice go first, since the scheduler may be as unlucky.
  const leaving = lab.world.podsOn(node).filter(movable);
  return leaving
    .toSorted((a, b) => otherNodesFor(lab, b).length - otherNodesFor(lab, a).length)
    .some((pod) => {
      const target = otherNodesFor(lab, pod).find((one) => !crowding(pod, one, placed, nodes.all()));
      placed.push({ ...pod, spec: { containers: [], ...pod.spec, nodeName: target?.metadata?.name } });
      return !target;
    });
}

function holds(lab: MemoryLab, app: PlantedApp, node: string): boolean {
  const all = lab.podsOf(app.name).filter(isActive);
  const pods = all.filter(({ spec }) => spec?.nodeName === node);
  const confined = pods.filter((pod) => otherNodesFor(lab, pod).length === 0).length;
  if (pods.length === 0) return false;
  if (app.holds?.({ pods, confined })) return true;
  // One pod can wait for its node, if the app does without it.
  const serving = pods.filter(isReady).length;
  const spared = app.mayWaitForRoom === true || (all.length > 1 && all.every(isReady));
  const unscheduled = all.some(({ spec }) => !spec?.nodeName);
  return unscheduled || ((serving > 1 || !spared) && confined < pods.length && lacksRoom(lab, node));
}

/** Whether the node's message names an app that really keeps it from being updated. */
export function hasTrueReason(lab: MemoryLab, apps: PlantedApp[], node: string): boolean {
  const { reason = '', message = '' } = lab.status({ name: node });
  const named = apps.filter(({ name }) => message.includes(name));
  if (ABOUT_RELEASE.includes(reason ?? '')) return named.some(({ cannotStart }) => cannotStart);
  return ABOUT_PODS.includes(reason ?? '') && named.some((app) => holds(lab, app, node));
}
