/**
 * When the apiserver's self-issued certificates are made, served and dropped. Each is its own trust root, so a new one
 * is published well before it is served: kubelets take a while to refresh the bundle that agents read.
 */
import { gantryComponent, isLive, type PodView } from './cluster.js';
import { podsOf, type Cluster } from './snapshot.js';

/** Both in PEM. */
export interface KeyPair {
  cert: string;
  key: string;
}

export interface Certificate extends KeyPair {
  names: string[];
  issuedAt: number;
  expiresAt: number;
}

const lifetime = ({ issuedAt, expiresAt }: Certificate): number => expiresAt - issuedAt;

export const unexpired = (certificates: Certificate[], now: number): Certificate[] =>
  certificates.filter(({ expiresAt }) => expiresAt > now);

/** `certificates` are oldest first, here and below. */
export function needsSuccessor(certificates: Certificate[], names: string[], now: number): boolean {
  const newest = certificates.at(-1);
  if (!newest || !names.every((name) => newest.names.includes(name))) return true;
  return now > newest.issuedAt + lifetime(newest) / 2;
}

export function certificateToServe(certificates: Certificate[], now: number): Certificate | undefined {
  const leadMs = (certificate: Certificate): number => Math.min(lifetime(certificate) / 4, 3_600_000);
  return certificates.findLast((certificate) => now >= certificate.issuedAt + leadMs(certificate)) ?? certificates[0];
}

/**
 * Agents that have never reported and workers that are not Ready, if they are older than an apiserver, which turns
 * Ready once it has issued the certificates.
 */
export function podsAwaitingCertificates(cluster: Cluster, namespace: string, reachesTemporal: boolean): PodView[] {
  const ownPods = (component: string): PodView[] =>
    cluster.pods.find(`gantry:${namespace}`).filter((pod) => gantryComponent(pod, namespace) === component);
  const waiting = [
    ...podsOf(cluster, `${namespace}/DaemonSet/gantry-agent`).filter(
      ({ nodeName = '' }) => !cluster.shadows.get(nodeName)?.status.host,
    ),
    ...(reachesTemporal ? [] : ownPods('worker').filter(({ ready }) => !ready)),
  ].filter((pod) => isLive(pod) && pod.nodeName);
  if (waiting.length === 0) return [];
  const apiservers = ownPods('apiserver').filter(({ ready }) => ready);
  return waiting.filter(({ createdAt }) => apiservers.some(({ readyChangedAt }) => createdAt <= readyChangedAt));
}
