/** The worker's plain HTTP endpoints. */
import express, { type Express } from 'express';
import { snapshot } from '../runtime/context.js';
import type { PrometheusGate } from '../runtime/prometheus-gate.js';
import { fleetMetrics, type Metrics } from '../runtime/metrics.js';
import { gantryComponent, isLive } from '../domain/model/cluster.js';
import { frozen, planReuser, timedPlan } from '../runtime/timed-plan.js';
import { errorMessage } from '../domain/lib/text.js';
import { MINUTE } from '../domain/lib/time.js';
import type { Service } from '../runtime/process.js';
import type { TemporalWorker } from './temporal-worker.js';
import { stallsOf } from '../domain/report/stalls.js';
import { readPlannerLease } from '../kube/planner-lease.js';

/** Brupop's dashboards sum over pods, so of several worker pods only one reports the fleet: the first Ready one. */
function speaksForFleet({ kube }: Service): boolean {
  const workers = kube.cache.cluster.pods
    .find(`gantry:${kube.namespace}`)
    .filter((pod) => isLive(pod) && pod.phase === 'Running' && gantryComponent(pod, kube.namespace) === 'worker');
  const [first] = workers.sort((a, b) => Number(b.ready) - Number(a.ready) || (a.name < b.name ? -1 : 1));
  return !process.env.MY_POD_NAME || !first || first.name === process.env.MY_POD_NAME;
}

/** The planner's own plan would not do, since the gauges have to be right when no planner runs. */
function fleetMeasurer(service: Service, prometheus: PrometheusGate): () => Promise<string> {
  const reuse = planReuser();
  return async () => {
    // A Lease that cannot be read cannot be renewed either.
    const [lease] = await Promise.all([
      readPlannerLease(service.kube).catch(() => ({})),
      ...service.fleetPolicy().pools.map((pool) => prometheus.read(pool, MINUTE)),
    ]);
    const observed = snapshot(service);
    const planned = await reuse(() => timedPlan(frozen(observed), prometheus.lastAnswers()));
    return fleetMetrics(planned, stallsOf(observed, lease), observed).metrics();
  };
}

export function monitoringApp(
  service: Service,
  metrics: Metrics,
  worker: TemporalWorker,
  prometheus: PrometheusGate,
): Express {
  const { cache } = service.kube;
  const measure = fleetMeasurer(service, prometheus);
  const app = express().disable('x-powered-by');
  app.get('/healthz', (_request, response) => void response.send('ok\n'));
  app.get('/readyz', (_request, response) => {
    const problem = !cache.live ? 'not watching Kubernetes' : !worker.ready && 'not connected to Temporal';
    response.status(problem ? 503 : 200).send(`${problem || 'ok'}\n`);
  });
  app.get('/metrics', async (_request, response) => {
    metrics.temporalUp.set(Number(worker.reachable));
    metrics.kubernetesUp.set(Number(cache.live));
    metrics.configRefused.set(Number(service.config.current.refusal !== undefined));
    let fleet = '';
    try {
      if (cache.live && speaksForFleet(service)) fleet = await measure();
    } catch (error) {
      service.log.warn(`cannot measure the fleet: ${errorMessage(error)}`);
    }
    response.type(metrics.registry.contentType).send(`${fleet}\n${await metrics.registry.metrics()}`);
  });
  return app;
}
