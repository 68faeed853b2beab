/**
 * What the bundled Temporal needs before it can start: its certificate, which would make every render of the chart
 * differ, and its volume claim, whose fields Kubernetes fills in and then lets neither an upgrade nor a rollback remove.
 */
import type { V1PersistentVolumeClaim, V1PersistentVolumeClaimSpec, V1Secret } from '@kubernetes/client-node';
import { X509Certificate } from 'node:crypto';
import { parseQuantity } from '../domain/lib/quantity.js';
import { DAY } from '../domain/lib/time.js';
import { TEMPORAL_CLAIM, TEMPORAL_TLS_SECRET } from '../domain/model/names.js';
import { retryOnConflict } from '../kube/client.js';
import { paths } from '../kube/paths.js';
import type { Context } from '../runtime/context.js';
import { findOrCreate } from './find-or-create.js';

const LEAF_LIFETIME_MS = 365 * DAY;
/** A new CA interrupts every connection, and its key is no better hidden than the leaf's, so it is not renewed. */
const CA_LIFETIME_MS = 100 * 365 * DAY;

function isFit(leafPem: string, caPem: string, name: string, now: number): boolean {
  const leaf = new X509Certificate(leafPem);
  const halfLife = (leaf.validFromDate.getTime() + leaf.validToDate.getTime()) / 2;
  return now < halfLife && leaf.checkHost(name) !== undefined && leaf.verify(new X509Certificate(caPem).publicKey);
}

/** One certificate for the server, the workers and the UI, since any certificate that Temporal accepts has every right. */
export async function keepCertificate({ kube: { client, namespace }, log, now }: Context, name: string): Promise<void> {
  const secret = await findOrCreate<V1Secret>(client, paths.secrets(namespace), {
    metadata: { name: TEMPORAL_TLS_SECRET },
  });
  const read = (key: string): string => Buffer.from(secret.data?.[key] ?? '', 'base64').toString();
  const kept = { cert: read('ca.crt'), key: read('ca.key') };
  const hasCa = kept.cert && kept.key;
  if (hasCa && read('tls.crt') && read('tls.key') && isFit(read('tls.crt'), kept.cert, name, now())) return;

  const { issueAuthority, issueMutual } = await import('./issue.js');
  const ca = hasCa ? kept : await issueAuthority(CA_LIFETIME_MS);
  const leaf = await issueMutual(name, LEAF_LIFETIME_MS, ca);
  const files = { 'ca.crt': ca.cert, 'ca.key': ca.key, 'tls.crt': leaf.cert, 'tls.key': leaf.key };
  await client.patch(paths.secrets(namespace, TEMPORAL_TLS_SECRET), {
    metadata: { resourceVersion: secret.metadata?.resourceVersion },
    data: Object.fromEntries(Object.entries(files).map(([key, pem]) => [key, Buffer.from(pem).toString('base64')])),
  });
  log.info(`issued a new certificate for Temporal${hasCa ? '' : ', under a new CA'}`);
}

const sizeOf = (spec?: V1PersistentVolumeClaimSpec): number => parseQuantity(spec?.resources?.requests?.storage ?? '0');

/** A claim that has its volume only ever grows. One that has none holds no data, and is replaced to change its class. */
export async function keepClaim(
  { kube: { client, namespace } }: Context,
  spec: V1PersistentVolumeClaimSpec,
): Promise<void> {
  const path = paths.claims(namespace, TEMPORAL_CLAIM);
  const claim = await findOrCreate<V1PersistentVolumeClaim>(client, paths.claims(namespace), {
    metadata: { name: TEMPORAL_CLAIM },
    spec,
  });
  const { volumeName, storageClassName } = claim.spec ?? {};
  if (volumeName && sizeOf(spec) > sizeOf(claim.spec))
    await client.patch(path, { spec: { resources: spec.resources } });
  if (!volumeName && spec.storageClassName && spec.storageClassName !== storageClassName) {
    const preconditions = { resourceVersion: claim.metadata?.resourceVersion };
    await client.request('DELETE', path, { body: { preconditions } });
  }
}

/** The chart sets each variable if it wants that object. */
export async function provideForTemporal(context: Context): Promise<void> {
  const { GANTRY_TEMPORAL_SERVER_NAME: name, GANTRY_TEMPORAL_CLAIM: claim } = process.env;
  await Promise.all([
    name && retryOnConflict(() => keepCertificate(context, name)),
    claim && retryOnConflict(() => keepClaim(context, JSON.parse(claim) as V1PersistentVolumeClaimSpec)),
  ]);
}
