/** What the history's ConfigMaps hold: full pages of entries, and the head, which is the page that is being filled. */
import { z } from 'zod';
import { directiveSchema, type Directive } from './directives.js';
import { entrySchema, type Entry } from './events.js';

/** By name, the nodes that the entries so far have told of. */
const rosterSchema = z.array(
  z.tuple([
    z.string(),
    z.object({ uid: z.string(), version: z.string().optional(), pool: z.string(), skipped: z.boolean().optional() }),
  ]),
);
export type Roster = Map<string, z.infer<typeof rosterSchema>[number][1]>;

const pageSchema = z.object({ format: z.literal(1), number: z.number(), entries: z.array(entrySchema) });

const headSchema = pageSchema.loose().extend({
  startedAt: z.iso.datetime(),
  /** The keys of the entries that were last taken from the fleet state, which may still have them. */
  taken: z.array(z.string()),
  roster: rosterSchema,
  /** By path, the settings that the entries so far have told of. */
  settings: z.record(z.string(), z.string()).optional(),
  /** A copy of what people have asked for, in case the fleet state is lost. */
  directives: z.array(directiveSchema).optional().catch(undefined),
});

export type Head = z.infer<typeof headSchema>;

export type HistoryPage = z.infer<typeof pageSchema>;

function parse<Content>(schema: z.ZodType<Content>, json: string): Content {
  const { data, error } = schema.safeParse(JSON.parse(json));
  if (error) throw new Error(`its ${error.issues[0]?.path.join('.')} is missing or unknown`);
  return data;
}

export const parsePage = (json: string): HistoryPage => parse(pageSchema, json);
export const parseHead = (json: string): Head => parse(headSchema, json);

/** What could be read of the history. */
export interface History {
  /** Oldest first. */
  entries: Entry[];
  /** The same, in the order in which they were stored, which no author's clock can change. */
  asStored: Entry[];
  directives?: Directive[];
  startedAt?: string;
  /** How many of the oldest entries have made room. */
  dropped: number;
  /** Each names a piece that is missing or cannot be read. */
  damage: string[];
}
