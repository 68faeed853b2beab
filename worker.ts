import { Client, Connection } from '@temporalio/client';
import { createServer } from 'node:http';
import { GateKeeper } from './activities/gate.js';
import { createActivities } from './activities/index.js';
import { Metrics } from './activities/metrics.js';
import { Temporal, temporalConnection, temporalNamespace } from './activities/temporal.js';
import { createWatchdog } from './activities/watchdog.js';
import { ALL_KINDS } from './kube/cache.js';
import { monitoringApp } from './runtime/monitoring.js';
import { listen, repeat, runService } from './runtime/process.js';
import { TemporalWorker } from './runtime/temporal-worker.js';

await runService('worker', async (service) => {
  const context = { ...service, metrics: new Metrics() };
  const gateKeeper = new GateKeeper(service.config);
  // gRPC's own reconnection backs off to two minutes, long after Temporal is back.
  const connection = Connection.lazy({
    ...temporalConnection(),
    channelArgs: { 'grpc.max_reconnect_backoff_ms': 2000 },
  });
  const temporal = new Temporal(new Client({ connection, namespace: temporalNamespace() }));
  const worker = new TemporalWorker(service, temporal, createActivities(context, temporal, gateKeeper));

  await listen(createServer(monitoringApp(service, context.metrics, worker, gateKeeper)), 8080, service.log);
  service.kube.cache.watch(ALL_KINDS, service.signal);
  void repeat('watch over cordons', 1000, createWatchdog(context), service);
  await worker.run();
});
