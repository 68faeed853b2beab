/** Takes an attempt through its steps on the model of the cluster. The decisions are those that the activities ask for. */
import { mayBeStopped, whatComesNext } from '../attempt/next.js';
import { passHook } from '../attempt/owed-hooks.js';
import { retryTime, tallyOf } from '../attempt/past.js';
import * as transitions from '../attempt/transitions.js';
import { verdict } from '../attempt/verdict.js';
import type { Blocker } from '../drain/blockers.js';
import { exitsIn } from '../drain/exits.js';
import { drainForecaster } from '../drain/forecast.js';
import { nextMove } from '../drain/next-move.js';
import { mustLeave } from '../drain/pods.js';
import { shortfalls } from '../drain/workloads.js';
import { stepSituation } from '../fleet/fleet-view.js';
import type { Outcome } from '../model/attempt.js';
import { isLive, type PodView } from '../model/cluster.js';
import { podsOn, shadowIn } from '../model/snapshot.js';
import { answerTimeoutMs } from '../rules/limits.js';
import { refusal, stepOf, type Step } from '../rules/permission.js';
import { afterBoot } from './hosts.js';
import type { ModelCluster } from './model-cluster.js';
import { tickOf, type Pace } from './pace.js';
import { isStandIn } from './setting.js';

/** A long wait is looked at less often, and so ends up to this share too late. */
const WAIT_ERROR = 0.1;

/** Each yields the time at which it goes on. */
type Steps<Result = void> = Generator<number, Result>;

export class Runner {
  /** What held its drain up, if that failed. */
  blockers: Blocker[] = [];

  constructor(
    private readonly model: ModelCluster,
    private readonly nodeName: string,
    private readonly pace: Pace,
    /** Its pods stay where they are, and are taken to have moved with no trouble. */
    readonly skims: boolean,
  ) {}

  /** It ends with the attempt, or where that would wait for a person. */
  *run(): Steps {
    for (let held; (held = this.held()) && !held.attempt.lostAt;) {
      const { attempt, node } = held;
      const { snapshot } = this.model;
      const policy = snapshot.policyFor(node);
      switch (whatComesNext(attempt)) {
        case 'beforeDrain':
          yield snapshot.now + this.pace.hookMs;
          if (attempt.stage.is === 'BeforeDrain')
            this.apply(transitions.passBeforeDrain(attempt.stage.hook, snapshot.now, policy));
          break;
        case 'drain':
          yield* this.skims ? this.finishDrain(held) : this.drain();
          break;
        case 'reboot':
          this.apply(transitions.orderReboot(snapshot.now, snapshot.now + policy.reboot.nodeTimeout));
          break;
        case 'awaitBoot':
          yield* this.reboot(held);
          break;
        case 'uncordon':
          this.apply(transitions.beginVerification(snapshot.now, snapshot.now + policy.verify.timeout, false));
          break;
        case 'afterUncordon': {
          yield snapshot.now + this.pace.hookMs;
          const passed = passHook(String(attempt.afterUncordon?.names[0]));
          this.apply(() =>
            transitions.changeHooks(attempt, passed, snapshot.now, snapshot.now + policy.verify.timeout),
          );
          break;
        }
        case 'verify':
          yield* this.verify(held);
          break;
        case 'giveBack':
          this.giveBack(held);
          break;
        default:
          return;
      }
    }
  }

  private held(): transitions.Held | undefined {
    const node = this.model.snapshot.nodes.get(this.nodeName);
    return node?.attempt && { node, attempt: node.attempt };
  }

  private apply(transition: transitions.Transition): boolean {
    const held = this.held();
    const change = held && transition(held);
    if (change) this.model.write(held, change);
    return change !== undefined;
  }

  private refusal({ node, attempt }: transitions.Held, step: Step = stepOf(attempt)): Outcome | undefined {
    const { snapshot } = this.model;
    return refusal(stepSituation(snapshot, node, shadowIn(snapshot, node)), step);
  }

  private nextLook(waitingSince: number, ...alarms: (string | undefined)[]): number {
    const { now } = this.model.snapshot;
    const pollAt = now + Math.max(tickOf(this.pace), Math.ceil(WAIT_ERROR * (now - waitingSince)));
    return Math.min(pollAt, ...alarms.map((at) => Date.parse(at ?? '') + 1).filter((at) => at > now));
  }

  private *drain(): Steps {
    const { model } = this;
    const { snapshot } = model;
    const refused = new Map<string, Blocker>();
    for (let held, movedAt = snapshot.now; (held = this.held()) && mayBeStopped(held.attempt);) {
      const { node, attempt } = held;
      const policy = snapshot.policyFor(node);
      if (snapshot.now < Date.parse(attempt.drainFrom)) yield Date.parse(attempt.drainFrom);
      const pods = podsOn(snapshot, node.name).filter((pod) => mustLeave(pod, attempt.evictOnce) && !isStandIn(pod));
      const stillRefused = pods.flatMap(({ uid }) => refused.get(uid) ?? []);
      const outcome = this.refusal(held);
      const move = outcome
        ? ({ to: 'stop', outcome } as const)
        : nextMove({
            ...{ snapshot, node, attempt, pods, refused: stillRefused, answerMs: answerTimeoutMs(policy) },
            mayEvict: () => !this.refusal({ node, attempt }, 'drain'),
            forecast: () => drainForecaster(snapshot)(node).obstruction,
          });
      if (move.to === 'stop') {
        // One that only waits for its siblings to go first holds nothing up.
        const waiting = exitsIn(snapshot)
          .of(node, pods)
          .filter(({ app, pod }) => pod.detachedHash ?? app.serving < app.target);
        this.blockers = [...stillRefused, ...waiting.flatMap(({ blocker }) => blocker ?? [])];
        this.apply(transitions.stop(move.outcome));
      } else if (move.to === 'finish') {
        return yield* this.finishDrain(held);
      } else if (move.to === 'evict' || !this.apply(move.transition)) {
        const { pods: due = [], detach = [] } = move.to === 'evict' ? move : {};
        const isEvicted = (pod: PodView): boolean => {
          const blocker = model.evict(pod, tickOf(this.pace));
          if (blocker) refused.set(pod.uid, blocker);
          else refused.delete(pod.uid);
          return !blocker;
        };
        const unreadyFirst = due.filter(({ deletionAt }) => !deletionAt).sort((a, b) => +a.ready - +b.ready);
        for (const pod of detach) model.detach(pod);
        if (unreadyFirst.filter(isEvicted).length + detach.length > 0) movedAt = snapshot.now;
        model.schedule();
        yield this.nextLook(movedAt, attempt.deadline, attempt.rebootFrom, snapshot.state.grants[node.uid]?.waitsUntil);
      }
    }
  }

  private *finishDrain({ node, attempt }: transitions.Held): Steps {
    const { snapshot } = this.model;
    yield Math.max(Date.parse(attempt.since) + this.pace.drainMs, Date.parse(attempt.rebootFrom ?? attempt.since));
    const outcome = this.refusal({ node, attempt });
    const deadline = snapshot.now + answerTimeoutMs(snapshot.policyFor(node));
    this.apply(outcome ? transitions.stop(outcome) : transitions.beginActivation(deadline));
  }

  private *reboot({ node, attempt }: transitions.Held): Steps {
    const { model } = this;
    const { snapshot } = model;
    model.shutDown(node, this.skims);
    yield Date.parse(String(attempt.orderedAt)) + this.pace.rebootMs;
    const { bootId } = model.boot(snapshot.nodes.get(node.name) ?? node, attempt.goal.to);
    const shadow = shadowIn(snapshot, node);
    if (shadow?.status.host) snapshot.shadows.put(afterBoot(shadow, bootId, attempt.goal.to));
    this.apply(transitions.enterReturned(snapshot.now, snapshot.now + snapshot.policyFor(node).reboot.agentTimeout));
  }

  private *verify(held: transitions.Held): Steps {
    const { snapshot } = this.model;
    const { node, attempt } = held;
    const from = Date.parse(String(attempt.uncordonedAt));
    yield from + this.pace.verifyMs;
    for (let short = this.skims ? [] : shortfalls(snapshot, node.name, attempt); short.length > 0;) {
      if (snapshot.now > Date.parse(attempt.deadline)) break;
      yield this.nextLook(from, attempt.deadline);
      short = shortfalls(snapshot, node.name, attempt).filter((key) => short.includes(key));
    }
    this.apply(transitions.conclude(verdict(held, shadowIn(snapshot, node), { state: 'open' })));
  }

  private giveBack({ node, attempt }: transitions.Held): void {
    const { snapshot } = this.model;
    const [policy, { now }] = [snapshot.policyFor(node), snapshot];
    for (const pod of podsOn(snapshot, node.name)) if (pod.detachedHash && isLive(pod)) this.model.reattach(pod);
    this.apply(transitions.liftCordon);
    const tally = tallyOf(node, shadowIn(snapshot, node), attempt.goal);
    const retryAt = attempt.outcome && retryTime(tally, attempt.outcome, policy, now);
    this.apply(transitions.end(now, now + policy.verify.timeout, retryAt));
  }
}
