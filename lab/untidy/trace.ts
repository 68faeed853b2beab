/** Tells what became of the apps' pods and of the nodes, for the person who looks into a seed. */
import type { V1Node, V1Pod } from '@kubernetes/client-node';
import { iso } from '../../domain/lib/time.js';
import type { RawShadow } from '../../kube/views.js';
import { WORKLOAD_NAMESPACE } from '../machines/workloads.js';
import { isReady } from '../machines/world.js';
import type { Item } from '../memory/api.js';
import type { MemoryLab } from '../memory/lab.js';
import { isReleased } from '../observer/availability.js';

function podState(pod: V1Pod): string | undefined {
  const { metadata, spec, status } = pod;
  if (metadata?.namespace !== WORKLOAD_NAMESPACE) return undefined;
  const state = metadata.deletionTimestamp ? 'terminating' : isReady(pod) ? 'Ready' : status?.phase;
  return `${state} on ${spec?.nodeName ?? 'no node'}${isReleased(pod) ? ', released' : ''}`;
}

const STATES: Record<string, (object: object) => string | undefined> = {
  pods: podState,
  nodes: ({ spec, status }: V1Node) =>
    `${status?.allocatable?.memory}, taints: ${spec?.taints?.map(({ key }) => key).join(' ') ?? 'none'}`,
  bottlerocketshadows: ({ status }: Partial<RawShadow>) =>
    `${status?.phase} ${status?.reason ?? ''} ${status?.message ?? ''}`,
  events: ({ type, reason, message }: Partial<Record<string, string>>) =>
    type === 'Warning' ? `${reason} ${message}` : undefined,
};

/** The lines start with the present state, and grow with every change. */
export function traceOf({ api }: MemoryLab): string[] {
  const [lines, shown] = [[] as string[], new Map<unknown, string>()];
  const note = (plural: string, object: Item): void => {
    const state = STATES[plural]?.(object);
    if (state === undefined || shown.get(object.metadata.uid) === state) return;
    shown.set(object.metadata.uid, state);
    lines.push(`${iso(Date.now()).slice(11, 23)} ${object.metadata.name}: ${state.replaceAll('\n', ' ')}`);
  };
  for (const plural of ['nodes', 'pods']) for (const object of api.all(plural)) note(plural, object);
  api.on('change', ({ plural, object }) => note(plural, object));
  return lines;
}
