/** Gives instructions in the user's name. */
import { errorMessage, oneLine, lines } from '../domain/lib/text.js';
import { iso } from '../domain/lib/time.js';
import type { NodeView } from '../domain/model/cluster.js';
import { MAX_REASON_LENGTH } from '../domain/model/events.js';
import { MAX_NAMED_NODES, type Instruction, type NamedNode } from '../domain/model/instructions.js';
import type { Carried } from '../kube/records.js';
import { ensureState } from '../runtime/ensure-state.js';
import { UsageError, type Result } from './output.js';
import { whoAmI, type Session } from './session.js';

type Signed = Pick<Instruction, 'by' | 'why' | 'at'>;
type Unsigned<One = Instruction> = One extends unknown ? Omit<One, keyof Signed> : never;

export interface Signature extends Signed {
  instruct: (wanted: Unsigned) => Promise<Carried>;
}

export async function sign(session: Session, { reason = '' }: { reason?: string }): Promise<Signature> {
  const { cache, records } = session.kube;
  // No pause in an incident may fail over its wording.
  const why = oneLine(reason, MAX_REASON_LENGTH);
  if (why !== oneLine(reason, Infinity))
    process.stderr.write(`Only the first ${MAX_REASON_LENGTH} characters of --reason are kept.\n`);
  const signed = { by: await whoAmI(session), why, at: iso(session.now()) };
  const instruct: Signature['instruct'] = async (wanted) => {
    if (cache.state.isMissing) await cache.load(['nodes', 'shadows', 'attempts']).then(() => ensureState(session));
    return records.instruct({ ...wanted, ...signed });
  };
  return { ...signed, instruct };
}

export const namedNode = ({ policyFor }: Session, node: NodeView): NamedNode => ({
  node: node.name,
  uid: node.uid,
  pool: policyFor(node).pool,
});

export function expectReason({ why }: Signature, example: string): void {
  if (!why) throw new UsageError(`say why with --reason, such as --reason "${example}"`);
}

type AboutNodes = 'abort' | 'retry' | 'release' | 'waive';

export async function instructFor({ instruct }: Signature, kind: AboutNodes, nodes: NamedNode[]): Promise<void> {
  for (let from = 0; from < nodes.length; from += MAX_NAMED_NODES)
    await instruct({ kind, named: nodes.slice(from, from + MAX_NAMED_NODES) });
}

/** For what has to work even without the fleet state. Returns a warning if it is not on record. */
export const tryToRecord = (signature: Signature, kind: AboutNodes, nodes: NamedNode[]): Promise<string | undefined> =>
  instructFor(signature, kind, nodes).then(
    () => undefined,
    (error: unknown) => `This could not be written to the history: ${errorMessage(error)}`,
  );

export const withWarning = (result: Result, warning: string | undefined): Result =>
  warning ? { ...result, data: { ...result.data, warning }, text: lines(result.text, warning) } : result;
