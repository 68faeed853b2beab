/** Writes each node's part of the plan to its shadow, in the background, and passes changes on. */
import PQueue from 'p-queue';
import { isHeld } from '../domain/attempt/next.js';
import { displayedSpec, displayedStatus, hasMoved, needsRedisplay } from '../domain/report/shadow-status.js';
import type { NodePlan, Plan } from '../domain/fleet/plan.js';
import { owedDisarm, type Shadow } from '../domain/model/shadow.js';
import { needsPerson, runsByItself } from '../domain/model/reasons.js';
import { errorMessage, oneLine } from '../domain/lib/text.js';
import { SECOND } from '../domain/lib/time.js';
import { isOvertaken, LANES, unlessOvertaken } from '../kube/client.js';
import type { Context } from '../runtime/context.js';
import type { WorkflowSync } from './workflow-sync.js';
import { sameJson } from '../domain/lib/json.js';
import { hasCopyOf } from '../domain/model/borrowed.js';
import { sharesShadowsWithBrupop } from '../domain/model/snapshot.js';

const MAX_COPIES_PER_AUDIT = 50;

/** Crashlooping pods make a message flicker. This bounds what that costs in writes. */
const REWORD_EVERY_MS = 5 * SECOND;
/** What a node in line waits for changes with every slot, and for all such nodes at once. So that rest grows with the fleet. */
const REWORD_IN_LINE_MS_PER_NODE = SECOND / 2;
/** An attempt that goes well needs the API server for its own steps, and its display can skip the brief ones. */
const PROGRESS_EVERY_MS = 3 * SECOND;

export class StatusWriter {
  private readonly queue = new PQueue({ concurrency: LANES.display });
  private readonly writing = new Set<string>();
  private fleetSize = 0;
  private readonly restsUntil = new Map<string, number>();

  constructor(
    private readonly context: Context,
    private readonly workflowSync: WorkflowSync,
  ) {}

  /** Replaces whatever is still queued from an earlier plan. */
  publish({ nodes }: Plan): void {
    this.fleetSize = nodes.length;
    const now = this.context.now();
    for (const [name, until] of this.restsUntil) if (until < now) this.restsUntil.delete(name);
    const { cache, namespace } = this.context.kube;
    const due = (sharesShadowsWithBrupop(cache.cluster, namespace) ? [] : nodes).filter((planned) => {
      const { name } = planned.node;
      return !this.writing.has(name) && needsRedisplay(planned, this.restsUntil.has(name), now);
    });
    this.queue.clear();
    for (const planned of due.sort((a, b) => Number(b.needsWorkflow) - Number(a.needsWorkflow)))
      void this.queue.add(() => this.tryToWrite(planned));
  }

  /** Like Brupop, Gantry drops the shadow of a node that lost its label, unless the host has something to get back. */
  async dropUnlabelled({ nodes }: Plan): Promise<void> {
    const { cache, records } = this.context.kube;
    const planned = new Set(nodes.map(({ node }) => node.name));
    for (const shadow of cache.cluster.shadows.all()) {
      const node = cache.cluster.nodes.get(shadow.nodeName);
      if (planned.has(shadow.nodeName) || node?.uid !== shadow.nodeUid || node.managed) continue;
      const armed = owedDisarm(shadow, node.bootId, this.context.now());
      if (!shadow.spec.settings && !armed) await records.deleteShadow(shadow);
    }
  }

  /** Also for a node whose shadow needs no write, as after an upgrade. */
  async copyBorrowed({ nodes }: Plan): Promise<void> {
    const { records } = this.context.kube;
    const due = nodes.filter(
      ({ node, shadow, settings }) => sameJson(shadow?.spec.settings, settings) && !hasCopyOf(node, settings),
    );
    const copy = ({ node, settings }: NodePlan): Promise<void> =>
      records.copyBorrowed(node, settings).catch(unlessOvertaken);
    await Promise.all(due.slice(0, MAX_COPIES_PER_AUDIT).map(copy));
  }

  private async tryToWrite(planned: NodePlan): Promise<void> {
    const { name } = planned.node;
    this.writing.add(name);
    try {
      if (planned.shadow) await this.write(planned, planned.shadow);
    } catch (error) {
      // After a conflict, the change that caused it brings another pass.
      if (!isOvertaken(error))
        this.context.log.warn({ node: name }, `cannot publish the status: ${errorMessage(error)}`);
    } finally {
      this.writing.delete(name);
    }
  }

  private async write(planned: NodePlan, shadow: Shadow): Promise<void> {
    const { kube, log } = this.context;
    const { node, status } = planned;
    const now = this.context.now();
    // The copy comes first. A Node that cannot be written still gets its status, and the audit tries again.
    if (!sameJson(shadow.spec.settings, planned.settings))
      await kube.records
        .copyBorrowed(node, planned.settings)
        .catch((error: unknown) =>
          log.warn({ node: node.name }, `cannot note the borrowed settings: ${errorMessage(error)}`),
        );
    const withSpec = await kube.records.writeShadow(shadow, 'spec', displayedSpec(planned, now), { lane: 'display' });
    await kube.records.writeShadow(withSpec, 'status', displayedStatus(planned, now), { lane: 'display' });
    const moved = hasMoved(planned);
    const reworded = !moved && shadow.status.message !== status.message;
    if (runsByItself(status)) this.restsUntil.set(node.name, now + PROGRESS_EVERY_MS);
    else if (reworded) {
      const inLineMs = status.reason === 'Queued' ? this.fleetSize * REWORD_IN_LINE_MS_PER_NODE : 0;
      this.restsUntil.set(node.name, now + Math.max(REWORD_EVERY_MS, inLineMs));
    } else if (moved) this.restsUntil.delete(node.name);

    if (moved && status.reason) {
      const level = needsPerson(status.reason) ? 'warn' : 'debug';
      log[level]({ node: node.name }, oneLine(`${status.reason}: ${status.message}`, 300));
    }
    if (moved && status.reason && needsPerson(status.reason)) {
      // One Event per problem and attempt, however often the status flickers.
      const occasion = `${planned.target} ${(node.attempt ?? node.past?.at(-1))?.id} ${shadow.status.tally?.setbacks}`;
      void kube.events.record(node, { reason: status.reason, message: status.message, warning: true, occasion });
    }

    // The audit passes on a waiting node's new wording.
    const rewordIsNews = reworded && status.reason !== undefined && isHeld(node);
    // A grant brings its own signal, and the end of a good attempt needs none.
    const routine = runsByItself(status) || (runsByItself(shadow.status) && !planned.needsWorkflow && !planned.target);
    const changedPool = planned.pool !== (shadow.status.pool ?? planned.pool);
    if ((moved && !routine) || rewordIsNews || planned.mayStage !== shadow.status.mayStage || changedPool)
      this.workflowSync.wake(planned);
  }
}
