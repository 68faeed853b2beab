/** Runs the planner and the steps to the end of a rollout, on a model of the cluster and a clock that jumps. */
import { withTaintToggled } from '../attempt/marks.js';
import type { Policy } from '../config/policies.js';
import { noteLeftShort } from '../drain/availability.js';
import type { Blocker } from '../drain/blockers.js';
import { settleGrants } from '../fleet/grants.js';
import { plan, type NodePlan, type Plan } from '../fleet/plan.js';
import { sameJson } from '../lib/json.js';
import { DAY, HOUR, iso, SECOND } from '../lib/time.js';
import type { Attempt } from '../model/attempt.js';
import type { Obstacle } from '../model/reasons.js';
import type { Snapshot } from '../model/snapshot.js';
import { Findings } from './findings.js';
import { afterPlan } from './hosts.js';
import { Line, widerLimits, type Start } from './line.js';
import { ModelCluster } from './model-cluster.js';
import { pacesFrom, type Pace } from './pace.js';
import { setUp, type Premises } from './setting.js';
import { Runner } from './steps.js';

/** Gantry would go on trying such a node. A rehearsal has seen enough. */
const ENOUGH_TRIES = { setbacks: 2, inAll: 6, windowsOfPool: 12 };
/** A wait that names no time is given this long, and looked at after ever longer pauses. */
const PATIENCE = { firstMs: 5 * SECOND, growth: 4, inAllMs: 3 * HOUR };
const HORIZON_MS = 2 * 366 * DAY;
/** The waits that can end with no timer of their own. */
const UNTIMED: Obstacle['reason'][] = ['Queued', 'Checking', 'AwaitingEvidence', 'AwaitingCanary', 'HostsGantry'];

export interface Rehearsal {
  assumptions: string[];
  approvals: { pool: string; version: string; at: number }[];
  /** The attempts that it has run, in the order of their ends. */
  attempts: Attempt[];
  /** The nodes that are not up to date in the end. */
  left: NodePlan[];
  paceOf: (policy: Policy) => Pace;
  findings: Findings;
}

class Director {
  readonly attempts: Attempt[] = [];
  readonly approvals: Rehearsal['approvals'] = [];
  readonly findings;
  readonly paces;
  private readonly model;
  private readonly line;
  private readonly wider;
  private readonly running = new Map<string, { runner: Runner; steps: Iterator<number>; at: number }>();
  /** By node, its attempts that have not reached their goal, and what held up the last. */
  private readonly failed = new Map<string, { attempts: Attempt[]; blockers: Blocker[] }>();
  /** By pool, the drains that have outlasted their windows since it last updated a node. */
  private readonly futile = new Map<string, number>();
  /** The attempts that were not skimmed, by which the others are timed. */
  private sampled: Attempt[] = [];
  private sampledPaces?: (policy: Policy) => Pace;
  private planAt: number;
  private busyAt: number;
  private latest?: Plan;

  constructor(
    private readonly snapshot: Snapshot,
    private readonly premises: Premises,
  ) {
    this.paces = pacesFrom(snapshot.attempts.all());
    this.findings = new Findings(snapshot);
    this.model = new ModelCluster(snapshot, this.findings);
    this.line = new Line(this.model);
    this.wider = widerLimits(snapshot);
    this.planAt = this.busyAt = snapshot.now;
  }

  /** Yields whenever attempts have ended, and returns the nodes that are left. */
  *run(): Generator<void, NodePlan[]> {
    const { snapshot, model, line, running } = this;
    const horizon = snapshot.now + HORIZON_MS;
    this.follow(snapshot.nodes.all().flatMap(({ name, attempt }) => (attempt ? { name } : [])));
    for (let now = snapshot.now; now < horizon;) {
      model.advanceTo(now);
      const ended = [...running].filter(([name, { at }]) => at <= now && this.resume(name)).length;
      const isDue = ended > 0 || line.wakeAt <= now;
      const started = isDue ? this.follow(line.start()) : 0;
      if (this.planAt <= now || (isDue && started < Math.max(ended, 1) && line.wakeAt === Infinity)) this.pass();
      if (ended > 0) yield;
      now = Math.max(now, Math.min(this.planAt, line.wakeAt, ...running.values().map(({ at }) => at)));
    }
    const left = this.latest?.nodes.filter(({ status }) => status.phase !== 'UpToDate') ?? [];
    this.findings.noteLeft(left, (name) => this.failed.get(name)?.blockers ?? []);
    return left;
  }

  private follow(starts: Start[]): number {
    const { snapshot } = this;
    for (const { name, skimmed } of starts) {
      const policy = snapshot.policyFor(snapshot.nodes.get(name) ?? { labels: {} });
      const pace = ((skimmed && this.sampledPaces) ?? this.paces)(policy);
      const runner = new Runner(this.model, name, pace, skimmed !== undefined);
      this.running.set(name, { runner, steps: runner.run(), at: snapshot.now });
      if (skimmed) this.findings.noteForecast(name, skimmed);
      else this.findings.noteCordon(name);
    }
    return starts.length;
  }

  /** Says whether its steps have ended. */
  private resume(name: string): boolean {
    const [{ snapshot }, run] = [this, this.running.get(name)];
    const step = run?.steps.next();
    if (run && step && !step.done) return !Object.assign(run, { at: step.value });
    this.running.delete(name);
    this.busyAt = snapshot.now;
    const node = snapshot.nodes.get(name);
    const attempt = node?.attempt ? undefined : node?.past?.at(-1);
    if (attempt?.bootId) this.attempts.push(attempt);
    if (attempt?.returned && !run?.runner.skims)
      this.sampledPaces = pacesFrom((this.sampled = [...this.sampled, attempt]));
    if (attempt?.returned) this.futile.delete(attempt.pool);
    if (attempt?.outcome?.reason) {
      if (attempt.outcome.reason === 'OutsideWindow')
        this.futile.set(attempt.pool, (this.futile.get(attempt.pool) ?? 0) + 1);
      const attempts = [...(this.failed.get(name)?.attempts ?? []), attempt];
      this.failed.set(name, { attempts, blockers: run?.runner.blockers ?? [] });
    }
    noteLeftShort(snapshot.state, snapshot);
    settleGrants(snapshot.state, snapshot);
    snapshot.state.history = snapshot.state.unsent = undefined;
    return true;
  }

  /** Carries out one plan, as the worker would, and decides when the next is due. */
  private pass(): void {
    const { snapshot, model, line } = this;
    const planned = (this.latest = plan({ ...snapshot, ...this.wider }));
    const [{ state }, { proofs }] = [planned, snapshot.state];
    snapshot.state = state;
    line.fill(planned);

    for (const node of planned.retaint) model.changeNode(node, withTaintToggled(node));
    for (const { pod, how } of planned.moves) void (how === 'detach' ? model.detach(pod) : model.evict(pod, 0));
    model.schedule();
    const obeyed = planned.nodes.filter((one) => {
      const shadow = afterPlan(one);
      if (shadow) snapshot.shadows.put(shadow);
      return shadow && !sameJson(shadow.status.host, one.shadow?.status.host);
    });
    this.findings.notePlan(planned);
    const hasNews = this.approve(planned) || !sameJson(proofs, state.proofs) || (obeyed.length > 0 && line.isEmpty);
    if (this.follow(line.start()) > 0 || hasNews) this.busyAt = snapshot.now;
    this.planAt = hasNews ? snapshot.now + 1 : this.nextPass(planned);
  }

  private approve({ nodes, state }: Plan): boolean {
    const asking = this.premises.unattended
      ? []
      : nodes.filter(({ obstacle }) => obstacle?.reason === 'AwaitingApproval');
    const { now: at } = this.snapshot;
    const isNew = ({ pool, awaited: version = '' }: NodePlan): boolean => {
      if (this.approvals.some((one) => one.pool === pool && one.version === version)) return false;
      state.directives.push({ kind: 'approval', by: '', why: '', at: iso(at), pool, version });
      return this.approvals.push({ pool, version, at }) > 0;
    };
    return asking.filter(isNew).length > 0;
  }

  private isGivenUp(name: string): boolean {
    const { attempts = [] } = this.failed.get(name) ?? {};
    const setbacks = attempts.filter(({ outcome }) => outcome?.retry === 'backoff');
    return setbacks.length >= ENOUGH_TRIES.setbacks || attempts.length >= ENOUGH_TRIES.inAll;
  }

  private nextPass({ nodes, state }: Plan): number {
    const { now } = this.snapshot;
    const obstacles = nodes.flatMap(({ node, pool, obstacle }) => {
      const isOver = this.isGivenUp(node.name) || (this.futile.get(pool) ?? 0) >= ENOUGH_TRIES.windowsOfPool;
      return obstacle && !isOver ? obstacle : [];
    });
    const loaders = Object.values(state.grants).map(({ waitsUntil }) => Date.parse(waitsUntil ?? ''));
    const alarms = [...new Set([...obstacles.map(({ until }) => Number(until)), ...loaders])].filter((at) => at > now);

    const isIdle = this.running.size === 0 && this.line.wakeAt === Infinity;
    const mayPass = ({ reason, until = 0, behindPdb }: Obstacle): unknown =>
      behindPdb ??
      (isIdle && until <= now && (UNTIMED.includes(reason) || !this.model.isAtRest || alarms.length === 0));
    const idleMs = now - this.busyAt;
    const looksAgain = idleMs < PATIENCE.inAllMs && obstacles.some(mayPass);
    const lookAt = looksAgain ? this.busyAt + Math.max(PATIENCE.firstMs, PATIENCE.growth * idleMs) : Infinity;
    return Math.min(lookAt, ...alarms);
  }
}

/** Yields how many attempts it has run so far. It changes nothing in `observed`. */
export function* rehearse(observed: Snapshot, premises: Premises = {}): Generator<number, Rehearsal> {
  const { snapshot, assumptions } = setUp(observed, premises);
  const director = new Director(snapshot, premises);
  const { attempts, approvals, findings, paces: paceOf } = director;
  for (const run = director.run(); ; yield attempts.length) {
    const { done, value: left } = run.next();
    if (done) return { assumptions, approvals, attempts, left, paceOf, findings };
  }
}
