/** What the top-level `worker.ts` wires up, without its HTTP endpoints, and with Temporal in memory. */
import { createActivities } from '../../activities/index.js';
import { TASK_QUEUE_PREFIX } from '../../domain/model/names.js';
import { Metrics } from '../../runtime/metrics.js';
import { repeat, type Service } from '../../runtime/process.js';
import { PrometheusGate } from '../../runtime/prometheus-gate.js';
import { Temporal } from '../../runtime/temporal-client.js';
import { Workflows } from '../../runtime/workflows.js';
import { runDuties } from '../../worker/duties.js';
import * as workflowCode from '../../workflows/index.js';
import type { Functions, MemoryTemporal } from './temporal-server.js';

const TASK_QUEUE = `${TASK_QUEUE_PREFIX}-memory`;

export async function runWorker(service: Service, server: MemoryTemporal, identity: string): Promise<void> {
  const { kube, signal } = service;
  const context = { ...service, metrics: new Metrics() };
  const prometheus = new PrometheusGate(service.now);
  const temporal = new Temporal('default');
  const workflows = new Workflows(temporal, TASK_QUEUE);
  const activities = createActivities(context, workflows, prometheus) as unknown as Functions;
  const poll = async (): Promise<void> => {
    await kube.cache.whenLive(signal);
    server.pollers.add({ taskQueue: TASK_QUEUE, workflows: workflowCode as unknown as Functions, activities, signal });
  };
  // As the real poller's check does, this tells the planner that Temporal answers.
  void repeat('reach Temporal', 1000, () => temporal.pollers(TASK_QUEUE), service);
  await Promise.all([runDuties(context, workflows, prometheus, identity), poll().catch(() => undefined)]);
}
