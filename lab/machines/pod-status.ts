/** A pod's status, as a real kubelet words it. */
import type { V1Pod } from '@kubernetes/client-node';

export type Condition = 'ready' | 'notReady' | 'crashing' | 'pulling' | 'rejected' | 'Succeeded' | 'Failed';

/** All containers of a simulated pod start and stop together. */
export interface Restarts {
  count: number;
  lastExit?: { exitCode: number; reason: string; finishedAt: string };
}

/** The runtime finds its containers gone after a boot, and cannot tell why. */
export function lostAtBoot(pod: V1Pod, bootedAt: string): Restarts {
  const count = (pod.status?.containerStatuses?.[0]?.restartCount ?? 0) + 1;
  return { count, lastExit: { exitCode: 255, reason: 'Unknown', finishedAt: bootedAt } };
}

export function crashed(count: number): Restarts {
  return { count, lastExit: { exitCode: 1, reason: 'Error', finishedAt: new Date().toISOString() } };
}

export function statusFor(pod: V1Pod, condition: Condition, { count, lastExit }: Restarts): object {
  if (condition === 'rejected')
    return { phase: 'Failed', reason: 'UnexpectedAdmissionError', message: 'Pod was rejected: Allocate failed' };
  const now = new Date().toISOString();
  const ready = condition === 'ready';
  const finished = condition === 'Succeeded' || condition === 'Failed';
  const state = finished
    ? {
        terminated: {
          exitCode: condition === 'Succeeded' ? 0 : 1,
          finishedAt: now,
          message: pod.metadata?.annotations?.['lab/last-words'],
        },
      }
    : condition === 'crashing' || condition === 'pulling'
      ? { waiting: { reason: condition === 'pulling' ? 'ImagePullBackOff' : 'CrashLoopBackOff' } }
      : { running: { startedAt: now } };
  return {
    startTime: pod.status?.startTime ?? now,
    phase: finished ? condition : condition === 'pulling' && !lastExit ? 'Pending' : 'Running',
    conditions: [{ type: 'Ready', status: ready ? 'True' : 'False', lastTransitionTime: now }],
    containerStatuses: pod.spec?.containers.map(({ name, image }) => ({
      name,
      image,
      imageID: '',
      ready,
      restartCount: count,
      state,
      lastState: { terminated: lastExit },
    })),
  };
}
