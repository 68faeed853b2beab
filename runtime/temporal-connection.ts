/** Where Temporal is, and how to prove who is asking. Files are read at every call, since Secrets rotate. */
import type { ProxyConfig, TLSConfig } from '@temporalio/worker';
import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { unescape } from 'node:querystring';
import { getCACertificates } from 'node:tls';
import { proxyFor } from '../kube/proxy.js';

export interface TemporalConnection {
  address: string;
  apiKey?: string;
  tls: TLSConfig | boolean;
  proxy?: ProxyConfig;
}

/** A Service of Kubernetes or of Compose, whose name means nothing to a proxy. */
const SERVICE_NAME = /^[\w-]+$|\.svc(\.cluster\.local)?\.?$/;

export const temporalNamespace = (): string => process.env.TEMPORAL_NAMESPACE || 'default';

export const configuredAddress = (): string => process.env.TEMPORAL_ADDRESS || 'localhost:7233';

export function temporalConnection(givenAddress: string): TemporalConnection {
  const { TEMPORAL_API_KEY, TEMPORAL_TLS, GANTRY_TEMPORAL_API_KEY_FILE: keyFile } = process.env;
  const address = /:\d+$/.test(givenAddress) ? givenAddress : `${givenAddress}:7233`;
  const apiKey = (keyFile ? readFileSync(keyFile, 'utf8') : TEMPORAL_API_KEY)?.trim() || undefined;
  const tls = tlsConfig() ?? (TEMPORAL_TLS === 'true' || apiKey !== undefined);
  return { address, apiKey, tls, proxy: proxyConfig(address) };
}

function tlsConfig(): TLSConfig | undefined {
  const { GANTRY_TEMPORAL_TLS_DIR: directory, GANTRY_TEMPORAL_CA_FILE: caFile } = process.env;
  const serverNameOverride = process.env.GANTRY_TEMPORAL_SERVER_NAME || undefined;
  if (!directory && !caFile && !serverNameOverride) return undefined;
  const client = directory ? readClientSecret(directory) : {};
  return { ...client, ...(caFile && { serverRootCACertificate: readFileSync(caFile) }), serverNameOverride };
}

function readClientSecret(directory: string): TLSConfig {
  const read = (name: string): Buffer => readFileSync(join(directory, name));
  return {
    clientCertPair: { crt: read('tls.crt'), key: read('tls.key') },
    // In a Secret from cert-manager, ca.crt is the client's issuer, and the server's may be a public one.
    serverRootCACertificate: existsSync(join(directory, 'ca.crt'))
      ? Buffer.from([...getCACertificates(), read('ca.crt')].join('\n'))
      : undefined,
  };
}

function proxyConfig(address: string): ProxyConfig | undefined {
  const host = address.replace(/^\[|]?:\d+$/g, '');
  // The worker reaches the bundled Temporal by the address of its Service.
  if (SERVICE_NAME.test(host) || host === process.env.GANTRY_TEMPORAL_SERVICE_HOST) return undefined;
  const proxy = proxyFor(`https://${address}`);
  if (!proxy) return undefined;
  const url = URL.parse(proxy);
  if (url?.protocol !== 'http:')
    throw new Error(
      `HTTPS_PROXY is not an http:// URL, and Temporal can use no other proxy. Change it, or add ${host} to NO_PROXY.`,
    );
  return {
    type: 'http-connect',
    targetHost: `${url.hostname}:${url.port || 80}`,
    basicAuth: url.username ? { username: unescape(url.username), password: unescape(url.password) } : undefined,
  };
}
