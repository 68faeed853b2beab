/** Keeps the workflows in step with the plan. A lost signal, and a workflow that is lost or not this build's, is mended by the next audit. */
import PQueue from 'p-queue';
import { whatComesNext } from '../domain/attempt/next.js';
import { departures } from '../domain/attempt/failed-hooks.js';
import { fleetPause } from '../domain/model/directives.js';
import { displayOf } from '../domain/report/shadow-status.js';
import type { FleetReport } from '../domain/model/messages.js';
import { FLEET_WORKFLOW_ID, nodeWorkflowId } from '../domain/model/names.js';
import type { NodePlan, Plan } from '../domain/fleet/plan.js';
import { dueCommand } from '../domain/model/shadow.js';
import { isActive, runsByItself, UP_TO_DATE, type NodeStatus } from '../domain/model/reasons.js';
import { errorMessage } from '../domain/lib/text.js';
import { backoffMs } from '../domain/lib/backoff.js';
import { HOUR, MINUTE, SECOND } from '../domain/lib/time.js';
import type { Context } from '../runtime/context.js';
import type { OpenWorkflow, Workflows } from '../runtime/workflows.js';

/** How long a signal may take to show in Temporal's index before it is sent again. */
const SETTLE_MS = 3 * SECOND;
/** Every worker asks Temporal something each second. */
const TEMPORAL_DOWN_AFTER_MS = 10 * SECOND;
const MAX_REPAIRS_PER_AUDIT = 100;
const SIGNALS_AT_ONCE = 32;
/** An audit lists every open workflow. Resting for each one keeps that load the same at any size. */
const AUDIT_REST = { atLeastMs: 2 * SECOND, perWorkflowMs: 20 };

/** A flickering message would fill a history, so each new wording waits twice as long as the one before. */
const REWORD = { firstMs: 2 * SECOND, atMostMs: 10 * MINUTE };
/** Time for a workflow to catch up after an outage, and for its successor to mend things. */
const RESTART = { afterMs: 15 * SECOND, againAfterMs: 5 * MINUTE };

function isOutOfStep(planned: NodePlan, workflow: OpenWorkflow | undefined, now: number): boolean {
  const { node, shadow, status, mayStage, needsWorkflow } = planned;
  if (!workflow) return needsWorkflow;
  if (node.attempt?.stage.is === 'Granted') return now - Date.parse(node.attempt.grantedAt) > SETTLE_MS;
  if (mayStage && dueCommand(shadow, now)?.action !== 'stage') return true;
  if (runsByItself(status) && runsByItself(workflow)) return false;
  return workflow.phase !== status.phase || workflow.reason !== status.reason;
}

function headline({ state, halts }: Plan): string {
  const [paused, { rollout }] = [fleetPause(state), state];
  const halted = halts.map(({ version }) => version);
  return paused ? 'Paused' : halted.length > 0 ? `Halted: ${halted.join(', ')}` : rollout ? 'Rolling out' : 'Idle';
}

function fleetReport(plan: Plan, admitted: string[]): FleetReport {
  const phases = [...Map.groupBy(plan.nodes, ({ status }) => status.phase)].map(
    ([phase, group]) => [phase, group.length] as const,
  );
  return { headline: headline(plan), admitted, phases: Object.fromEntries(phases) };
}

export class WorkflowSync {
  private reported?: { headline: string; lastLetter?: string; at: number };
  private admitted: string[] = [];
  private open = new Map<string, OpenWorkflow>();
  private readonly wokenAt = new Map<string, number>();
  private readonly told = new Map<string, { status: NodeStatus; at: number; rewordings: number }>();
  private readonly signals = new PQueue({ concurrency: SIGNALS_AT_ONCE });
  private restartAt = new Map<string, number>();

  constructor(
    private readonly context: Context,
    private readonly workflows: Workflows,
  ) {}

  get answeredAt(): number | undefined {
    const silentMs = performance.now() - this.workflows.answeredAt;
    return silentMs === Infinity ? undefined : Math.round(this.context.now() - silentMs);
  }

  get reachesTemporal(): boolean {
    return performance.now() - this.workflows.answeredAt < TEMPORAL_DOWN_AFTER_MS;
  }

  get auditRestMs(): number {
    return Math.max(AUDIT_REST.atLeastMs, this.open.size * AUDIT_REST.perWorkflowMs);
  }

  /** In the background, since the audit sends again what was lost. */
  wake(planned: NodePlan): void {
    if (!this.reachesTemporal) return;
    this.signals
      .add(() => this.signal(planned))
      .catch((error: unknown) =>
        this.context.log.debug({ node: planned.node.name }, `cannot wake the workflow: ${errorMessage(error)}`),
      );
  }

  noteAdmissions(names: string[]): void {
    this.admitted = [...this.admitted, ...names].slice(0, 50);
  }

  /** Each report is a line of history, and Temporal Cloud bills it, so an idle fleet sends one an hour. */
  private async report(plan: Plan, now: number): Promise<void> {
    const runs = await this.workflows.reclaim(FLEET_WORKFLOW_ID, this.context.log);
    const isKnown = runs && this.reported?.headline === headline(plan) && now - this.reported.at < HOUR;
    const lastLetter = this.context.kube.cache.state.outbox?.at(-1)?.id ?? this.reported?.lastLetter;
    if (isKnown && this.admitted.length === 0 && lastLetter === this.reported?.lastLetter) return;
    const hasNotices = this.context.kube.cache.state.outbox ? true : undefined;
    await this.workflows.report({ ...fleetReport(plan, this.admitted.splice(0)), hasNotices });
    this.reported = { headline: headline(plan), lastLetter, at: now };
  }

  private async signal(planned: NodePlan): Promise<void> {
    const { name } = planned.node;
    if (!planned.needsWorkflow && !this.open.has(name) && !this.wokenAt.has(name)) return;
    const [at, before] = [this.context.now(), this.told.get(name)];
    const rewordings = before && before.status.reason === planned.status.reason ? before.rewordings + 1 : 1;
    this.wokenAt.set(name, at);
    this.told.set(name, { status: planned.status, at, rewordings });
    const shown = displayOf(planned, this.context.fleetPolicy());
    if (planned.needsWorkflow) await this.workflows.wakeOrStart(name, shown);
    else await this.workflows.wakeIfOpen(name, shown);
  }

  /** A signal-with-start goes to whichever workflow holds the id, so that may be why a node has none of Gantry's. */
  private async reclaim(nodeName: string): Promise<void> {
    if (!this.open.has(nodeName)) await this.workflows.reclaim(nodeWorkflowId(nodeName), this.context.log);
  }

  private isReworded({ node, status }: NodePlan, now: number): boolean {
    const told = this.told.get(node.name);
    if (!status.reason || !this.open.has(node.name) || told?.status.message === status.message) return false;
    return !told || now - told.at > backoffMs(told.rewordings, REWORD.firstMs, REWORD.atMostMs);
  }

  /** Whatever has wedged a workflow, a new one takes the attempt up from what Kubernetes shows. */
  private async restartStalled({ nodes }: Plan, now: number): Promise<void> {
    const stalled = nodes.filter(
      ({ node, status, mayStage }) => status.reason === 'Stalled' && (node.attempt ?? mayStage),
    );
    this.restartAt = new Map(
      stalled.map(({ node }) => [node.name, this.restartAt.get(node.name) ?? now + RESTART.afterMs]),
    );
    const due = stalled.filter(({ node }) => Number(this.restartAt.get(node.name)) <= now);
    await Promise.all(
      due.slice(0, MAX_REPAIRS_PER_AUDIT).map(async (planned) => {
        const { name } = planned.node;
        this.restartAt.set(name, now + RESTART.againAfterMs);
        this.context.log.warn({ node: name }, 'restarting a workflow that has missed its deadline');
        await this.workflows.terminate(nodeWorkflowId(name), 'It missed its deadline, so Gantry starts it afresh.');
        await this.signal(planned);
      }),
    );
  }

  /** A deleted node keeps its workflow until its afterUncordon hooks have run. Returns the names of such nodes. */
  private async wakeDeparted(now: number): Promise<string[]> {
    const due = departures(this.context.kube.cache.cluster).filter(
      (one) => one.ended && whatComesNext(one) === 'afterUncordon',
    );
    const asleep = due.filter(
      ({ node: { name }, afterUncordon }) => !this.wokenAt.has(name) && (!afterUncordon?.until || !this.open.has(name)),
    );
    const status = {
      phase: 'Verifying',
      message: 'The node was deleted, and its afterUncordon hooks are due.',
    } as const;
    for (const {
      node: { name: node },
      goal,
    } of asleep) {
      this.wokenAt.set(node, now);
      await this.reclaim(node);
      await this.workflows.wakeOrStart(node, { ...status, targetVersion: goal.to });
    }
    return due.map(({ node }) => node.name);
  }

  /** `latest` is asked after the listing, which takes a while. */
  async audit(latest: () => Plan): Promise<void> {
    if (!this.reachesTemporal) return;
    await this.report(latest(), this.context.now());
    const listed = [...(await this.workflows.openNodeWorkflows())];
    this.open = new Map(listed.filter(([, { outdated }]) => !outdated));
    const outdated = listed.flatMap(([name, workflow]) => (workflow.outdated ? name : []));
    await Promise.all(outdated.slice(0, MAX_REPAIRS_PER_AUDIT).map((name) => this.reclaim(name)));
    const plan = latest();
    const now = this.context.now();
    for (const [name, at] of this.wokenAt) if (now - at > SETTLE_MS) this.wokenAt.delete(name);
    for (const name of this.told.keys()) if (!this.open.has(name) && !this.wokenAt.has(name)) this.told.delete(name);
    await this.restartStalled(plan, now);
    const stale = plan.nodes.filter(
      (planned) =>
        !this.wokenAt.has(planned.node.name) &&
        (isOutOfStep(planned, this.open.get(planned.node.name), now) || this.isReworded(planned, now)),
    );
    const planned = new Set([...plan.nodes.map(({ node }) => node.name), ...(await this.wakeDeparted(now))]);
    const orphans = [...this.open.keys()].filter((name) => !planned.has(name));
    // Those in an attempt first: they hold a slot.
    stale.sort((a, b) => Number(isActive(b.status.phase)) - Number(isActive(a.status.phase)));
    await Promise.all([
      ...stale.slice(0, MAX_REPAIRS_PER_AUDIT).map((one) => this.reclaim(one.node.name).then(() => this.signal(one))),
      ...orphans.slice(0, MAX_REPAIRS_PER_AUDIT).map((name) => this.workflows.wakeIfOpen(name, UP_TO_DATE)),
    ]);
  }
}
