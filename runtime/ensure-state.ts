import type { V1ConfigMap } from '@kubernetes/client-node';
import { recoveredState } from '../domain/fleet/recovery.js';
import { missingState } from '../domain/model/fleet-state.js';
import { CONFIG_MAP } from '../domain/model/names.js';
import { sparedPools } from '../domain/release/rollbacks.js';
import { unlessOvertaken } from '../kube/client.js';
import { paths } from '../kube/paths.js';
import { readPlannerLease } from '../kube/planner-lease.js';
import type { Context } from './context.js';

/**
 * Makes the fleet state if there is none. It is lost, and not new, if a planner of this installation has left any trace.
 * The cache has to hold the shadows and the attempts.
 */
export async function ensureState({ kube, fleetPolicy, now }: Context): Promise<void> {
  const { records, client, cache, namespace } = kube;
  const map = await records.readStateMap();
  if (map && !map.read().isMissing) return;
  // An uninstall deletes the config and then the state, and stops the workers last.
  const config = await client.find<V1ConfigMap>(paths.configMaps(namespace, CONFIG_MAP));
  if (!config || config.metadata?.deletionTimestamp) return;

  const [history, lease] = await Promise.all([kube.history.readAll(missingState()), readPlannerLease(kube)]);
  const { shadows, attempts } = cache.cluster;
  const hasRun = Boolean(lease.plannedAt ?? attempts.all()[0] ?? shadows.all().find(({ status }) => status.phase));
  const traces = { ...history, hasRun, attempts: attempts.all(), spares: sparedPools(fleetPolicy().pools) };
  await records.writeState(map && { ...map, instructions: [] }, recoveredState(traces, now())).catch(unlessOvertaken);
}
