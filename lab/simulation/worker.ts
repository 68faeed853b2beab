/** Gantry's own rules, with the steps of an attempt reduced to the transitions that they make. Every drain succeeds. */
import { withoutCanaryMarks, type NodeChange } from '../../domain/attempt/marks.js';
import { awaitsReboot, isDraining, wasOrdered } from '../../domain/attempt/next.js';
import { interrupted } from '../../domain/attempt/outcomes.js';
import { verdict } from '../../domain/attempt/verdict.js';
import { configFrom } from '../../domain/config/index.js';
import { policiesOf } from '../../domain/config/policies.js';
import { daemonsNotBack, shortfalls } from '../../domain/drain/workloads.js';
import { iso, MINUTE } from '../../domain/lib/time.js';
import type { Outcome } from '../../domain/model/attempt.js';
import { parseState, type Grant } from '../../domain/model/fleet-state.js';
import * as transitions from '../../domain/attempt/transitions.js';
import { emptyCluster, type Snapshot } from '../../domain/model/snapshot.js';
import { goesAsCanary } from '../../domain/node/fleet-rules.js';
import { refusal } from '../../domain/node/permission.js';
import { lossesUnder, takeRecord } from '../../domain/node/record.js';
import { compareVersions } from '../../domain/node/versions.js';
import { stepSituation } from '../../domain/plan/fleet-view.js';
import { plan } from '../../domain/plan/index.js';
import { aHost } from '../fixtures.js';
import type { Values } from '../installation.js';
import type { Machine, SimulatedCluster } from './cluster.js';

function write({ view }: Machine, change: NodeChange | undefined): void {
  if (change?.hold !== undefined) view.hold = change.hold ?? undefined;
  if (change?.unschedulable !== undefined) view.cordonedBy = change.unschedulable ? 'gantry' : undefined;
  const annotations = Object.entries({ ...view.annotations, ...change?.annotations });
  view.annotations = Object.fromEntries(annotations.flatMap(([key, value]) => (value === null ? [] : [[key, value]])));
}

export class SimulatedWorker {
  state = parseState(undefined);
  /** Newest first. */
  available = ['1.9.0'];
  /** While Temporal is down, nothing is planned and no step is taken. */
  downUntil = 0;
  onCordon: (machine: Machine) => void = () => undefined;
  /** Runs when a machine is told to reboot into a version. */
  onOrder: (machine: Machine, version: string) => void = () => undefined;
  private readonly policies;

  constructor(
    private readonly cluster: SimulatedCluster,
    values: Values,
  ) {
    this.policies = policiesOf({ current: configFrom(values) });
  }

  tick(): void {
    if (this.cluster.now < this.downUntil) return;
    const snapshot = this.snapshot();
    const planned = plan(snapshot);
    snapshot.state = this.state = planned.state;
    for (const machine of this.cluster.machines) {
      const { hold, uid } = machine.view;
      const grant = this.state.grants[uid];
      if (planned.unprotect.some((node) => node.uid === uid)) write(machine, withoutCanaryMarks(machine.view));
      if (hold) this.step(snapshot, machine, hold);
      else if (grant) this.cordon(snapshot, machine, grant);
    }
  }

  /** As `gantry release --force` would. */
  giveUp(machine: Machine): void {
    const { hold } = machine.view;
    if (hold) this.finish(machine, hold, { reason: 'Aborted', message: 'Released.', retry: 'backoff' });
  }

  private snapshot(): Snapshot {
    const { machines, pods, now } = this.cluster;
    const seen = emptyCluster();
    for (const machine of machines) {
      const { view, version, down } = machine;
      const [newest = version] = this.available;
      const chosen = compareVersions(newest, version) > 0 ? newest : undefined;
      if (!down) {
        const host = aHost({ bootId: view.bootId, version, available: this.available, chosen, staged: chosen });
        const tally = chosen && {
          ...tallyFor({ ...view, nodeName: '', nodeUid: '', spec: {}, status: machine.status }, chosen),
          stagedInBoot: view.bootId,
        };
        machine.status = { ...machine.status, host, reportedAt: iso(now), ...(tally && { tally }) };
      }
      seen.nodes.put({ ...view });
      seen.shadows.put({ ...view, nodeName: view.name, nodeUid: view.uid, spec: {}, status: machine.status });
    }
    for (const { view } of pods) seen.pods.put(view);
    return { ...seen, ...this.policies, now, namespace: 'gantry', state: this.state };
  }

  private cordon(snapshot: Snapshot, machine: Machine, grant: Grant): void {
    const { view } = machine;
    const shadow = snapshot.shadows.get(view.name);
    const situation = stepSituation(snapshot, view, shadow, grant.id);
    if (refusal(situation, 'cordon')) return void (machine.status.lastAttempt = { id: grant.id, rebooted: false });
    const found = {
      runId: '',
      from: machine.version,
      evictOnce: {},
      canary: goesAsCanary(situation),
      ...takeRecord(snapshot, view, shadow),
    };
    this.onCordon(machine);
    write(machine, transitions.cordon(view, grant, snapshot.now, situation.policy, found));
    this.cluster.removePods(this.cluster.podsOn(machine).filter((pod) => !pod.view.nodeBound));
  }

  private step(snapshot: Snapshot, machine: Machine, hold: Hold): void {
    const { view: node } = machine;
    const { now } = snapshot;
    const { reboot, verify } = snapshot.policyFor(node);
    const shadow = snapshot.shadows.get(node.name);
    const apply = (transition: transitions.Transition): void =>
      write(machine, transition({ node, hold: node.hold ?? hold }));
    const overdue = now > Date.parse(hold.deadline);
    if (transitions.isExcused({ node, hold }, now)) return this.finish(machine, hold, interrupted('It is leaving.'));
    if (isDraining(hold)) {
      const outcome = machine.down
        ? interrupted('It is down.')
        : refusal(stepSituation(snapshot, node, shadow, hold.id), 'drain');
      if (outcome) return this.finish(machine, hold, outcome);
      apply(transitions.beginActivation(now));
      apply(transitions.orderReboot(now, now + reboot.nodeTimeout));
      machine.version = hold.version;
      this.cluster.powerOff(machine, this.cluster.between(MINUTE / 2, 2 * MINUTE));
      return this.onOrder(machine, hold.version);
    }
    if (awaitsReboot(hold)) {
      apply(transitions.noteReturn(now, now + reboot.agentTimeout));
      return void (overdue && machine.down && apply(transitions.noteLoss(now)));
    }
    const daemons = daemonsNotBack(snapshot, node.name, hold);
    if (hasReturned(hold))
      return void (
        (overdue || daemons.length === 0) &&
        apply(transitions.beginVerification(now + verify.timeout, false))
      );
    const short = shortfalls(snapshot, node.name, hold).filter(({ fewerPods }) => !fewerPods);
    if (overdue || short.length + daemons.length + lossesUnder(snapshot, node, hold).length === 0)
      this.finish(machine, hold, verdict(node, hold, shadow, { state: 'open' }));
  }

  private finish(machine: Machine, hold: Hold, outcome: Outcome): void {
    const { view, status } = machine;
    const { reason } = outcome;
    write(machine, transitions.uncordon({ node: view, hold: { ...hold, outcome } }));
    view.hold = undefined;
    const tally =
      status.tally && withOutcome(status.tally, outcome, hold, this.policies.policyFor(view), this.cluster.now);
    const arrived = reason !== 'BootFallback' && reason !== 'Interrupted' && updateIn(hold);
    machine.status = {
      ...status,
      tally,
      lastAttempt: { id: hold.id, rebooted: wasOrdered(hold), reason },
      ...(arrived && { lastUpdate: arrived }),
    };
  }
}
