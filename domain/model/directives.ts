/** What a person has asked for. Each directive has a kind, a scope, an author and a reason, and may have an end. */
import { z } from 'zod';

const time = z.iso.datetime();

const common = z.object({
  by: z.string(),
  why: z.string(),
  at: time,
  until: time.optional(),
  /** Without one, it is for every pool. */
  pool: z.string().optional(),
});

export const directiveSchema = z.discriminatedUnion('kind', [
  common.extend({ kind: z.literal('pause') }),
  /** It pauses the fleet too, and returns the host settings that Gantry has borrowed. */
  common.extend({ kind: z.literal('uninstall') }),
  common.extend({ kind: z.literal('approval'), version: z.string() }),
  common.extend({
    kind: z.literal('expedite'),
    until: time,
    nodes: z.array(z.string()).optional(),
    selector: z.string().optional(),
    soakMs: z.number().optional(),
    maxConcurrent: z.union([z.object({ count: z.number() }), z.object({ percent: z.number() })]).optional(),
  }),
  common.extend({
    kind: z.literal('reboot'),
    id: z.string(),
    total: z.number(),
    /** By short Node UID, the short id of the boot that has to end. */
    nodes: z.record(z.string(), z.string()),
    /** The names of the nodes that have failed. Each stops the request once. */
    failed: z.array(z.string()).optional(),
    stopped: z.object({ at: time, cause: z.string() }).optional(),
  }),
]);

export type Directive = z.infer<typeof directiveSchema>;
type Of<Wanted extends Directive['kind']> = Extract<Directive, { kind: Wanted }>;
export type Pause = Of<'pause' | 'uninstall'>;
export type Approval = Of<'approval'>;
export type Expedite = Of<'expedite'>;
export type RebootRequest = Of<'reboot'>;

interface HasDirectives {
  directives: Directive[];
}

/** Oldest first. */
export const asked = <Wanted extends Directive['kind']>({ directives }: HasDirectives, kind: Wanted): Of<Wanted>[] =>
  directives.filter((one): one is Of<Wanted> => one.kind === kind);

/** Edits `draft`, and returns `ended`. */
export function withdraw<Ended extends Directive>(draft: HasDirectives, ended: Ended[]): Ended[] {
  draft.directives = draft.directives.filter((one) => !ended.includes(one as Ended));
  return ended;
}

export const hasExpired = ({ until }: Directive, now: number): boolean => now >= Date.parse(until ?? '');

/** The pauses of exactly this pool or, without one, of the whole fleet. There is at most one. */
export const pausesOf = (state: HasDirectives, pool?: string): Pause[] =>
  asked(state, 'pause').filter((pause) => pause.pool === pool);

export const poolPauses = (state: HasDirectives): Pause[] => asked(state, 'pause').filter(({ pool }) => pool);

export const fleetPause = (state: HasDirectives): Pause | undefined =>
  pausesOf(state)[0] ?? asked(state, 'uninstall')[0];

export const UNINSTALLING = 'Gantry is being uninstalled';

export const isUninstalling = (state: HasDirectives): boolean => asked(state, 'uninstall').length > 0;
