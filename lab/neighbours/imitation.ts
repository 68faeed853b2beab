/** What the imitations of operators share. Each does only what decides a drain. */
import type { V1Pod } from '@kubernetes/client-node';
import { setTimeout as sleep } from 'node:timers/promises';
import { paths } from '../../kube/paths.js';
import type { Lab } from '../testbed/lab.js';
import { inBackground, insist } from '../support/wait.js';
import { barePod, WORKLOAD_NAMESPACE, type Manifest, type PodOptions } from '../machines/workloads.js';
import type { Whole } from '../machines/world.js';

export interface Stage {
  lab: Lab;
  /** The names of two nodes. */
  nodes: [string, string];
  /** Ends the operator. */
  signal: AbortSignal;
  /** For what its PDB or its webhook is there to prevent. */
  harm: (what: string) => void;
}

/** Returns once its pods run and are protected. */
export type Imitation = (stage: Stage) => Promise<void>;

export function reconcile({ signal }: Stage, pass: () => Promise<void>): void {
  const loop = async (): Promise<never> => {
    for (;;) await insist(signal, pass).then(() => sleep(50, undefined, { signal }));
  };
  inBackground(signal, loop());
}

/** Its owner is of a kind that the cluster does not know, which the garbage collector leaves alone. */
export function operatedPod(name: string, owner: string, options: PodOptions & { on?: string }): Manifest {
  const pod = barePod(name, options.on, options);
  const [group, kind] = owner.split('/');
  const ownerReferences = [
    { apiVersion: `${group}/v1`, kind, name: options.labels?.app ?? name, uid: owner, controller: true },
  ];
  return { ...pod, metadata: { ...pod.metadata, ownerReferences } };
}

export const podNamed = ({ lab }: Stage, name: string): Whole<V1Pod> | undefined =>
  lab.world.pods.get(`${WORKLOAD_NAMESPACE}/${name}`);

export const podPath = (name: string): string => paths.pods(WORKLOAD_NAMESPACE, name);

export const isCordoned = ({ lab }: Stage, nodeName = ''): boolean => lab.node(nodeName)?.spec?.unschedulable === true;

/** The watch may trail the API server, so it is asked too. */
export async function ensurePod(stage: Stage, pod: Manifest): Promise<void> {
  const { name } = pod.metadata;
  if (!podNamed(stage, name) && !(await stage.lab.plane.admin.find(podPath(name)))) await stage.lab.apply(pod);
}

/** Calls `seen` once for each pod of the app that the Eviction API removes while it runs. */
export function onEviction({ lab, signal }: Stage, app: string, seen: (pod: Whole<V1Pod>) => void): void {
  const known = new Set<string>();
  const listener = (pod: Whole<V1Pod>): void => {
    const evicted = pod.status?.conditions?.some(({ reason }) => reason === 'EvictionByEvictionAPI');
    if (pod.metadata?.labels?.app !== app || !evicted || pod.status?.phase !== 'Running' || known.has(pod.uid)) return;
    known.add(pod.uid);
    seen(pod);
  };
  lab.world.pods.on('change', listener);
  signal.addEventListener('abort', () => lab.world.pods.off('change', listener));
}
