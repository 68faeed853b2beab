/** Makes certificates. Its library is large and seldom needed, so load this file on demand. */
import 'reflect-metadata';
import * as x509 from '@peculiar/x509';
import { KeyObject, randomUUID } from 'node:crypto';
import { isIP } from 'node:net';
import type { Certificate, KeyPair } from '../domain/model/certificates.js';
import { HOUR } from '../domain/lib/time.js';

const ALGORITHM = { name: 'ECDSA', namedCurve: 'P-256', hash: 'SHA-256' };
const { serverAuth, clientAuth } = x509.ExtendedKeyUsage;

const signingKeyOf = ({ key }: KeyPair): Promise<CryptoKey> =>
  crypto.subtle.importKey('pkcs8', x509.PemConverter.decodeFirst(key), ALGORITHM, false, ['sign']);

/** Without an issuer, the certificate signs itself. */
async function issue(
  lifetimeMs: number,
  extensions: x509.Extension[],
  issuer?: KeyPair,
): Promise<Omit<Certificate, 'names'>> {
  const keys = await crypto.subtle.generateKey(ALGORITHM, true, ['sign', 'verify']);
  const issuedAt = Date.now();
  const expiresAt = issuedAt + lifetimeMs;
  // OpenSSL looks a trust root up by name, so two in one bundle must not share it.
  const subject = `CN=gantry-${randomUUID()}`;
  const certificate = await x509.X509CertificateGenerator.create({
    subject,
    issuer: issuer ? new x509.X509Certificate(issuer.cert).subjectName : subject,
    notBefore: new Date(issuedAt - HOUR), // For nodes whose clock is behind.
    notAfter: new Date(expiresAt),
    signingAlgorithm: ALGORITHM,
    publicKey: keys.publicKey,
    signingKey: issuer ? await signingKeyOf(issuer) : keys.privateKey,
    extensions,
  });
  const key = KeyObject.from(keys.privateKey).export({ type: 'pkcs8', format: 'pem' }).toString();
  return { cert: `${certificate.toString('pem')}\n`, key, issuedAt, expiresAt };
}

const validFor = (names: string[], usages: string[]): x509.Extension[] => [
  new x509.SubjectAlternativeNameExtension(
    names.map((value): x509.JsonGeneralName => ({ type: isIP(value) ? x509.IP : x509.DNS, value })),
  ),
  new x509.ExtendedKeyUsageExtension(usages),
];

/** A server's certificate, which is its own trust root. */
export async function issueCertificate(names: string[], lifetimeMs: number): Promise<Certificate> {
  return { ...(await issue(lifetimeMs, validFor(names, [serverAuth]))), names };
}

export const issueAuthority = (lifetimeMs: number): Promise<KeyPair> =>
  issue(lifetimeMs, [
    new x509.BasicConstraintsExtension(true, 0, true),
    new x509.KeyUsagesExtension(x509.KeyUsageFlags.keyCertSign, true),
  ]);

/** A certificate that both ends of a mutual TLS connection can present. */
export const issueMutual = (name: string, lifetimeMs: number, authority: KeyPair): Promise<KeyPair> =>
  issue(lifetimeMs, validFor([name], [serverAuth, clientAuth]), authority);
