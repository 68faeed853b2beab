/** What the API server's answer to an eviction means. */
import { backoffMs, withJitter } from '../lib/backoff.js';
import { SECOND } from '../lib/time.js';
import type { Refuser } from '../model/shadow.js';

export interface ApiRefusal {
  code: number;
  message: string;
  causes: { reason?: string; message?: string }[];
  retryAfterMs?: number;
}

export type EvictionResult =
  | 'evicted'
  | 'gone'
  /** The only refusal that the crashloop override may act on. */
  | 'budget'
  | 'budgetStale'
  | 'throttled'
  | 'webhookBusy'
  | 'denied'
  | 'twoBudgets'
  | 'replaced'
  | 'namespaceTerminating'
  | 'forbidden'
  | 'error';

export const isFromWebhook = (message: string): boolean => message.startsWith('admission webhook');

export function classifyRefusal({ code, message, causes }: ApiRefusal): EvictionResult {
  const cause = (reason: string): ApiRefusal['causes'][number] | undefined =>
    causes.find((one) => one.reason === reason);
  // Admission picks its own code, so it is told by its wording before any code is believed.
  if (isFromWebhook(message)) return code === 429 ? 'webhookBusy' : 'denied';
  if (message.includes('ValidatingAdmissionPolicy')) return 'denied';
  if (code === 404) return 'gone';
  if (code === 409) return 'replaced';
  if (code === 429) {
    const pdb = cause('DisruptionBudget');
    if (!pdb) return 'throttled';
    return pdb.message?.includes('still being processed') ? 'budgetStale' : 'budget';
  }
  if (code === 403 && cause('NamespaceTerminating')) return 'namespaceTerminating';
  if (code === 403 && message.includes('cannot create resource')) return 'forbidden';
  return message.includes('more than one PodDisruptionBudget') ? 'twoBudgets' : 'error';
}

/** The request failed or was turned away before any policy had judged it. */
export const isUnanswered = (result: EvictionResult): boolean => result === 'error' || result === 'throttled';

/**
 * What a dry run's answer says of admission and RBAC. A 429 says nothing: PDBs are forecast from the cache, and a webhook
 * may be waiting for a real request.
 */
export function refuserOf(result: EvictionResult, detail: string): Refuser | undefined {
  if (result === 'forbidden') return 'rbac';
  if (result !== 'denied') return undefined;
  return isFromWebhook(detail) ? 'webhook' : 'policy';
}

export function evictionDelayMs(refusals: number, retryAfterMs = 0, random?: number): number {
  return withJitter(Math.max(retryAfterMs, backoffMs(refusals, SECOND, 30 * SECOND)), random);
}
