import { createServer } from 'node:http';
import { hostname } from 'node:os';
import { createActivities } from './activities/index.js';
import { Metrics } from './runtime/metrics.js';
import { listen, runService } from './runtime/process.js';
import { PrometheusGate } from './runtime/prometheus-gate.js';
import { Temporal } from './runtime/temporal-client.js';
import { temporalNamespace } from './runtime/temporal-connection.js';
import { Workflows } from './runtime/workflows.js';
import { runDuties } from './worker/duties.js';
import { monitoringApp } from './worker/http.js';
import { temporalAddress } from './worker/temporal-address.js';
import { TemporalWorker } from './worker/temporal-worker.js';
import { BUNDLE_FILE, taskQueueOf } from './worker/workflow-bundle.js';

await runService('worker', async (service) => {
  const context = { ...service, metrics: new Metrics() };
  const prometheus = new PrometheusGate(service.now);
  const route = temporalAddress();
  const temporal = new Temporal(temporalNamespace(), route.address);
  const workflows = new Workflows(temporal, taskQueueOf(BUNDLE_FILE));
  const activities = createActivities(context, workflows, prometheus);
  const worker = new TemporalWorker(service, route, temporal, workflows.taskQueue, activities);

  await listen(createServer(monitoringApp(service, context.metrics, worker, prometheus)), 8080, service.log);
  const identity = process.env.MY_POD_NAME ?? `${process.pid}@${hostname()}`;
  await Promise.all([runDuties(context, workflows, prometheus, identity), worker.run()]);
});
