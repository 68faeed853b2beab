/** retry, abort and release. Only retry needs Temporal. */
import PQueue from 'p-queue';
import { advanceHooks } from '../activities/node/hooks.js';
import { describeStayingCordon } from '../domain/attempt/marks.js';
import { isHeld } from '../domain/attempt/next.js';
import { retryHook, waiveHooks, awaitsRetry, type HookChange } from '../domain/attempt/owed-hooks.js';
import type { Attempt, Outcome } from '../domain/model/attempt.js';
import { departures, failedDepartures } from '../domain/attempt/failed-hooks.js';
import { MAX_SLOTS } from '../domain/rules/limits.js';
import { snapshot } from '../runtime/context.js';
import { abortUpdate, releaseByHand } from '../activities/node/release.js';
import { agentObstacle } from '../domain/rules/eligibility.js';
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
import { sign, withRecord, type Deed, type Signature } from './signature.js';
import { dropFromRequests } from './reboot.js';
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

const signed = ({ by, why }: Signature, did: string): string => `${by} ${did}${why ? `: ${why}` : '.'}`;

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
  return forEach(names, 'No node needs a retry.', async (name) => {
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
      () => isBusy(name) || shadows.get(name)?.status.retriedAt !== retriedAt || undefined,
    );
    await awaitEffect(session, 'the host did not finish its check', () => !awaitsCheck(name) || undefined);
    return () => `retried; now ${describe(after().get(name))}`;
  });
}

/** Ends the node's attempt with `outcome`, and says how the node is now. */
export async function giveBack(session: Session, name: string, outcome: Outcome, force: boolean): Promise<string> {
  const owed = session.kube.cache.cluster.nodes.get(name)?.attempt?.afterUncordon?.names ?? [];
  if (!(await releaseByHand(session, name, outcome, force)))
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
  const gone = departures(session.kube.cache.cluster);
  const held = (): string[] => [
    ...new Set([
      ...heldNodes(session.kube.cache.cluster).map(({ name }) => name),
      ...gone.map(({ node }) => node.name),
    ]),
  ];
  const names = chooseNodes(
    session,
    typed,
    { ...options, all: options.all || isFiltered(options) },
    { all: held, gone },
  );
  const signature = await sign(session, options);
  const outcome: Outcome = { reason: 'Aborted', message: signed(signature, 'released the node'), retry: 'backoff' };
  const deeds: Deed[] = [];
  const result = await forEach(names, `Gantry holds no ${isFiltered(options) ? 'such ' : ''}node.`, async (name) => {
    const departure = gone.find(({ node }) => node.name === name);
    const attempt = departure ?? session.kube.cache.cluster.nodes.get(name)?.attempt;
    const message = departure
      ? await changeDeparture(session, departure, waiveHooks).then(
          () => 'the node was deleted; its pool goes on without its afterUncordon hooks',
        )
      : await giveBack(session, name, outcome, options.force ?? false);
    if (attempt)
      deeds.push({ event: 'Released', node: name, pool: attempt.pool, from: attempt.goal.from, to: attempt.goal.to });
    return message;
  });
  return withRecord(session, signature, deeds, result);
}

/** Like release, but the node then waits for a retry, and it also works before the cordon. */
export async function abort(session: Session, typed: string[], options: NodeOptions): Promise<Result> {
  const names = chooseNodes(session, typed, options);
  const signature = await sign(session, options);
  const plans = new Map(plan(snapshot(session)).nodes.map((planned) => [planned.node.name, planned]));
  const deeds: Deed[] = [];
  const result = await forEach(names, '', async (name) => {
    const { node, goal, pool, version } = plans.get(name) ?? {};
    if (!node || !goal) return 'no update is due, so there is nothing to abort';
    const message = signed(signature, `aborted the ${goal.request ? 'reboot' : 'update'}`);
    // An aborted update must not turn into a reboot without it, so the node leaves its requests first.
    const rebootCalledOff = await dropFromRequests(session, node);
    await abortUpdate(session, node, goal, { reason: 'Aborted', message, retry: 'manual' });
    deeds.push({ event: 'Aborted', node: name, pool, from: version, to: goal.to });
    const after = await session.kube.records.readNode(name);
    const serves = after?.ready && !after.cordonedBy;
    return [
      `aborted${serves ? ' and in service' : ''}`,
      !goal.request && `it stays on its version until gantry retry ${name}, or until a newer release comes`,
      rebootCalledOff && 'it is not rebooted unless gantry reboot asks again',
    ]
      .filter(Boolean)
      .join('; ');
  });
  return withRecord(session, signature, deeds, result);
}
