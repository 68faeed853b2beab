/** What `status`, `explain` and `doctor` ask about Gantry itself. Each does without what its user may not read. */
import type { CoreV1Event } from '@kubernetes/client-node';
import { oneLine } from '../domain/lib/text.js';
import type { PlannerLease } from '../domain/model/planner-lease.js';
import { unlessForbidden } from '../kube/client.js';
import { paths } from '../kube/paths.js';
import { readPlannerLease } from '../kube/planner-lease.js';
import type { Session } from './session.js';

export const PLANNER_UNKNOWN =
  'Whether a worker is planning the fleet is not known: you may not read the Lease gantry-planner.';

export const plannerLease = ({ kube }: Session): Promise<PlannerLease | undefined> =>
  readPlannerLease(kube).catch(unlessForbidden);

/** Why the agents' pods cannot be created, if some are missing and their DaemonSet has said why. */
export async function agentsRefused({ kube: { client, namespace } }: Session): Promise<string | undefined> {
  const fieldSelector = 'involvedObject.kind=DaemonSet,involvedObject.name=gantry-agent';
  const listing = await client
    .list(paths.events(namespace), (event: CoreV1Event) => event, { fieldSelector })
    .catch(unlessForbidden);
  const order = ({ metadata }: CoreV1Event): number => Number(metadata.resourceVersion);
  const [latest] = listing?.items.sort((a, b) => order(b) - order(a)) ?? [];
  if (latest?.reason !== 'FailedCreate') return undefined;
  return latest.message?.includes('PodSecurity')
    ? `Pod Security refuses the agent's pods, which mount the host's API socket.\nNext: kubectl label namespace ${namespace} pod-security.kubernetes.io/enforce=privileged --overwrite && kubectl -n ${namespace} rollout restart daemonset gantry-agent`
    : `The agent's pods cannot be created: ${oneLine(latest.message ?? '')}\nNext: kubectl -n ${namespace} describe daemonset gantry-agent`;
}
