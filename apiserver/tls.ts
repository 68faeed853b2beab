/** Where the serving certificate comes from: the operator's files, or a Secret that the replicas keep between them. */
import type { V1ConfigMap, V1Secret } from '@kubernetes/client-node';
import { readFileSync } from 'node:fs';
import { certificateToServe, needsSuccessor, unexpired, type Certificate } from '../domain/model/certificates.js';
import { sameJson } from '../domain/lib/json.js';
import { CA_MAP, TLS_SECRET } from '../domain/model/names.js';
import { MINUTE } from '../domain/lib/time.js';
import { retryOnConflict } from '../kube/client.js';
import { paths } from '../kube/paths.js';
import type { Service } from '../runtime/process.js';
import { findOrCreate } from './find-or-create.js';

const SECRET_KEY = 'certificates.json';

export interface TlsSource {
  load(): Promise<{ cert: string; key: string }>;
  everyMs: number;
}

async function selfIssued(service: Service): Promise<Certificate> {
  const {
    kube: { client, namespace },
    config,
    log,
  } = service;
  const { lifetime, extraNames } = config.current.tls;
  const names = [`gantry-apiserver.${namespace}.svc`, 'localhost', '127.0.0.1', ...extraNames];
  const secretPath = paths.secrets(namespace, TLS_SECRET);
  const bundlePath = paths.configMaps(namespace, CA_MAP);
  // The bundle is read first, so that its conditional write cannot put an older list over a newer one.
  const published = await findOrCreate<V1ConfigMap>(client, paths.configMaps(namespace), {
    metadata: { name: CA_MAP },
  });
  // The key goes with the bundle at an uninstall, whose Job has no right to this Secret.
  const ownerReferences = [{ apiVersion: 'v1', kind: 'ConfigMap', name: CA_MAP, uid: String(published.metadata?.uid) }];
  let secret = await findOrCreate<V1Secret>(client, paths.secrets(namespace), {
    metadata: { name: TLS_SECRET, ownerReferences },
  });
  if (!sameJson(secret.metadata?.ownerReferences, ownerReferences))
    secret = await client.patch(secretPath, { metadata: { ownerReferences } });
  const kept = JSON.parse(Buffer.from(secret.data?.[SECRET_KEY] ?? '', 'base64').toString() || '[]') as Certificate[];

  const certificates = unexpired(kept, Date.now());
  if (needsSuccessor(certificates, names, Date.now())) {
    const { issueCertificate } = await import('./issue.js');
    certificates.push(await issueCertificate(names, lifetime));
    const metadata = { resourceVersion: secret.metadata?.resourceVersion };
    await client.patch(secretPath, { metadata, stringData: { [SECRET_KEY]: JSON.stringify(certificates) } });
    log.info('issued a new certificate');
  }
  const bundle = certificates.map(({ cert }) => cert).join('');
  if (published.data?.['ca.crt'] !== bundle) {
    const metadata = { resourceVersion: published.metadata?.resourceVersion };
    await client.patch(bundlePath, { metadata, data: { 'ca.crt': bundle } });
  }
  return certificateToServe(certificates, Date.now()) as Certificate;
}

export function tlsSource(service: Service): TlsSource {
  const { GANTRY_TLS_CERT_FILE: certFile, GANTRY_TLS_KEY_FILE: keyFile } = process.env;
  if (certFile && keyFile) {
    return {
      everyMs: 1000,
      load: () => Promise.resolve({ cert: readFileSync(certFile, 'utf8'), key: readFileSync(keyFile, 'utf8') }),
    };
  }
  if (certFile || keyFile) throw new Error('set both GANTRY_TLS_CERT_FILE and GANTRY_TLS_KEY_FILE, or neither');
  const everyMs = Math.min(service.config.current.tls.lifetime / 16, MINUTE / 2);
  return { everyMs, load: () => retryOnConflict(() => selfIssued(service)) };
}
