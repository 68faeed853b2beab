/** A machine's power, and the conditions, taints and resources that its Node shows. */
import { MINUTE, SECOND } from '../../domain/lib/time.js';
import type { SimulatedCluster } from './cluster.js';
import { setReady } from './kubelet.js';
import { hasEnded, isMovable, isReady, type Machine, type Resources, type Taint } from './model.js';
import type { NodeSymptom } from './vocabulary.js';

/** How long a silent node still reads as Ready, and how long its pods then tolerate its taint. */
const NODE_GRACE_MS = 50 * SECOND;
const TOLERATION_MS = 5 * MINUTE;

const CONDITIONS = ['DiskPressure', 'MemoryPressure', 'PIDPressure', 'NetworkUnavailable', 'KernelDeadlock'] as const;
const TAINT_OF: Partial<Record<NodeSymptom, string>> = {
  DiskPressure: 'node.kubernetes.io/disk-pressure',
  MemoryPressure: 'node.kubernetes.io/memory-pressure',
  PIDPressure: 'node.kubernetes.io/pid-pressure',
  NetworkUnavailable: 'node.kubernetes.io/network-unavailable',
  startupTaintStays: 'node.cilium.io/agent-not-ready',
};
const UNREACHABLE = ['NoSchedule', 'NoExecute'].map((effect) => ({ key: 'node.kubernetes.io/unreachable', effect }));
const LEAVING = { key: 'karpenter.sh/disrupted', effect: 'NoSchedule' };

function symptomsOf({ faults }: SimulatedCluster, machine: Machine): NodeSymptom[] {
  const symptoms: NodeSymptom[] = [];
  for (const fault of faults) {
    const symptom = fault.onNode?.(machine);
    if (!symptom || (symptom === 'losesGpus' && machine.capacity.gpus === 0)) continue;
    symptoms.push(symptom);
    fault.onHarm?.();
  }
  return symptoms;
}

function setCondition(
  cluster: SimulatedCluster,
  machine: Machine,
  type: string,
  status: 'True' | 'False' | 'Unknown',
): void {
  const before = machine.conditions.get(type)?.status;
  if (before === status) return;
  machine.conditions.set(type, { status, since: cluster.now });
  if (before) cluster.trace?.(`${machine.name} has ${type}=${status}`);
}

function boot(cluster: SimulatedCluster, machine: Machine): void {
  const { now } = cluster;
  Object.assign(machine, { down: undefined, bootedAt: now });
  const symptoms = symptomsOf(cluster, machine);
  if (symptoms.includes('neverBoots')) return cluster.powerOff(machine, Infinity);
  if (symptoms.includes('fallsBack')) machine.version = machine.reported.version;
  Object.assign(machine.reported, { bootId: `boot-${now}`, version: machine.version });
  cluster.trace?.(`${machine.name} boots ${machine.version}`);
  for (const pod of machine.pods) {
    if (hasEnded(pod) || pod.phase === 'Pending') continue;
    const lastExit = { startedAt: Math.min(pod.startAt, now), finishedAt: now, reason: 'Unknown' } as const;
    setReady(cluster, pod, false);
    cluster.change(pod, { waiting: 'ContainerCreating', failuresInARow: 0, lastExit, startAt: now + 10 * SECOND });
    if (pod.app.kind === 'CronJob') cluster.change(pod, { phase: 'Failed', endedAt: now });
  }
}

function allocatableOf({ capacity, symptoms, bootedAt }: Machine, now: number): Resources {
  // A kubelet reports no device until the plugin has registered again.
  const lacksGpus = capacity.gpus > 0 && (symptoms.includes('losesGpus') || now - bootedAt < MINUTE);
  if (symptoms.length === 0 && !lacksGpus) return capacity;
  return {
    milliCpu: capacity.milliCpu,
    memoryMi: symptoms.includes('losesMemory') ? capacity.memoryMi / 2 : capacity.memoryMi,
    pods: symptoms.includes('losesPodSlots') ? 8 : capacity.pods,
    gpus: lacksGpus ? 0 : capacity.gpus,
  };
}

function taintsOf(machine: Machine): Taint[] {
  const taints = machine.symptoms.flatMap((symptom) => {
    const key = TAINT_OF[symptom];
    return key ? { key, effect: 'NoSchedule' } : [];
  });
  if (!isReady(machine)) taints.push(...UNREACHABLE);
  if (machine.leavesAt) taints.push(LEAVING);
  return taints;
}

/** The control plane marks a silent node's pods as not Ready, and later deletes those that can move. */
function handleSilence(cluster: SimulatedCluster, machine: Machine, silentMs: number): void {
  if (silentMs < NODE_GRACE_MS) return;
  setCondition(cluster, machine, 'Ready', 'Unknown');
  for (const pod of machine.pods) {
    setReady(cluster, pod, false);
    if (silentMs >= NODE_GRACE_MS + TOLERATION_MS && isMovable(pod)) cluster.deletePod(pod);
  }
}

export function runNode(cluster: SimulatedCluster, machine: Machine): void {
  const { now } = cluster;
  if (machine.down && now >= machine.down.until) boot(cluster, machine);
  const symptoms = (machine.symptoms = machine.down ? [] : symptomsOf(cluster, machine));
  if (symptoms.includes('dies')) cluster.powerOff(machine, Infinity);
  else if (symptoms.includes('panics') && now - machine.bootedAt >= 4 * MINUTE) cluster.powerOff(machine, MINUTE);
  if (machine.down || symptoms.includes('notReady')) {
    machine.silentSince ??= machine.down?.since ?? now;
    handleSilence(cluster, machine, now - machine.silentSince);
  } else {
    machine.silentSince = undefined;
    setCondition(cluster, machine, 'Ready', 'True');
    for (const type of CONDITIONS) setCondition(cluster, machine, type, symptoms.includes(type) ? 'True' : 'False');
    machine.reported.allocatable = allocatableOf(machine, now);
  }
  machine.reported.taints = taintsOf(machine);
}
