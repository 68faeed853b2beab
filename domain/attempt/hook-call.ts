/** What a hook is told, and what its answer means. docs/hooks.md has the same for whoever writes one. */
import { oneLine } from '../lib/text.js';
import { SECOND } from '../lib/time.js';
import type { HookStage } from '../model/messages.js';

export interface HookRequest {
  hook: string;
  stage: HookStage;
  node: string;
  pool: string;
  from: string;
  to: string;
  attempt: string;
  /** `Updated`, `Rebooted`, or the reason that ended the attempt. */
  outcome?: string;
}

/** `words` are the hook's own, or say why it could not be asked. */
export type HookAnswer =
  { state: 'done' } | { state: 'failed'; words: string } | { state: 'pending'; words: string; askAgainMs?: number };

/** They go into the NodeUpdate and the node's status. */
export const MAX_WORDS = 400;

export function answerFromReply(status: number, body: string, retryAfterMs?: number): HookAnswer {
  const text = oneLine(body, MAX_WORDS);
  const words = `HTTP ${status}${text && `: ${text}`}`;
  if (status === 202 || status === 429 || status >= 500)
    return { state: 'pending', words, askAgainMs: retryAfterMs && Math.max(SECOND / 2, retryAfterMs) };
  if (status >= 200 && status < 300) return { state: 'done' };
  return { state: 'failed', words: status >= 300 && status < 400 ? `${words} (Gantry follows no redirect)` : words };
}
