/** Who does something, why and when, for the fleet state and for the history. */
import { errorMessage, oneLine, lines } from '../domain/lib/text.js';
import { iso } from '../domain/lib/time.js';
import type { Expedite } from '../domain/model/directives.js';
import type { FleetState } from '../domain/model/fleet-state.js';
import { MAX_REASON_LENGTH, record, type NewEntry } from '../domain/model/events.js';
import { UsageError, type Result } from './output.js';
import { whoAmI, type Session } from './session.js';

export type Deed = Pick<NewEntry, 'event' | 'node' | 'pool' | 'from' | 'to' | 'variant' | 'detail' | 'lifts'>;

export interface Signature {
  by: string;
  why?: string;
  at: string;
  /** Edits `draft`, so that the entries land with the change. */
  record: (draft: FleetState, ...deeds: Deed[]) => void;
}

export async function sign(session: Session, { reason = '' }: { reason?: string }): Promise<Signature> {
  // No pause in an incident may fail over its wording.
  const why = oneLine(reason, MAX_REASON_LENGTH) || undefined;
  if (why && why !== oneLine(reason, Infinity))
    process.stderr.write(`Only the first ${MAX_REASON_LENGTH} characters of --reason are kept.\n`);
  const [by, now] = [await whoAmI(session), session.now()];
  const at = iso(now);
  return {
    by,
    why,
    at,
    record: (draft, ...deeds) => record(draft, now, ...deeds.map((deed) => ({ time: at, ...deed, by, reason: why }))),
  };
}

/** Nodes that were named get an entry each, so that `gantry history --node` finds it. */
export function deedsFor(
  { kube, policyFor }: Session,
  { nodes, pool }: Pick<Expedite, 'nodes' | 'pool'>,
  deed: Deed,
): Deed[] {
  const poolOf = (name: string): string => policyFor(kube.cache.cluster.nodes.get(name) ?? { labels: {} }).pool;
  return nodes?.map((node) => ({ ...deed, node, pool: poolOf(node) })) ?? [{ ...deed, pool }];
}

export function expectReason({ why }: Signature, example: string): string {
  if (!why) throw new UsageError(`say why with --reason, such as --reason "${example}"`);
  return why;
}

/** For what has been done to nodes, which has to work even without the fleet state. */
export async function withRecord(
  session: Session,
  signature: Signature,
  deeds: Deed[],
  result: Result,
): Promise<Result> {
  try {
    if (deeds.length > 0) await session.kube.records.updateState((state) => signature.record(state, ...deeds));
    return result;
  } catch (error) {
    const warning = `This could not be written to the history: ${errorMessage(error)}`;
    return { ...result, data: { ...result.data, warning }, text: lines(result.text, warning) };
  }
}
