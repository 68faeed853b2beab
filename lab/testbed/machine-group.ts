/** Adds simulated machines to a lab, and takes them away. */
import { paths } from '../../kube/paths.js';
import { Machine, type MachineRuntime, type MachineSpec } from '../machines/machine.js';
import type { ObservedCluster } from './observed-cluster.js';
import type { MachineSite } from '../machines/site.js';
import { eventually } from '../support/wait.js';

export class MachineGroup {
  private machinesMade = 0;

  constructor(private readonly lab: ObservedCluster<Machine> & MachineSite & { runtime: MachineRuntime }) {
    lab.world.pods.on('change', (pod, exists) => lab.machines.get(pod.spec?.nodeName ?? '')?.onPod(pod, exists));
  }

  /** Returns once they can take pods. */
  async add(specs: number | MachineSpec[]): Promise<Machine[]> {
    const { lab } = this;
    const machines = (typeof specs === 'number' ? Array.from({ length: specs }, (): MachineSpec => ({})) : specs).map(
      (spec) => {
        const name = spec.name ?? `node-${++this.machinesMade}`;
        const machine = new Machine(lab, name, spec, (rebooting, obeys) =>
          lab.observer.onRebootRequest(rebooting, obeys),
        );
        lab.machines.set(name, machine);
        return machine;
      },
    );
    await Promise.all(machines.map((machine) => machine.join()));
    const usable = ({ name, uid }: Machine): boolean =>
      lab.node(name)?.uid === uid && !lab.node(name)?.spec?.taints?.some(({ key }) => key.endsWith('not-ready'));
    await eventually('the nodes to be Ready', () => machines.every(usable));
    return machines;
  }

  /** As an auto-scaling group would. */
  async remove(machine: Machine): Promise<void> {
    const { lab } = this;
    await machine.retire();
    await lab.remove(paths.nodes(machine.name));
    lab.machines.delete(machine.name);
    lab.observer.foreignCordons.delete(machine.name);
    // The pod garbage collector would do this, a minute later.
    await Promise.all(
      lab.world.podsOn(machine.name).map((pod) => lab.remove(paths.pods(pod.metadata?.namespace, pod.name))),
    );
  }
}
