/** Turns the fleet state of releases before 0.3.0 into format 2. What both formats share passes through unread. */
import { z } from 'zod';
import { DEFAULT_POOL } from '../config/policies.js';
import type { Goal } from './attempt.js';
import { UNINSTALLING } from './directives.js';
import { REASONS } from './reasons.js';

const time = z.iso.datetime();
const text = z.string().optional();
const names = z.array(z.string());
const byKey = <Value extends z.ZodType>(value: Value): z.ZodDefault<z.ZodRecord<z.ZodString, Value>> =>
  z.record(z.string(), value).default({} as never);

export const hooksOfFormat1 = z.object({
  ...{ beforeDrain: names, afterUncordon: names, until: time.optional(), failed: text },
  ...{ retrying: z.boolean().optional(), retries: z.number().optional() },
});

const atRiskSchema = z.object({ cohort: z.string(), spot: z.boolean().optional() });

/** What a grant or a departure said beyond its spec. It is kept until the planner has made the attempt of it. */
export const grantOfFormat1 = z.object({
  arrivedAt: time.optional(),
  hooks: hooksOfFormat1.optional(),
  rebooting: z.boolean().optional(),
  atRisk: atRiskSchema.optional(),
  departed: z.boolean().optional(),
});

const attemptFields = { id: z.string(), node: z.string(), version: z.string(), from: text, pool: text };

const releaseSchema = z.looseObject({
  atRisk: byKey(atRiskSchema),
  /** By name, with a suffix once the node is deleted: a reason, or a sentence. */
  failures: byKey(z.string()),
  failedIn: byKey(z.string()),
  /** That of `canaryCohort`. Without one, it is that of every node. */
  canary: z.looseObject({ updated: z.number() }).optional(),
  canaryCohort: text,
  otherCanaries: byKey(z.unknown()),
  rollback: z.looseObject({}).optional(),
  rollbackNow: z.boolean().optional(),
  rollbackSpares: names.optional(),
});

function releaseOfFormat1(stored: z.infer<typeof releaseSchema>): object {
  const { atRisk, failures, failedIn, canary, canaryCohort, otherCanaries, ...others } = stored;
  const { rollback, rollbackNow, rollbackSpares, ...rest } = others;
  const lasting = Object.entries(atRisk).flatMap(([name, { cohort, spot }]) => (spot ? [] : [[name, cohort] as const]));
  const hasBegun = canary && (canary.updated > 0 || Object.keys(canary).length > 1);
  const cohorts = canaryCohort ? [canaryCohort] : hasBegun ? ['amd64', 'arm64'] : [];
  return {
    ...rest,
    atRisk: lasting.length > 0 ? Object.fromEntries(lasting) : undefined,
    failures: Object.entries(failures).map(([key, cause]) => {
      const [node = '', suffix] = key.split(' ');
      const known = cause === 'it vanished' ? 'Vanished' : Object.hasOwn(REASONS, cause) && cause;
      const pool = Object.hasOwn(failedIn, node) ? failedIn[node] : DEFAULT_POOL;
      return { node, pool, reason: known || 'NodeUnfit', text: known ? undefined : cause, deleted: suffix && true };
    }),
    begunWithoutBake: hasBegun || Object.keys(otherCanaries).length > 0 || undefined,
    canaries: { ...Object.fromEntries(cohorts.map((cohort) => [cohort, canary])), ...otherCanaries },
    rollback: rollback && { ...rollback, urgent: rollbackNow, spares: rollbackSpares },
  };
}

const stateSchema = z.looseObject({
  grants: byKey(
    grantOfFormat1.extend({
      ...attemptFields,
      ...{ variant: z.string(), at: time, request: text, cleanUp: z.object({ hooks: names }).optional() },
    }),
  ),
  departures: z.array(z.object({ ...attemptFields, hooks: hooksOfFormat1 })).default([]),
  releases: byKey(releaseSchema),
});

export const goalOfFormat1 = ({
  version: to,
  from = '',
  request,
}: {
  version: string;
  from?: string;
  request?: string;
}): Goal => (request ? { kind: 'reboot', from: to, to, request } : { kind: 'update', from, to });

const objects = z.array(z.looseObject({})).default([]);
const requestsSchema = z.looseObject({
  pause: z.looseObject({ leaving: z.boolean().optional() }).optional(),
  ...{ poolPauses: objects, approvals: objects, expedites: objects, rebootRequests: objects },
});

/** Format 1 had a field for each kind of directive. */
export function withDirectives(stored: object): object {
  const { pause, poolPauses, approvals, expedites, rebootRequests, ...rest } = requestsSchema.parse(stored);
  const byKind = {
    // An uninstall paused the fleet in its own words, unless a person had already.
    pause: pause && !(pause.leaving && pause.why === UNINSTALLING) ? [pause, ...poolPauses] : poolPauses,
    uninstall: pause?.leaving ? [pause] : [],
    approval: approvals,
    expedite: expedites,
    reboot: rebootRequests,
  };
  const directives = Object.entries(byKind).flatMap(([kind, all]) => all.map((one) => ({ why: '', ...one, kind })));
  return { directives, ...rest };
}

export function stateOfFormat1(stored: unknown): object {
  const { grants, departures, releases, ...rest } = stateSchema.parse(stored);
  const common = (old: z.infer<z.ZodObject<typeof attemptFields>>, uid: string): object => ({
    ...{ id: old.id, node: { name: old.node, uid }, pool: old.pool ?? DEFAULT_POOL, goal: goalOfFormat1(old), seen: 0 },
  });
  const granted = Object.entries(grants).map(([uid, grant]) => {
    const hooks = grant.cleanUp && { beforeDrain: [], afterUncordon: grant.cleanUp.hooks };
    return [
      uid,
      { ...common(grant, uid), variant: grant.variant, grantedAt: grant.at, format1: { ...grant, hooks } },
    ] as const;
  });
  // A departure has neither its node's UID nor a time.
  const departed = departures.map((departure) => {
    const { id, hooks } = departure;
    const grantedAt = hooks.until ?? new Date(0).toISOString();
    return [id, { ...common(departure, id), variant: '', grantedAt, format1: { hooks, departed: true } }] as const;
  });
  const migrated = Object.entries(releases).map(([key, release]) => [key, releaseOfFormat1(release)] as const);
  return {
    ...withDirectives(rest),
    format: 2,
    grants: Object.fromEntries<object>([...granted, ...departed]),
    releases: Object.fromEntries(migrated),
  };
}
