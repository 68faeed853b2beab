import { hasFailedHook, whatComesNext } from '../../domain/attempt/next.js';
import { interrupted } from '../../domain/attempt/outcomes.js';
import { conclude } from '../../domain/attempt/transitions.js';
import { awaitsAgent, verdict } from '../../domain/attempt/verdict.js';
import type { AttemptRef } from '../../domain/model/messages.js';
import { releaseKey } from '../../domain/model/fleet-state.js';
import { shortList } from '../../domain/lib/text.js';
import { SECOND } from '../../domain/lib/time.js';
import { lossesUnder } from '../../domain/release/baseline.js';
import { isUrgentRollback } from '../../domain/rules/versions.js';
import { daemonsNotBack, shortfalls } from '../../domain/drain/workloads.js';
import { LARGE_WORKLOAD } from '../../domain/model/workloads.js';
import { topics } from '../../kube/changes.js';
import type { Context } from '../../runtime/context.js';
import type { PrometheusGate } from '../../runtime/prometheus-gate.js';
import { changeAttempt, heldAfter, peekShadow, Setback, watchHeld } from './attempt-store.js';

/**
 * Holds the slot until the agent, the node's fitness, the workloads and the operator's gate are back, and records the
 * verdict on the attempt. The fleet judges the release.
 */
export async function verify(context: Context, ref: AttemptRef, prometheus: PrometheusGate): Promise<void> {
  const { workloads } = (await heldAfter(context, ref, (attempt) => whatComesNext(attempt) === 'verify')).attempt
    .before;
  const workloadTopics = workloads.flatMap(({ key, daemon, ready }) =>
    daemon || ready >= LARGE_WORKLOAD ? [] : topics.workload(key),
  );
  // Once back, a workload is not waited for again when another node's drain displaces it.
  let short = workloads.map(({ key }) => key);
  let backAt: number | undefined;
  const outcome = await watchHeld(
    context,
    ref,
    async ({ node, attempt }) => {
      if (attempt.outcome) return attempt.outcome;
      if (hasFailedHook(attempt)) throw new Setback(interrupted('An afterUncordon hook has failed.'));
      if (attempt.stage.is !== 'Verifying') throw new Setback(interrupted('The node has not returned.'));
      const overdue = context.now() > Date.parse(attempt.deadline);
      short = shortfalls(context.kube.cache.cluster, node.name, attempt).filter((key) => short.includes(key));
      const shadow = peekShadow(context, node);
      const { cluster, state } = context.kube.cache;
      // An unlabelled node loses its agent, which is a DaemonSet pod too.
      const daemons = node.managed ? daemonsNotBack(cluster, node.name, attempt) : [];
      const losses = lossesUnder(cluster, node, attempt);
      const missing = [...short, ...daemons, ...losses.map(({ subject }) => subject)];
      const { variant } = attempt;
      // A rollback needs the slot, and the workloads may not return before it has had it.
      const undone =
        !attempt.goal.request && state.releases[releaseKey(variant, attempt.goal.to)]?.rollback !== undefined;
      const awaited = [...(undone ? [] : missing), ...(awaitsAgent(node, shadow) ? ['the agent'] : [])];
      context.showProgress?.(`Waiting for ${shortList(awaited) || 'rollout.gate'}.`);
      if (awaited.length > 0 && !overdue) return undefined;
      // An answer from before the node and its workloads were back says nothing about the update.
      backAt ??= context.now();
      const urgent = undone || isUrgentRollback(state, variant, attempt.goal.from);
      const gate = urgent
        ? ({ state: 'open' } as const)
        : await prometheus.read(context.policyFor(node), SECOND, backAt);
      if (gate.state !== 'open' && !overdue) return undefined;
      return verdict({ node, attempt }, shadow, gate, undone ? [] : missing, losses);
    },
    workloadTopics,
  );
  await changeAttempt(context, ref, conclude(outcome));
}
