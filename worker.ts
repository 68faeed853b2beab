import { createServer } from 'node:http';
import { createCaRefresher } from './worker/ca-refresh.js';
import { createCordonWatch } from './worker/cordon-watch.js';
import { PrometheusGate } from './runtime/prometheus-gate.js';
import { createActivities } from './activities/index.js';
import { Metrics } from './runtime/metrics.js';
import { Temporal } from './runtime/temporal-client.js';
import { temporalNamespace } from './runtime/temporal-connection.js';
import { createWatchdog } from './worker/watchdog.js';
import { ALL_KINDS } from './kube/cache.js';
import { monitoringApp } from './worker/http.js';
import { listen, repeat, runService } from './runtime/process.js';
import { temporalAddress } from './worker/temporal-address.js';
import { TemporalWorker } from './worker/temporal-worker.js';
import { createHistoryRecorder } from './worker/history-recorder.js';

await runService('worker', async (service) => {
  const context = { ...service, metrics: new Metrics() };
  const prometheus = new PrometheusGate(service.now);
  const route = temporalAddress();
  const temporal = new Temporal(temporalNamespace(), route.address);
  const worker = new TemporalWorker(service, route, temporal, createActivities(context, temporal, prometheus));

  await listen(createServer(monitoringApp(service, context.metrics, worker, prometheus)), 8080, service.log);
  service.kube.cache.watch(ALL_KINDS, service.signal);
  void repeat('watch over cordons', 1000, createWatchdog(context), service);
  void repeat(
    'refresh the mounted certificates',
    1000,
    createCaRefresher(context, () => worker.reachable),
    service,
  );
  void repeat("follow other people's cordons", 0, createCordonWatch(context), service);
  void repeat('write the history', 3000, createHistoryRecorder(context), service);
  await worker.run();
});
