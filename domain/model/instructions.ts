/**
 * One command of one person, as data. It is stored beside the fleet state under a key of its own, so that the API server can
 * check its author and their right to give it. domain/fleet/instructions.ts says what each does.
 */
import { z } from 'zod';
import { parseJson } from '../lib/json.js';
import { oneLine } from '../lib/text.js';
import { DIRECTIVES, poolScopeSchema, signedSchema } from './directives.js';
import { MAX_REASON_LENGTH } from './events.js';

/** How many nodes one instruction can name. */
export const MAX_NAMED_NODES = 200;

const namedSchema = z.object({
  node: z.string(),
  uid: z.string(),
  pool: z.string(),
  from: z.string().optional(),
  to: z.string().optional(),
});

/** Each node that is named gets an entry of its own, so that `gantry history --node` finds it. */
const named = z.array(namedSchema).max(MAX_NAMED_NODES);

const instructionSchema = z.discriminatedUnion('kind', [
  DIRECTIVES.pause,
  DIRECTIVES.uninstall,
  DIRECTIVES.approval,
  DIRECTIVES.expedite.extend({ named: named.optional() }),
  DIRECTIVES.reboot.extend({ named: named.optional(), selector: z.string().optional() }),
  signedSchema.extend({ kind: z.enum(['resume', 'recover', 'cancelExpedites', 'resumeReboots']) }),
  signedSchema.extend({ kind: z.literal('allow'), version: z.string() }),
  /** An approval for every pool stays with the `others`. */
  signedSchema.extend({ kind: z.literal('withdrawal'), version: z.string(), others: z.array(poolScopeSchema) }),
  signedSchema.extend({
    kind: z.literal('rollback'),
    rollbacks: z.array(z.object({ variant: z.string(), from: z.string(), to: z.string() })),
    urgent: z.boolean().optional(),
  }),
  /** `ordered` are the short UIDs of the nodes whose reboot cannot be recalled. */
  signedSchema.extend({ kind: z.literal('cancelReboots'), ordered: z.array(z.string()) }),
  signedSchema.extend({ kind: z.enum(['abort', 'retry', 'release', 'waive']), named }),
]);

export type Instruction = z.infer<typeof instructionSchema>;
export type NamedNode = z.infer<typeof namedSchema>;

/** The verb that RBAC has to allow on `fleetstate`. helm/templates/people.yaml enforces it. */
export const rightFor = ({ kind }: Pick<Instruction, 'kind'>): 'approve' | 'operate' =>
  kind === 'approval' || kind === 'withdrawal' ? 'approve' : 'operate';

const KEY = /^(approve|operate)\.(.*)$/s;

/** In the order in which they were given. */
export const instructionKeys = (data: Record<string, string>): string[] =>
  Object.keys(data)
    .filter((key) => KEY.test(key))
    .sort((a, b) => Number(KEY.exec(a)?.[2]) - Number(KEY.exec(b)?.[2]));

/** The author has a line of their own, since an admission policy cannot read JSON. */
export function storedInstruction({ by, ...instruction }: Instruction, earlier: string[]): Record<string, string> {
  const number = earlier.reduce((last, key) => Math.max(last, Number(KEY.exec(key)?.[2]) || 0), 0) + 1;
  return { [`${rightFor(instruction)}.${number}`]: `${by}\n${JSON.stringify(instruction)}` };
}

export const authorOf = (text: string): string => oneLine(text.split('\n', 1).join(''), 300);

/** Throws unless it is an instruction that the key's right covers. */
export function readInstruction(key: string, text: string): Instruction {
  const content = parseJson(text.slice(text.indexOf('\n') + 1)) as object | undefined;
  const { data } = instructionSchema.safeParse({ ...content, by: authorOf(text) });
  if (!data) throw new Error('this release of Gantry cannot read it');
  if (rightFor(data) !== KEY.exec(key)?.[1]) throw new Error(`it needs the right to ${rightFor(data)}`);
  return { ...data, why: oneLine(data.why, MAX_REASON_LENGTH) };
}
