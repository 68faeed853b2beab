/** Operators that move a pod themselves once they have seen a real eviction of it. They ignore dry runs. */
import { guardEvictions } from '../testbed/admission-webhook.js';
import { BEHAVIOUR } from '../machines/kubelet.js';
import { budget, workload, type Manifest } from '../machines/workloads.js';
import { isReady } from '../machines/world.js';
import {
  ensurePod,
  onEviction,
  operatedPod,
  podNamed,
  podPath,
  reconcile,
  type Imitation,
  type Stage,
} from './imitation.js';

/** Deletes each broker whose eviction was asked for. */
async function rollBrokers(stage: Stage, denies: boolean): Promise<void> {
  const { lab, harm } = stage;
  const asked = new Set<string | undefined>();
  await guardEvictions(lab, ({ name, dryRun }) => {
    if (!name.startsWith('kafka')) return undefined;
    if (!dryRun) asked.add(podNamed(stage, name)?.uid);
    return denies ? { code: 500, message: 'The pod will be rolled by the Strimzi Cluster Operator' } : undefined;
  });
  onEviction(stage, 'kafka', ({ name }) => harm(`the broker ${name} was evicted`));
  reconcile(stage, async () => {
    for (const { name, uid } of lab.podsOf('kafka')) if (asked.delete(uid)) await lab.remove(podPath(name));
  });
}

/** Its Drain Cleaner denies every eviction of a broker. */
export const strimzi: Imitation = async (stage) => {
  const broker = operatedPod('kafka-0', 'core.strimzi.io/StrimziPodSet', {
    near: stage.nodes[0],
    labels: { app: 'kafka' },
  });
  await stage.lab.deploy(broker);
  await rollBrokers(stage, true);
  reconcile(stage, () => ensurePod(stage, broker));
};

/** In its older mode, the Drain Cleaner allows the eviction of a StatefulSet's pod into a shut PDB. */
export const strimziWithPdb: Imitation = async (stage) => {
  await stage.lab.deploy(
    workload('StatefulSet', 'kafka', 1, { near: stage.nodes[0] }),
    budget('kafka', { maxUnavailable: 0 }),
  );
  await rollBrokers(stage, false);
};

/** An eviction is answered with 429 while the machine migrates. Its old pod then ends by itself. */
export const kubeVirt: Imitation = async (stage) => {
  const { lab, nodes, harm } = stage;
  const launcher = (generation: number): Manifest =>
    operatedPod(`vm-${generation}`, 'kubevirt.io/VirtualMachineInstance', {
      near: nodes[0],
      labels: { app: 'vm' },
      spec: { restartPolicy: 'Never' },
    });
  await lab.deploy(launcher(0));
  await lab.deploy(budget('vm', { minAvailable: 1 }));

  let [running, migrating] = [0, false];
  await guardEvictions(lab, ({ name, dryRun }) => {
    if (name !== `vm-${running}`) return undefined;
    migrating ||= !dryRun;
    return { code: 429, message: 'Eviction triggered evacuation of VMI' };
  });
  onEviction(stage, 'vm', ({ name }) => name === `vm-${running}` && harm('the machine was killed'));
  reconcile(stage, async () => {
    if (!migrating) return;
    await ensurePod(stage, launcher(running + 1));
    if (!isReady(podNamed(stage, `vm-${running + 1}`) ?? {})) return;
    await lab.plane.admin.patch(podPath(`vm-${running}`), { metadata: { annotations: { [BEHAVIOUR]: 'complete' } } });
    [running, migrating] = [running + 1, false];
  });
};
