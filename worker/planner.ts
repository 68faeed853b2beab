/** Observes, plans and carries the plan out, in the worker that holds the Lease. */
import { changeStatus } from '../activities/node/attempt-store.js';
import { mayBePruned } from '../domain/attempt/past.js';
import { newAttempt, endWithoutNode } from '../domain/attempt/transitions.js';
import { poolNamed, type Policy } from '../domain/config/policies.js';
import type { Attempt } from '../domain/model/attempt.js';
import { nodeOf, openAttempts, type Snapshot } from '../domain/model/snapshot.js';
import { sameJson } from '../domain/lib/json.js';
import { nodeNotices, withEventsTold } from '../domain/report/notices.js';
import type { Plan } from '../domain/fleet/plan.js';
import { type FleetState } from '../domain/model/fleet-state.js';
import { errorMessage, oneLine } from '../domain/lib/text.js';
import { SECOND } from '../domain/lib/time.js';
import { topics } from '../kube/changes.js';
import { hasCode, isOvertaken, unlessOvertaken } from '../kube/client.js';
import { failureLog, sleepUnlessAborted } from '../runtime/process.js';
import { snapshot, type Context } from '../runtime/context.js';
import { migrateAttempts } from './migration.js';
import { PodMover } from './pod-mover.js';
import type { WorkflowSync } from './workflow-sync.js';
import type { PrometheusGate } from '../runtime/prometheus-gate.js';
import type { Notifier } from './notifier.js';
import { ensureState } from '../runtime/ensure-state.js';
import { EvictionDryRun } from './eviction-dry-run.js';
import { StatusWriter } from './status-writer.js';
import { frozen, restAfter, timedPlan } from '../runtime/timed-plan.js';

const MAX_PRUNED_PER_AUDIT = 20;

const poolsOf = ({ nodes, policyFor }: Snapshot, names: string[]): Policy[] => [
  ...new Set(names.flatMap((name) => nodes.get(name) ?? []).map(policyFor)),
];

export class Planner {
  /** When the last pass finished. */
  plannedAt?: number;
  /** Why no pass has finished since. */
  problem?: string;
  /** It has chosen to make no pass before this. */
  restsUntil?: number;
  private readonly dryRun;
  private readonly podMover;
  private readonly statusWriter;
  private readonly reportAudit;
  private readonly reportMigration;
  private latest?: Plan;
  /** Of the last plans. The least counts, since a cold start or a garbage collection makes one slow. */
  private planCpuMs = [0];
  private auditAt = 0;

  constructor(
    private readonly context: Context,
    private readonly workflowSync: WorkflowSync,
    private readonly prometheus: PrometheusGate,
    private readonly notifier: Notifier,
  ) {
    this.podMover = new PodMover(context);
    this.dryRun = new EvictionDryRun(context);
    this.reportAudit = failureLog('audit the fleet', context.log);
    this.reportMigration = failureLog('migrate the attempts of an earlier release', context.log);
    this.statusWriter = new StatusWriter(context, workflowSync);
  }

  async planWhile(isPlanner: () => boolean): Promise<void> {
    const { kube, signal, now } = this.context;
    const changes = kube.cache.changes.subscribe([topics.any], signal);
    const urgent = kube.cache.changes.subscribe([topics.progress, topics.state, topics.config], signal);
    try {
      while (isPlanner() && kube.cache.live) {
        // Before the state is written in its new format, which would make an old worker give its nodes back.
        await migrateAttempts(this.context).then(() => this.reportMigration(), this.reportMigration);
        if (kube.cache.state.isMissing)
          await this.needing('make the ConfigMap gantry-state', ensureState(this.context));
        const planned = await this.pass();
        const passedAt = now();
        if (!planned) [changes, urgent].forEach(({ poke }) => poke());
        // If NodeUpdates cannot be made, grants lapse and are made again for ever, which must show as a stall.
        else if (Object.values(planned.state.grants).every(({ id }) => kube.cache.cluster.attempts.get(id)))
          Object.assign(this, { plannedAt: passedAt, problem: undefined });
        const rest = restAfter(Math.min(...this.planCpuMs));
        if (this.plannedAt === passedAt) this.restsUntil = passedAt + rest.unchanged;
        await sleepUnlessAborted(rest.urgent, signal);
        await changes.wait(passedAt + rest.unchanged - now());
        await urgent.wait(passedAt + rest.changed - now());
        this.restsUntil &&= Math.min(this.restsUntil, now());
      }
    } finally {
      changes.close();
      urgent.close();
    }
  }

  /** Keeps the reason for a failure, which `gantry status` then shows. */
  private async needing(what: string, write: Promise<unknown>): Promise<void> {
    await write.catch((error: unknown) => {
      if (!hasCode(error, 409)) this.problem = `cannot ${what}: ${errorMessage(error)}`;
      throw error;
    });
  }

  /** Undefined if the plan rested on something that turned out not to hold; the next pass sees the truth. */
  private async pass(): Promise<Plan | undefined> {
    const { kube, log } = this.context;
    const stateMap = kube.cache.stateMap;
    const observed = { ...frozen(snapshot(this.context)), temporalDown: !this.workflowSync.reachesTemporal };
    // A deletion is put on record before its slot is given out, since it may halt the release.
    const orphans = openAttempts(observed).filter((attempt) => !attempt.ended && !nodeOf(observed, attempt));
    if (orphans.length > 0) return Promise.all(orphans.map((one) => this.noteDeletion(one))).then(() => undefined);
    const gates = this.prometheus.lastAnswers();
    const { planned, cpuMs } = await timedPlan(observed, gates);
    this.planCpuMs = [...this.planCpuMs, cpuMs].slice(-3);

    const names = new Set(planned.admitted);
    const admitted = planned.nodes.filter(({ node }) => names.has(node.name));
    // Only a grant waits for the gate, which may be slow.
    const hasMoved = async (pool: Policy): Promise<boolean> =>
      (await this.prometheus.read(pool, SECOND / 2)).state !== gates(pool).state;
    if ((await Promise.all(poolsOf(observed, planned.admitted).map(hasMoved))).includes(true)) return undefined;
    for (const pool of poolsOf(observed, planned.queue)) void this.prometheus.read(pool, 3 * SECOND);
    if (!(await this.dryRun.confirms(admitted)) || !(await this.confirmUnused(observed, planned.state)))
      return undefined;
    const { notices, state } = withEventsTold(observed, planned);
    const store = async (told: FleetState): Promise<void> => {
      if (sameJson(observed.state, told) && stateMap?.instructions.length === 0) return;
      await this.needing('write the ConfigMap gantry-state', kube.records.writeState(stateMap, told));
      for (const { event, text } of notices) log[event === 'RolloutHalted' ? 'error' : 'info'](oneLine(text));
    };
    try {
      await this.notifier.tell(state, [...(state.unreadable ? [] : notices), ...nodeNotices(observed, planned)], store);
    } catch (error) {
      if (isOvertaken(error)) return undefined;
      throw error;
    }
    const granted = admitted.flatMap(({ node }) => state.grants[node.uid] ?? []);
    await this.needing(
      'make a NodeUpdate',
      Promise.all(granted.map((grant) => kube.attempts.create(newAttempt(grant)))),
    );
    for (const { node, goal } of granted)
      log.info({ node: node.name }, `granted a slot for ${goal.request ? 'a reboot' : goal.to}`);
    this.latest = planned;
    this.statusWriter.publish(planned);
    for (const one of admitted) this.workflowSync.wake(one);
    this.workflowSync.noteAdmissions(planned.admitted);
    this.auditInBackground(planned);
    return planned;
  }

  /** A cache that has not seen a node yet must not pass for proof that it was deleted. */
  private async noteDeletion({ id, node, pool }: Attempt): Promise<void> {
    const { kube, now, fleetPolicy } = this.context;
    if ((await kube.records.readNode(node.name))?.uid === node.uid) return;
    const hooksBy = now() + poolNamed(fleetPolicy(), pool).verify.timeout;
    await changeStatus(this.context, id, (attempt) => endWithoutNode(attempt, now(), hooksBy));
  }

  /** A cache that has not seen an attempt yet must not pass for proof that its slot is unused. */
  private async confirmUnused({ state: before, attempts: seen }: Snapshot, after: FleetState): Promise<boolean> {
    const { attempts } = this.context.kube;
    for (const [uid, { id }] of Object.entries(before.grants))
      if (after.grants[uid]?.id !== id && !seen.get(id) && (await attempts.read(id))) return false;
    return true;
  }

  private async prune({ state }: Plan): Promise<void> {
    const {
      cache: { cluster },
      attempts,
    } = this.context.kube;
    const due = cluster.attempts
      .all()
      .filter(
        (one) =>
          state.grants[one.node.uid]?.id !== one.id && mayBePruned(one, nodeOf(cluster, one), this.context.now()),
      );
    await Promise.all(
      due.slice(0, MAX_PRUNED_PER_AUDIT).map((attempt) => attempts.delete(attempt).catch(unlessOvertaken)),
    );
  }

  private auditInBackground(planned: Plan): void {
    if (this.context.now() < this.auditAt) return;
    this.auditAt = Infinity;
    const chores = [
      this.workflowSync.audit(() => this.latest ?? planned),
      this.dryRun.reprobe(planned.nodes),
      this.podMover.carryOut(planned.moves),
      this.prune(planned),
      this.statusWriter.dropUnlabelled(planned),
      this.statusWriter.copyBorrowed(planned),
      this.context.kube.records.writeMarks(planned),
    ];
    void Promise.allSettled(chores).then((results) => {
      this.reportAudit(results.find((result) => result.status === 'rejected')?.reason);
      this.auditAt = this.context.now() + this.workflowSync.auditRestMs;
    });
  }
}
