/** retry, abort and release. Only retry needs Temporal. */
import PQueue from 'p-queue';
import { advanceHooks } from '../activities/node/hooks.js';
import { describeStayingCordon } from '../domain/attempt/marks.js';
import { isHeld } from '../domain/attempt/next.js';
import { retryHook, waiveHooks, awaitsRetry, owesHooks, type HookChange } from '../domain/attempt/owed-hooks.js';
import { goalName } from '../domain/attempt/outcomes.js';
import { isAborted, tallyOf } from '../domain/attempt/past.js';
import { asked } from '../domain/model/directives.js';
import { shortUid } from '../domain/model/fleet-state.js';
import type { NamedNode } from '../domain/model/instructions.js';
import { requestFor } from '../domain/rules/reboot-request.js';
import type { Attempt, Outcome } from '../domain/model/attempt.js';
import { departures, failedDepartures } from '../domain/attempt/failed-hooks.js';
import { MAX_SLOTS } from '../domain/rules/limits.js';
import { snapshot } from '../runtime/context.js';
import { expectAbortable, releaseByHand } from '../activities/node/release.js';
import { abortOf, agentObstacle, describeAbort } from '../domain/rules/eligibility.js';
import { displayOf } from '../domain/report/shadow-status.js';
import { RETRY_SIGNAL } from '../domain/model/messages.js';
import { overview } from '../domain/report/overview.js';
import { plan, type NodePlan } from '../domain/fleet/plan.js';
import { dueCommand } from '../domain/model/shadow.js';
import { heldNodes } from '../domain/model/snapshot.js';
import { errorMessage, lines } from '../domain/lib/text.js';
import { inputsFor } from '../domain/rules/inputs.js';
import { EXIT, indent, type Result } from './output.js';
import { chooseNodes, isFiltered, type NodeFilter } from './choose-nodes.js';
import { awaitEffect, type Session } from './session.js';
import { connectWorkflows } from './temporal-link.js';
import { instructFor, namedNode, sign, tryToRecord, withWarning } from './signature.js';
import { once } from '../domain/lib/memo.js';
import { isSharedStop } from '../domain/model/reasons.js';

/** Every node that can hold a slot goes at once, since giving one back may wait for its reboot. */
const NODES_AT_ONCE = MAX_SLOTS;

interface NodeResult {
  name: string;
  ok: boolean;
  message: string;
}

/** A message that is a function is asked for once every node is done. */
export async function forEach(
  names: string[],
  nothingToDo: string,
  act: (name: string) => Promise<string | (() => string)>,
): Promise<Result> {
  const queue = new PQueue({ concurrency: NODES_AT_ONCE });
  const results = await Promise.allSettled(names.map((name) => queue.add(() => act(name))));
  const nodes = results.map((result, index): NodeResult => {
    const name = String(names[index]);
    if (result.status === 'rejected') return { name, ok: false, message: errorMessage(result.reason) };
    return { name, ok: true, message: typeof result.value === 'string' ? result.value : result.value() };
  });
  const text = nodes.map(({ name, message }) => `${name}: ${message}`).join('\n') || nothingToDo;
  return { data: { nodes }, text, exitCode: nodes.every(({ ok }) => ok) ? EXIT.ok : EXIT.failed };
}

export interface NodeOptions extends NodeFilter {
  all?: boolean;
  force?: boolean;
  reason?: string;
}

const nodeOfAttempt = ({ node, pool, goal }: Attempt): NamedNode => ({
  node: node.name,
  uid: node.uid,
  pool,
  from: goal.from,
  to: goal.to,
});

/** Splits off the nodes that were not named, and whose stop ends only by name. Each gets a line with its own command. */
function unlessStopped(
  names: string[],
  typed: string[],
  stopOf: (name: string) => string | false,
): { chosen: string[]; note: (result: Result) => Result } {
  const left = (typed.length > 0 ? [] : names).flatMap((name) => {
    const message = stopOf(name);
    return message ? { name, message } : [];
  });
  const text = left.map(({ name, message }) => `${name}: ${message}`);
  return {
    chosen: names.filter((name) => !left.some((one) => one.name === name)),
    note: (result) => ({ ...result, data: { ...result.data, left }, text: lines(result.text, ...text) }),
  };
}

const changeDeparture = (session: Session, { id, node }: Attempt, change: HookChange): Promise<unknown> =>
  advanceHooks(session, { nodeName: node.name, id }, change);

export async function retry(session: Session, typed: string[], options: NodeOptions): Promise<Result> {
  const gone = failedDepartures(session.kube.cache.cluster);
  const needy = (): string[] =>
    overview(snapshot(session))
      .nodes.filter(
        (row) => row.needsAttention && row.reason !== 'AgentMissing' && !isSharedStop(row.reason ?? undefined),
      )
      .map(({ name }) => name);
  const names = chooseNodes(session, typed, options, {
    all: () => [...new Set([...needy(), ...gone.map(({ node }) => node.name)])],
    gone,
  });
  const workflows = once(() => connectWorkflows(session));
  const { nodes, shadows } = session.kube.cache.cluster;
  const plans = (): Map<string, NodePlan> => new Map(plan(snapshot(session)).nodes.map((one) => [one.node.name, one]));
  const awaitsCheck = (name: string): boolean => {
    const [node, shadow] = [nodes.get(name), shadows.get(name)];
    return (
      dueCommand(shadow, session.now())?.action === 'check' &&
      !!node &&
      !agentObstacle(inputsFor(snapshot(session), node), node, shadow)
    );
  };
  const isBusy = (name: string): boolean => {
    const node = nodes.get(name);
    return node !== undefined && isHeld(node) && !awaitsRetry(node.attempt?.afterUncordon);
  };
  const describe = (planned: NodePlan | undefined): string => {
    const { phase, reason, message = '' } = planned?.status ?? {};
    return phase
      ? lines(`${phase}${reason ? ` (${reason})` : ''}`, reason && indent(message))
      : 'not labelled for Gantry';
  };
  const [before, after] = [plans(), once(plans)];
  const isAbortedByPerson = ({ node, shadow, target }: NodePlan): boolean =>
    asked(session.kube.cache.state, 'abort').some(({ nodes }) => shortUid(node.uid) in nodes) ||
    isAborted(tallyOf(node, shadow, { to: target ?? shadow?.status.tally?.version ?? '' }));
  const { chosen, note } = unlessStopped(names, typed, (name) => {
    const planned = before.get(name);
    return (
      !!planned &&
      isAbortedByPerson(planned) &&
      `left alone, since a person has aborted its update; to lift that: gantry retry ${name}`
    );
  });
  const named = chosen.flatMap((name) => {
    const [departure, planned] = [gone.find(({ node }) => node.name === name), before.get(name)];
    if (departure) return nodeOfAttempt(departure);
    return planned?.shadow ? { ...namedNode(session, planned.node), from: planned.version, to: planned.target } : [];
  });
  // A retry that cannot be sent does not belong in the history.
  const canSend = await workflows().then(
    () => true,
    () => false,
  );
  const sent = named.filter((one) => canSend || gone.some(({ node }) => node.uid === one.uid));
  const warning = await tryToRecord(await sign(session, options), 'retry', sent);
  const result = await forEach(chosen, 'No node needs a retry.', async (name) => {
    const departure = gone.find(({ node }) => node.name === name);
    if (departure)
      return changeDeparture(session, departure, retryHook).then(() => 'the node was deleted; its hook runs again');
    const planned = before.get(name);
    if (!planned?.shadow) return `nothing to retry; it is ${describe(planned)}`;
    const { retriedAt } = planned.shadow.status;
    // A node that looks current has no open workflow.
    await workflows()
      .then((installed) => installed.wakeOrStart(name, displayOf(planned, session.fleetPolicy()), RETRY_SIGNAL))
      .catch((error: unknown) => {
        throw new Error(`Temporal did not take the signal: ${errorMessage(error)}`);
      });
    await awaitEffect(
      session,
      'no worker took the retry',
      () =>
        isBusy(name) ||
        (shadows.get(name)?.status.retriedAt !== retriedAt &&
          !abortOf(session.kube.cache.state, planned.node, planned.target)) ||
        undefined,
    );
    await awaitEffect(session, 'the host did not finish its check', () => !awaitsCheck(name) || undefined);
    return () => `retried; now ${describe(after().get(name))}`;
  });
  return withWarning(note(result), warning);
}

/** Ends the node's attempt with `outcome`, and says how the node is now. */
export async function giveBack(
  session: Session,
  name: string,
  outcome: Outcome,
  leave: Parameters<typeof releaseByHand>[3],
): Promise<string> {
  const owed = session.kube.cache.cluster.nodes.get(name)?.attempt?.afterUncordon?.names ?? [];
  if (!(await releaseByHand(session, name, outcome, leave)))
    return 'Gantry has not taken it out of service, so there is nothing to give back';
  const after = await session.kube.records.readNodeWithAttempt(name);
  const staying = after?.cordonedBy ? `released; ${describeStayingCordon(after)}` : 'back in service';
  const how =
    after && !after.ready
      ? `released${after.attempt ? '' : ', and its slot is free'}; the node is still down`
      : staying;
  if (after?.attempt)
    return `${how}. Its slot is held until a worker has run its afterUncordon hooks; to skip them: gantry release ${name} --force`;
  return owed.length > 0 ? `${how}, without waiting for the afterUncordon hooks ${owed.join(', ')}` : how;
}

export async function release(session: Session, typed: string[], options: NodeOptions): Promise<Result> {
  const { cluster } = session.kube.cache;
  const gone = departures(cluster);
  const held = (): string[] => [
    ...new Set([...heldNodes(cluster).map(({ name }) => name), ...gone.map(({ node }) => node.name)]),
  ];
  const names = chooseNodes(
    session,
    typed,
    { ...options, all: options.all || isFiltered(options) },
    { all: held, gone },
  );
  const departureOf = (name: string): Attempt | undefined => gone.find(({ node }) => node.name === name);
  const isCordoned = (name: string): boolean => cluster.nodes.get(name)?.claim !== undefined;
  const owesOnlyHooks = (name: string): boolean =>
    !isCordoned(name) && owesHooks((departureOf(name) ?? cluster.nodes.get(name)?.attempt)?.afterUncordon);
  const { chosen, note } = unlessStopped(
    names,
    typed,
    (name) =>
      owesOnlyHooks(name) &&
      `left alone, since it is not cordoned and waits for its afterUncordon hooks; to go on without them: gantry release ${name} --force`,
  );
  const signature = await sign(session, options);
  const { by, why } = signature;
  const outcome: Outcome = {
    reason: 'Aborted',
    message: `${by} released the node${why ? `: ${why}` : '.'}`,
    retry: 'backoff',
  };
  const done = { release: [] as NamedNode[], waive: [] as NamedNode[] };
  const result = await forEach(
    chosen,
    `Gantry has ${isFiltered(options) ? 'no such' : 'no'} node cordoned.`,
    async (name) => {
      const departure = typed.length > 0 ? departureOf(name) : undefined;
      const attempt = departure ?? cluster.nodes.get(name)?.attempt;
      const message = departure
        ? await changeDeparture(session, departure, waiveHooks).then(
            () => 'the node was deleted; its pool goes on without its afterUncordon hooks',
          )
        : await giveBack(session, name, outcome, { force: options.force, mayWaive: typed.length > 0 });
      const isWaived =
        owesHooks(attempt?.afterUncordon) && !owesHooks(cluster.attempts.get(attempt?.id ?? '')?.afterUncordon);
      if (attempt) done[isWaived ? 'waive' : 'release'].push(nodeOfAttempt(attempt));
      return message;
    },
  );
  const warning =
    (await tryToRecord(signature, 'release', done.release)) ?? (await tryToRecord(signature, 'waive', done.waive));
  return withWarning(note(result), warning);
}

/** Like release, but the node then waits for a retry, and it also works before the cordon. */
export async function abort(session: Session, typed: string[], options: NodeOptions): Promise<Result> {
  const names = chooseNodes(session, typed, options);
  const signature = await sign(session, options);
  const cluster = snapshot(session);
  const plans = new Map(plan(cluster).nodes.map((planned) => [planned.node.name, planned]));
  const checks = new Map(names.map((name) => [name, plans.get(name)?.goal && expectAbortable(session, name)]));
  const settled = await Promise.allSettled([...checks.values()].map((check) => Promise.resolve(check)));
  const named = names.flatMap((name, index) => {
    const { node, goal, version } = plans.get(name) ?? {};
    return node && goal && settled[index]?.status === 'fulfilled'
      ? { ...namedNode(session, node), from: version, to: goal.to }
      : [];
  });
  // In this order: an attempt that is made from now on finds the abort when it comes to the cordon.
  await instructFor(signature, 'abort', named).catch((error: unknown) => {
    throw new Error('the abort could not be saved; to give a node back all the same, run gantry release', {
      cause: error,
    });
  });
  return forEach(names, '', async (name) => {
    const { node, goal } = plans.get(name) ?? {};
    if (!node || !goal) return 'no update is due, so there is nothing to abort';
    await checks.get(name);
    await releaseByHand(session, name, {
      reason: 'Aborted',
      message: describeAbort(signature, goalName(goal)),
      retry: 'manual',
    });
    const after = await session.kube.records.readNode(name);
    const serves = after?.ready && !after.cordonedBy;
    return [
      `aborted${serves ? ' and in service' : ''}`,
      !goal.request && `it stays on its version until gantry retry ${name}, or until a newer release comes`,
      requestFor(cluster.state, node) && 'it is not rebooted unless gantry reboot asks again',
    ]
      .filter(Boolean)
      .join('; ');
  });
}
