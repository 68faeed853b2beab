import { settleDetachedPods } from '../activities/node/detached-pods.js';
import { hasWebhook } from '../activities/notices.js';
import { SECOND } from '../domain/lib/time.js';
import { ALL_KINDS } from '../kube/cache.js';
import type { Context } from '../runtime/context.js';
import { repeat } from '../runtime/process.js';
import type { PrometheusGate } from '../runtime/prometheus-gate.js';
import type { Workflows } from '../runtime/workflows.js';
import { createCaRefresher } from './ca-refresh.js';
import { createCordonWatch } from './cordon-watch.js';
import { Election } from './election.js';
import { createHistoryRecorder } from './history-recorder.js';
import { Notifier } from './notifier.js';
import { Planner } from './planner.js';
import { createWatchdog } from './watchdog.js';
import { WorkflowSync } from './workflow-sync.js';

/** Everything that a worker does besides running workflows, until its signal is aborted. None of it waits for Temporal. */
export async function runDuties(
  context: Context,
  workflows: Workflows,
  prometheus: PrometheusGate,
  identity: string,
): Promise<void> {
  const election = new Election(context, identity);
  const sync = new WorkflowSync(context, workflows);
  const notifier = new Notifier(context);
  const planner = new Planner(context, sync, prometheus, notifier);
  const notify = (): Promise<void> => notifier.sendWithoutWorkflow(() => election.won && !sync.reachesTemporal);
  const compete = (): Promise<void> =>
    election.compete({
      plannedAt: planner.plannedAt,
      restsUntil: planner.restsUntil,
      problem: planner.problem,
      temporalAt: sync.answeredAt,
    });

  context.kube.cache.watch(ALL_KINDS, context.signal);
  void repeat('watch over cordons', SECOND, createWatchdog(context), context);
  void repeat("follow other people's cordons", 0, createCordonWatch(context), context);
  void repeat('give detached pods back', SECOND, () => context.kube.cache.live && settleDetachedPods(context), context);
  void repeat('write the history', 3 * SECOND, createHistoryRecorder(context), context);
  if (hasWebhook()) void repeat('send notifications', 3 * SECOND, notify, context);
  void repeat('refresh the mounted certificates', SECOND, createCaRefresher(context, sync), context);
  void repeat('plan the fleet', SECOND / 4, () => planner.planWhile(() => election.won), context);
  await repeat("hold the planner's Lease", SECOND, () => context.kube.cache.live && compete(), context);
  await election.resign();
}
