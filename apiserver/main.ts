import { createServer } from 'node:https';
import { errorMessage } from '../domain/lib/text.js';
import { listen, sleepUnlessAborted, repeat, runService } from '../runtime/process.js';
import { createApp } from './app.js';
import { provideForTemporal } from './bundled-temporal.js';
import { tlsSource } from './tls.js';

await runService('apiserver', async (service) => {
  const { kube, log, signal } = service;
  kube.cache.watch(['nodes', 'shadows', 'brupop'], signal);
  const server = createServer({ requestTimeout: 30_000, headersTimeout: 10_000 }, createApp(service));
  const tls = tlsSource(service);
  let serving = '';
  const loadCertificate = async (): Promise<void> => {
    const { cert, key } = await tls.load();
    if (cert === serving) return;
    server.setSecureContext({ cert, key });
    if (serving) log.info('serving a new certificate');
    serving = cert;
  };
  while (!serving && !signal.aborted) {
    await loadCertificate().catch(async (error: unknown) => {
      log.warn(`waiting for a certificate: ${errorMessage(error)}`);
      await sleepUnlessAborted(2000, signal);
    });
  }
  // Tried once before this turns Ready, since the workers then refresh their mounts. The loop reports a failure.
  await provideForTemporal(service).catch(() => undefined);
  void repeat("keep Temporal's certificate and volume claim", 10_000, () => provideForTemporal(service), service);
  await listen(server, 8443, log);
  // Open polls simply end with the process: agents ask another replica.
  await repeat('renew the certificate', tls.everyMs, loadCertificate, service);
});
