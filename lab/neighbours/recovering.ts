/** Data stores that shut their PDB from the loss of a pod until their data has settled. */
import { budget, deployment, only, workload, type Manifest } from '../machines/workloads.js';
import { isReady } from '../machines/world.js';
import { onEviction, reconcile, type Imitation, type Stage } from './imitation.js';

/** Longer than Gantry takes from one node to the next. */
const RECOVERY_MS = 4000;

/** `shut` is called with the node that has lost its pod, and `open` once every pod has been Ready for `recoveryMs`. */
function recover(
  stage: Stage,
  app: string,
  recoveryMs: number,
  { shut, open }: { shut: (node: string) => Promise<unknown>; open: () => Promise<unknown> },
): void {
  const { lab, nodes, harm } = stage;
  let lost: string | undefined;
  let [isShut, troubledAt] = [false, 0];
  onEviction(stage, app, ({ spec }) => {
    if (lost && lost !== spec?.nodeName) harm(`${app} lost a pod on ${spec?.nodeName} while it recovered from ${lost}`);
    [lost, troubledAt] = [spec?.nodeName, Date.now()];
  });
  reconcile(stage, async () => {
    if (!lost) return;
    if (!isShut) await shut(lost);
    isShut = true;
    if (lab.podsOf(app).filter(isReady).length < nodes.length) troubledAt = Date.now();
    if (Date.now() - troubledAt < recoveryMs) return;
    [lost, isShut] = [undefined, false];
    await open();
  });
}

/** One PDB covers all disks. After the first eviction, a shut one for every other host takes its place. */
export const rookCeph: Imitation = async (stage) => {
  const { lab, nodes } = stage;
  const disk = (node: string): Manifest => {
    const labels = { app: 'osd', host: node };
    const manifest = deployment(`osd-${node}`, 1, { labels, spec: only(node) });
    return { ...manifest, spec: { ...(manifest.spec as object), selector: { matchLabels: labels } } };
  };
  const ofHost = (host: string): Manifest =>
    budget('osd', { maxUnavailable: 0, selector: { matchLabels: { app: 'osd', host } } }, `osd-${host}`);
  await lab.deploy(...nodes.map(disk));
  await lab.deploy(budget('osd'));
  recover(stage, 'osd', RECOVERY_MS, {
    shut: (lost) =>
      lab.apply(...nodes.filter((node) => node !== lost).map(ofHost)).then(() => lab.remove(budget('osd'))),
    open: () => lab.apply(budget('osd')).then(() => Promise.all(nodes.map((node) => lab.remove(ofHost(node))))),
  });
};

/** Its PDB asks for every pod until the cluster is green. */
export async function elastic(stage: Stage, recoveryMs = RECOVERY_MS): Promise<void> {
  const { lab, nodes } = stage;
  const spread = { topologyKey: 'kubernetes.io/hostname', labelSelector: { matchLabels: { app: 'es' } } };
  const affinity = { podAntiAffinity: { requiredDuringSchedulingIgnoredDuringExecution: [spread] } };
  const pdb = (spare: number): Manifest => budget('es', { minAvailable: nodes.length - spare });
  await lab.deploy(workload('StatefulSet', 'es', nodes.length, { spec: { affinity } }), pdb(1));
  recover(stage, 'es', recoveryMs, { shut: () => lab.apply(pdb(0)), open: () => lab.apply(pdb(1)) });
}
