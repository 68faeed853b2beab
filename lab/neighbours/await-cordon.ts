/** Operators that keep a PDB shut until they see a cordon. */
import type { V1Pod } from '@kubernetes/client-node';
import { budget, deployment, only, WORKLOAD_NAMESPACE, type Manifest } from '../machines/workloads.js';
import { isReady } from '../machines/world.js';
import { ensurePod, isCordoned, onEviction, operatedPod, podPath, reconcile, type Imitation } from './imitation.js';

/** A volume and its claim, both with this name. */
function claimedVolume(name: string): Manifest[] {
  const shared = { accessModes: ['ReadWriteOnce'], storageClassName: '' };
  const csi = { driver: 'disks.example.com', volumeHandle: name };
  return [
    {
      apiVersion: 'v1',
      kind: 'PersistentVolume',
      metadata: { name },
      spec: { ...shared, capacity: { storage: '1Gi' }, csi },
    },
    {
      apiVersion: 'v1',
      kind: 'PersistentVolumeClaim',
      metadata: { name, namespace: WORKLOAD_NAMESPACE },
      spec: { ...shared, volumeName: name, resources: { requests: { storage: '1Gi' } } },
    },
  ];
}

/** A node's instance manager is protected until the node is cordoned and the pods that use its volumes have left. */
export const longhorn: Imitation = async (stage) => {
  const { lab, nodes, harm } = stage;
  const manager = (node: string): Manifest =>
    operatedPod(`manager-${node}`, 'longhorn.io/InstanceManager', { on: node });
  const pdb = (node: string): Manifest => budget(`manager-${node}`, { minAvailable: 1 });
  const inUse = (node: string): boolean =>
    lab.world.podsOn(node).some(({ spec }) => spec?.volumes?.some((volume) => volume.persistentVolumeClaim));
  // A critical pod leaves after the ordinary ones, of which the instance manager is one.
  const spec = {
    priorityClassName: 'system-cluster-critical',
    volumes: [{ name: 'data', persistentVolumeClaim: { claimName: 'longhorn' } }],
  };
  // One after the other, or the claim waits for the binder's next round.
  for (const manifest of claimedVolume('longhorn')) await lab.apply(manifest);
  await lab.deploy(deployment('user', 1, { near: nodes[0], spec }));
  await lab.deploy(...nodes.flatMap((node) => [manager(node), pdb(node)]));

  for (const node of nodes) {
    let guarded = true;
    onEviction(stage, `manager-${node}`, () => inUse(node) && harm(`a volume on ${node} lost its instance manager`));
    reconcile(stage, async () => {
      const cordoned = isCordoned(stage, node);
      if (!cordoned) await ensurePod(stage, manager(node));
      const wanted = !cordoned || inUse(node);
      if (wanted !== guarded) await (wanted ? lab.apply(pdb(node)) : lab.remove(pdb(node)));
      guarded = wanted;
    });
  }
};

/** The primary is protected. When its node is cordoned, a replica elsewhere takes over. */
export const cloudNativePg: Imitation = async (stage) => {
  const { lab, nodes, harm } = stage;
  const instance = (index: number, role: string): Manifest =>
    operatedPod(`pg-${index}`, 'postgresql.cnpg.io/Cluster', { labels: { app: 'pg', role }, spec: only(nodes[index]) });
  const isPrimary = ({ metadata }: V1Pod): boolean => metadata?.labels?.role === 'primary';
  const become = (name: string, role: string): Promise<unknown> =>
    lab.plane.admin.patch(podPath(name), { metadata: { labels: { role } } });
  await lab.deploy(instance(0, 'primary'), instance(1, 'replica'));
  await lab.deploy(budget('pg', { minAvailable: 1, selector: { matchLabels: { app: 'pg', role: 'primary' } } }));

  let primary = 'pg-0';
  onEviction(stage, 'pg', (pod) => pod.name === primary && harm(`the primary ${pod.name} was evicted`));
  reconcile(stage, async () => {
    for (const index of nodes.keys())
      await ensurePod(stage, instance(index, `pg-${index}` === primary ? 'primary' : 'replica'));
    const pods = lab.podsOf('pg');
    const heir = pods.find((pod) => pod.name !== primary && isReady(pod) && !isCordoned(stage, pod.spec?.nodeName));
    const retiring = pods.find(
      (pod) => pod.name === primary && isPrimary(pod) && isCordoned(stage, pod.spec?.nodeName),
    );
    if (retiring && heir) {
      primary = heir.name;
      await become(retiring.name, 'replica');
      await become(heir.name, 'primary');
    }
  });
};
