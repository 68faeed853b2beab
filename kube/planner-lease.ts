import type { V1Lease } from '@kubernetes/client-node';
import { iso } from '../domain/lib/time.js';
import {
  PLANNED_ANNOTATION,
  PLANNER_LEASE,
  PLANNER_PROBLEM_ANNOTATION,
  TEMPORAL_ANSWERED_ANNOTATION,
} from '../domain/model/names.js';
import { LEASE_DURATION_MS, type PlannerLease } from '../domain/model/planner-lease.js';
import type { Kube } from './index.js';
import { paths } from './paths.js';
import { chartAsOwner } from './chart-owner.js';

export type StoredLease = PlannerLease & { resourceVersion?: string };

const readTime = (time: Date | string | undefined): number | undefined => new Date(time ?? NaN).getTime() || undefined;

const leaseView = ({ metadata, spec }: V1Lease = {}): StoredLease => ({
  resourceVersion: metadata?.resourceVersion,
  holder: spec?.holderIdentity,
  renewedAt: readTime(spec?.renewTime),
  plannedAt: readTime(metadata?.annotations?.[PLANNED_ANNOTATION]),
  temporalAt: readTime(metadata?.annotations?.[TEMPORAL_ANSWERED_ANNOTATION]),
  problem: metadata?.annotations?.[PLANNER_PROBLEM_ANNOTATION] || undefined,
});

export const readPlannerLease = async ({ client, namespace }: Kube): Promise<StoredLease> =>
  leaseView(await client.find<V1Lease>(paths.leases(namespace, PLANNER_LEASE)));

/** Fails with 409 if the Lease is no longer `before`. The worker creates it, since Argo CD does not apply Leases. */
export async function writePlannerLease(
  { client, namespace }: Kube,
  { resourceVersion }: StoredLease,
  { holder = '', renewedAt = 0, plannedAt, temporalAt, problem = '' }: PlannerLease,
): Promise<StoredLease> {
  const annotations = {
    [PLANNED_ANNOTATION]: plannedAt && iso(plannedAt),
    [TEMPORAL_ANSWERED_ANNOTATION]: temporalAt && iso(temporalAt),
    [PLANNER_PROBLEM_ANNOTATION]: problem,
  };
  const renewTime = iso(renewedAt).replace('Z', '000Z');
  const spec = { holderIdentity: holder, renewTime, leaseDurationSeconds: LEASE_DURATION_MS / 1000 };
  if (resourceVersion)
    return leaseView(
      await client.patch(paths.leases(namespace, PLANNER_LEASE), { metadata: { resourceVersion, annotations }, spec }),
    );
  const metadata = { name: PLANNER_LEASE, annotations, ownerReferences: [await chartAsOwner(client, namespace)] };
  return leaseView(await client.create(paths.leases(namespace), { metadata, spec }));
}
