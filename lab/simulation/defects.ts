/** What a bad release can do to a machine that runs it. */
import { MINUTE, SECOND } from '../../domain/lib/time.js';
import { TICK_MS, type Ailment, type Machine, type Pod, type SimulatedCluster } from './cluster.js';

export interface Defect {
  /** When it is told to reboot into the release. */
  onOrder?: (cluster: SimulatedCluster, machine: Machine) => void;
  /** How long after a boot `onTick` begins. */
  afterMs?: number;
  /** In every tick in which it runs the release. */
  onTick?: (cluster: SimulatedCluster, machine: Machine) => void;
  ailment?: (pod: Pod) => Ailment;
  /** The one app that it harms. */
  victim?: string;
}

const apps = (ailment: Ailment): Defect => ({ ailment: ({ view }) => (view.nodeBound ? undefined : ailment) });
const only = (name: string, ailment: Ailment): Defect => ({
  victim: name,
  ailment: ({ app }) => (app.name === name ? ailment : undefined),
});

const after = (afterMs: number, onTick: Defect['onTick']): Defect => ({ afterMs, onTick });

const loseGpus = (_: SimulatedCluster, machine: Machine): void => {
  machine.gpus = 0;
  machine.node.gpus = 0;
};

export const DEFECTS: Record<string, Defect> = {
  'crashes every app': apps(TICK_MS),
  'crashes every app after 90 s': apps(90 * SECOND),
  'keeps every app from being Ready': apps('unready'),
  'has the kubelet reject pods': apps('rejected'),
  'crashes one app': only('web', TICK_MS),
  'crashes a DaemonSet': only('logs', TICK_MS),
  'keeps a DaemonSet from being Ready': only('logs', 'unready'),
  'loses the GPUs': after(0, loseGpus),
  'loses the GPUs after 5 min': after(5 * MINUTE, loseGpus),
  'leaves a taint': after(0, (_, { node }) => (node.taints = ['node.cilium.io/agent-not-ready'])),
  'panics every 6 min': after(6 * MINUTE, (cluster, machine) => cluster.powerOff(machine, MINUTE)),
  'dies after 5 min': after(5 * MINUTE, (cluster, machine) => cluster.powerOff(machine, Infinity)),
  'does not boot': { onOrder: (cluster, machine) => cluster.powerOff(machine, Infinity) },
  'falls back': { onOrder: (_, machine) => (machine.version = machine.previousVersion) },
};
