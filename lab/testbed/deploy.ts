import type { V1Pod, V1PodDisruptionBudget } from '@kubernetes/client-node';
import { matches } from '../../domain/lib/selector.js';
import type { Machine } from '../machines/machine.js';
import type { ObservedCluster } from './observed-cluster.js';
import { eventually } from '../support/wait.js';
import { pathOf, type Manifest } from '../machines/workloads.js';
import { isReady } from '../machines/world.js';

/** Applies the manifests, and waits until their pods run and their PDBs have counted them. */
export async function deploy(lab: ObservedCluster<Machine>, manifests: Manifest[]): Promise<void> {
  await lab.apply(...manifests);
  const settled = (pod: V1Pod): boolean => {
    const behaviour = pod.metadata?.annotations?.['lab/behaviour'];
    const restarts = pod.status?.containerStatuses?.[0]?.restartCount ?? -1;
    return behaviour === 'crashloop' ? restarts > 100 : behaviour === 'healthy' ? isReady(pod) : restarts >= 0;
  };
  for (const manifest of manifests) {
    const {
      kind,
      metadata: { name },
    } = manifest;
    const wanted =
      kind === 'Pod'
        ? 1
        : kind === 'DaemonSet'
          ? lab.machines.size
          : (manifest.spec as { replicas?: number } | undefined)?.replicas;
    const ours = (pod: V1Pod): boolean => settled(pod) && `${pod.metadata?.name}-`.startsWith(`${name}-`);
    const running = (): V1Pod[] => lab.world.pods.all().filter((pod) => !pod.metadata?.deletionTimestamp && ours(pod));
    if (wanted) await eventually(`the pods of ${name}`, () => running().length >= wanted, 600_000);
  }
  for (const manifest of manifests.filter(({ kind }) => kind === 'PodDisruptionBudget')) {
    await eventually(`the PDB ${manifest.metadata.name}`, async () => {
      const { metadata, spec, status } = await lab.plane.admin.request<V1PodDisruptionBudget>('GET', pathOf(manifest));
      const selector = spec?.selector ?? {};
      const covered = lab
        .podsOf(selector.matchLabels?.app ?? '')
        .filter((pod) => matches(selector, pod.metadata?.labels ?? {}));
      return (
        status?.observedGeneration === metadata?.generation && status?.currentHealthy === covered.filter(isReady).length
      );
    });
  }
}
