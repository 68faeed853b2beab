/** Builds the untidy cluster of one seed, as it has been running for three weeks. */
import type { V1Deployment } from '@kubernetes/client-node';
import { DAY, iso, MINUTE, SECOND } from '../../domain/lib/time.js';
import { isReady } from '../machines/world.js';
import type { MemoryLab } from '../memory/lab.js';
import { objectPath, patchObject } from '../memory/objects.js';
import { eventually } from '../support/wait.js';
import { APP_KINDS, ZONE, type App, type Place } from './apps.js';
import type { Dice } from './dice.js';

const AGE_MS = 21 * DAY;
const AGED = ['pods', 'replicasets', 'deployments', 'statefulsets', 'jobs', 'poddisruptionbudgets', 'services'];
const TIME = /\d{4}-\d\d-\d\dT[\d:.]+Z/g;

export type PlantedApp = App & { name: string };

/** Returns the nodes that take ordinary pods. */
async function addNodes(lab: MemoryLab, dice: Dice): Promise<Place[]> {
  const [count, zones] = [dice.pick([1, 2, 2, 2, 3, 3, 3, 4, 4, 5, 6]), dice.between(1, 3)];
  const reserved = count > 1 && dice.odds(0.15);
  const specs = Array.from({ length: count }, (_, index) => ({
    labels: { [ZONE]: `zone-${index % zones}` },
    taints: reserved && index === count - 1 ? [{ key: 'dedicated', effect: 'NoSchedule' }] : undefined,
  }));
  const machines = await lab.addMachines(specs);
  return machines.flatMap(({ name, uid }, index) =>
    specs[index]?.taints ? [] : { name, uid, zone: `zone-${index % zones}` },
  );
}

function chooseApps(dice: Dice, nodes: Place[]): PlantedApp[] {
  return Array.from({ length: dice.between(1, 5) }, (_, index) => {
    const [kind, make] = dice.pick(Object.entries(dice.odds(0.1) ? APP_KINDS.awkward : APP_KINDS.ordinary));
    const name = `${kind}-${'abcde'[index]}`;
    const home = dice.pick(nodes);
    const pod = { startMs: dice.pick([0, 10, 40]) * SECOND, near: dice.odds(0.3) ? home.name : undefined };
    return { name, ...make({ name, dice, nodes, home, pod }) };
  });
}

export const readyPods = (lab: MemoryLab, { name }: PlantedApp): number => lab.podsOf(name).filter(isReady).length;

function settled(lab: MemoryLab, apps: PlantedApp[]): Promise<unknown> {
  const started = (): boolean => lab.world.pods.all().every(({ status }) => status?.containerStatuses);
  const running = (app: PlantedApp): boolean => lab.podsOf(app.name).length > 0 && readyPods(lab, app) >= app.ready;
  return eventually('the apps to start', () => started() && apps.every(running), 10 * MINUTE, SECOND);
}

/** Every pod asks for 1Gi, so each node is left with room for at most one more. */
function fill(lab: MemoryLab, dice: Dice): void {
  for (const node of lab.world.nodes.all()) {
    const memory = `${lab.world.podsOn(node.name).length + dice.between(0, 1)}Gi`;
    patchObject(lab.api, 'nodes', node, { status: { allocatable: { memory } } });
  }
}

function backdate({ api }: MemoryLab): void {
  for (const plural of AGED)
    for (const object of api.all(plural)) {
      const times = { metadata: { creationTimestamp: object.metadata.creationTimestamp }, status: object.status };
      const aged = JSON.stringify(times).replace(TIME, (time) => iso(Date.parse(time) - AGE_MS));
      api.handle('PATCH', objectPath(plural, object), { body: JSON.parse(aged) as object });
    }
}

export async function buildCluster(lab: MemoryLab, dice: Dice): Promise<{ apps: PlantedApp[]; full: boolean }> {
  const apps = chooseApps(dice, await addNodes(lab, dice));
  await lab.apply(...apps.flatMap(({ manifests }) => manifests));
  await settled(lab, apps);
  for (const { spoil } of apps) await spoil?.(lab);
  const observed = ({ metadata, status }: V1Deployment): boolean =>
    status?.observedGeneration === metadata?.generation && Boolean(status?.updatedReplicas);
  await eventually('the controllers to act', () => lab.api.all<V1Deployment>('deployments').every(observed));
  await settled(lab, apps);
  const full = dice.odds(0.2);
  if (full) fill(lab, dice);
  backdate(lab);
  return { apps, full };
}
