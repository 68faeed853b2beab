import { settleDetachedPods } from '../activities/node/detached-pods.js';
import { whatComesNext } from '../domain/attempt/next.js';
import { owesHooks } from '../domain/attempt/owed-hooks.js';
import type { Attempt, Outcome } from '../domain/model/attempt.js';
import { UNINSTALLING } from '../domain/model/directives.js';
import type { AttemptRef } from '../domain/model/messages.js';
import { snapshot } from '../runtime/context.js';
import { recordSetback, finish } from '../activities/node/finish.js';
import { awaitOrderedReboot } from '../activities/node/release.js';
import { settleUnclaimedCordons } from '../activities/node/unclaimed-cordons.js';

import { plan } from '../domain/fleet/plan.js';
import { borrowedFrom } from '../domain/model/borrowed.js';
import { parseState } from '../domain/model/fleet-state.js';
import { owedDisarm, type BorrowedSettings } from '../domain/model/shadow.js';
import { shadowIn, heldNodes, markedCanaries } from '../domain/model/snapshot.js';
import { lines, errorMessage } from '../domain/lib/text.js';
import { SECOND } from '../domain/lib/time.js';
import { topics } from '../kube/changes.js';
import { unlessOvertaken } from '../kube/client.js';
import { forEach, giveBack } from './node-commands.js';
import { EXIT, type Result } from './output.js';
import type { Session } from './session.js';
import { tieToChart } from './stored-objects.js';
import { BORROWED_ANNOTATION } from '../domain/model/names.js';
import { sign } from './signature.js';

const SETTINGS_TIMEOUT_MS = 30 * SECOND;
const HOOKS_TIMEOUT_MS = 60 * SECOND;

/** Undoes what `prepare-uninstall` has done outside the fleet state. It says whether an unreadable state is back in place. */
export async function keepInstalled(session: Session): Promise<boolean> {
  await tieToChart(session, false);
  return session.kube.records.restoreUnreadableState();
}

function restoreByHand(nodeName: string, settings: BorrowedSettings): string {
  const originals = {
    'version-lock': settings.versionLock?.original,
    'ignore-waves': settings.ignoreWaves?.original,
  };
  const assignments = Object.entries(originals).flatMap(([key, value]) =>
    value === undefined ? [] : `updates.${key}=${value}`,
  );
  return `${nodeName}: its agent did not put the host's settings back. On the host, run apiclient set ${assignments.join(' ')}, and then kubectl annotate node ${nodeName} ${BORROWED_ANNOTATION}-`;
}

/** The uninstall removes the agents, so nothing would try again. */
function armedHosts({ kube: { cache }, now }: Session): string[] {
  return cache.cluster.nodes.all().flatMap((node) => {
    const owed = node.ready && !node.leaving && owedDisarm(shadowIn(cache.cluster, node), node.bootId, now());
    return owed
      ? `${node.name}: its host may still have ${owed.version} activated, so any reboot would install it. On the host, run apiclient update cancel`
      : [];
  });
}

/** Does the fleet workflow's part itself, since Temporal may be down. Returns what is left for a person to do. */
async function restoreHosts(session: Session): Promise<string[]> {
  const { records, cache } = session.kube;
  const giveUpAt = session.now() + SETTINGS_TIMEOUT_MS;
  return cache.changes.until([topics.any], async () => {
    const planned = plan(snapshot(session));
    await records.writeMarks(planned);
    for (const { node, shadow, settings } of planned.nodes) {
      if (!shadow?.status.host) continue;
      await records.copyBorrowed(node, settings).catch(unlessOvertaken);
      await records.writeShadow(shadow, 'spec', { settings }).catch(unlessOvertaken);
    }
    const left = cache.cluster.nodes.all().flatMap((node) => {
      const settings = borrowedFrom(node, shadowIn(cache.cluster, node));
      return settings ? restoreByHand(node.name, settings) : [];
    });
    left.push(...armedHosts(session));
    const done = left.length + markedCanaries(cache.cluster).length + planned.retaint.length === 0;
    return done || session.now() > giveUpAt ? left : undefined;
  });
}

/** The workers get a little time for the hooks that a node is owed. Returns nothing if it is owed none. */
async function awaitOwedHooks(session: Session, name: string, outcome: Outcome): Promise<string | undefined> {
  const { cache } = session.kube;
  const giveUpAt = session.now() + HOOKS_TIMEOUT_MS;
  const attemptNow = (): Attempt | undefined => cache.cluster.nodes.get(name)?.attempt;
  if (!attemptNow()) return undefined;
  const isOver = (): true | undefined => {
    const attempt = attemptNow();
    return !attempt || whatComesNext(attempt) !== 'afterUncordon' || session.now() > giveUpAt || undefined;
  };
  await cache.changes.until([topics.node(name)], isOver, { pollMs: SECOND });
  const waived = owesHooks(attemptNow()?.afterUncordon);
  const given = await giveBack(session, name, outcome, { force: true, mayWaive: true });
  return waived ? given : 'given back, and its afterUncordon hooks have run';
}

/** One that has not cordoned its node is over at once. */
async function stopBeforeOrder(session: Session, ref: AttemptRef, outcome: Outcome): Promise<void> {
  await recordSetback(session, ref, outcome);
  if (session.kube.cache.cluster.attempts.get(ref.id)?.stage.is === 'Granted') await finish(session, ref, outcome);
}

/** Gives everything back, as the chart's pre-delete hook or by hand. A reboot that has been ordered is waited for, up to its deadline. */
export async function prepareUninstall(session: Session): Promise<Result> {
  const { records, cache } = session.kube;
  const { instruct, ...signed } = await sign(session, { reason: UNINSTALLING });
  const setAside = await records.replaceUnreadableState({
    ...parseState(),
    directives: [{ kind: 'uninstall', ...signed }],
  });
  const { grants } = (await instruct({ kind: 'uninstall' })).after;
  const outcome: Outcome = { reason: 'Paused', message: UNINSTALLING, retry: 'now' };
  await Promise.all(
    Object.values(grants).map(({ node, id }) => stopBeforeOrder(session, { nodeName: node.name, id }, outcome)),
  );
  await tieToChart(session, true);
  await cache.load(['nodes', 'attempts']);

  const result = await forEach(
    heldNodes(cache.cluster).map(({ name }) => name),
    'Gantry holds no node.',
    async (name) => {
      await awaitOrderedReboot(session, name);
      const given = await giveBack(session, name, outcome, { force: true, mayWaive: true });
      return (await awaitOwedHooks(session, name, outcome)) ?? given;
    },
  );

  await settleUnclaimedCordons(session);
  await cache.load(['pods']);
  const orphans = await settleDetachedPods(session).then(
    () => [],
    (error: unknown) => [
      `Pods are still detached from their Deployment, and nothing would remove them. Delete them yourself. ${errorMessage(error)}`,
    ],
  );
  const left = [...orphans, ...(await restoreHosts(session))];
  const giveUp = left.length > 0 && 'Then, to uninstall all the same: helm uninstall --no-hooks';
  const ready =
    !giveUp && result.exitCode === EXIT.ok && 'Gantry is paused, and can be removed. To stay instead: gantry resume';
  return {
    ...result,
    text: lines(
      setAside && 'The fleet state could not be read, and is set aside until gantry resume.',
      result.text,
      ...left,
      giveUp,
      ready,
    ),
    exitCode: giveUp ? EXIT.failed : result.exitCode,
  };
}
