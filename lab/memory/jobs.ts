/** The Job controller. A pod that is evicted counts as failed, and its replacement starts with no delay. */
import type { V1Job, V1Pod } from '@kubernetes/client-node';
import { isReady } from '../machines/world.js';
import type { MemoryApi } from './api.js';
import { deleteObject, hasEnded, isActive, ownedBy, reportStatus } from './objects.js';
import { createPod } from './templates.js';

/** What the Job's podFailurePolicy says to this pod's failure. A pod that is told to stop exits with 143. */
function actionFor({ spec }: V1Job, { status }: V1Pod): string {
  const exitCode = status?.containerStatuses?.[0]?.state?.terminated?.exitCode ?? 143;
  const rule = spec?.podFailurePolicy?.rules.find(({ onPodConditions = [], onExitCodes }) =>
    onExitCodes
      ? onExitCodes.values.includes(exitCode) === (onExitCodes.operator === 'In')
      : onPodConditions.some((wanted) => status?.conditions?.some(({ type }) => type === wanted.type)),
  );
  return rule?.action ?? 'Count';
}

/** `deleted` has the pods that are gone, which the real controller counts before it lets them go. */
export function syncJob(api: MemoryApi, job: V1Job, deleted: V1Pod[]): void {
  if (job.status?.conditions || job.spec?.suspend) return;
  const { backoffLimit = 0, parallelism = 1, completions, podReplacementPolicy } = job.spec ?? {};
  const pods = ownedBy<V1Pod>(api, 'pods', job);
  const holdsPlace = (pod: V1Pod): boolean => (podReplacementPolicy === 'Failed' ? !hasEnded(pod) : isActive(pod));
  const over = [
    ...pods.filter((pod) => !holdsPlace(pod)),
    ...deleted.filter(({ metadata }) => metadata?.ownerReferences?.[0]?.uid === job.metadata?.uid),
  ];
  const failures = over.flatMap((pod) => (pod.status?.phase === 'Succeeded' ? [] : actionFor(job, pod)));
  const succeeded = over.length - failures.length;
  const failed = failures.filter((action) => action !== 'Ignore').length;
  const reason = failures.includes('FailJob') ? 'PodFailurePolicy' : failed > backoffLimit && 'BackoffLimitExceeded';
  const complete = succeeded >= (completions ?? parallelism) && { type: 'Complete', status: 'True' };
  const end = reason ? { type: 'Failed', status: 'True', reason } : complete;

  const active = pods.filter(isActive);
  const missing = Math.min(parallelism, (completions ?? parallelism) - succeeded) - pods.filter(holdsPlace).length;
  if (end) for (const pod of active) deleteObject(api, 'pods', pod);
  else
    for (let count = 0; count < missing; count++)
      createPod(api, job, { labels: { 'job-name': String(job.metadata?.name) } });
  const running = end ? [] : active;
  const counts = { active: running.length, ready: running.filter(isReady).length, succeeded, failed };
  reportStatus(api, 'jobs', job, { ...counts, conditions: end && [end] });
}
