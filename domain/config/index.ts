import { closest } from 'fastest-levenshtein';
import { DateTime } from 'luxon';
import YAML from 'yaml';
import { z } from 'zod';
import { isRecord, valueAt } from '../lib/json.js';
import { errorMessage, oneLine } from '../lib/text.js';
import { resolvePolicy, type ResolvedValues } from './brupop.js';
import { chartShape } from './chart.js';
import { policyShape, waitBeforeDrainMs } from './policy.js';
import { asPolicy, contradictionAmong, DEFAULT_POOL, poolsSetting, valuesForPool, type Policy } from './pools.js';
import { formatDuration } from '../lib/time.js';

export type { Amount } from './value-types.js';

export interface Config extends ResolvedValues {
  /** In the order of the values. The default pool is always among them. */
  pools: Policy[];
  /** The values name a pool. */
  hasPools: boolean;
  /** Tells the command line where Temporal is. */
  temporal: { enabled: boolean; address: string; namespace: string };
  /** Why the config file was refused. The rest then stands in for it, only so that attempts can be finished. */
  refusal?: string;
}

const { image, ...otherChartKeys } = chartShape;
const valuesSchema = z.strictObject({ image, ...policyShape, pools: poolsSetting, ...otherChartKeys });

export interface JsonSchema {
  type?: string | string[];
  properties?: Record<string, JsonSchema>;
  items?: JsonSchema;
  anyOf?: JsonSchema[];
  required?: string[];
  default?: unknown;
  description?: string;
  $comment?: string;
}

/** Helm drops a key with nothing after it, except inside a list. There the schema has to let it pass, and fills in nothing. */
function forListItem(schema: JsonSchema, mayBeEmpty = false): JsonSchema {
  const { type, properties, items, anyOf, required = [] } = schema;
  const entries = Object.entries(properties ?? {}).map(
    ([key, child]) => [key, forListItem(child, !required.includes(key))] as const,
  );
  return {
    ...schema,
    default: undefined,
    description: undefined,
    ...(mayBeEmpty && type && { type: [type, 'null'].flat() }),
    ...(mayBeEmpty && anyOf && { anyOf: [...anyOf, { type: 'null' }] }),
    ...(properties && { properties: Object.fromEntries(entries) }),
    ...(items?.properties && { items: forListItem(items) }),
  };
}

export function valuesJsonSchema(): JsonSchema {
  const schema = z.toJSONSchema(valuesSchema, { io: 'input', target: 'draft-7' }) as JsonSchema;
  const { pools, hooks } = schema.properties ?? {};
  for (const list of [pools, ...Object.values(hooks?.properties ?? {})])
    if (list?.items) list.items = forListItem(list.items);
  return schema;
}

/** Its message is one line: the key, the value and what is allowed. */
export class ConfigError extends Error {}

const keyName = (path: PropertyKey[]): string =>
  path.map((part, index) => (typeof part === 'number' ? `[${part}]` : `${index ? '.' : ''}${String(part)}`)).join('');

function settingPaths({ properties = {} }: JsonSchema): string[] {
  return Object.entries(properties).flatMap(([key, child]) => [
    key,
    ...settingPaths(child).map((sub) => `${key}.${sub}`),
  ]);
}

const settingsAt = (path: PropertyKey[]): Record<string, JsonSchema> =>
  path.reduce<JsonSchema | undefined>(
    (schema, part) => (typeof part === 'number' ? schema?.items : schema?.properties?.[String(part)]),
    valuesJsonSchema(),
  )?.properties ?? {};

function nearestKey(path: PropertyKey[], key: string): string {
  // The right name at the wrong depth is usually a slip of indentation.
  const misplaced = settingPaths(valuesJsonSchema()).filter((known) => `.${known}`.endsWith(`.${key}`));
  const pool = path[0] === 'pools' ? `${keyName(path.slice(0, 2))}.` : '';
  const isInReach = !pool || String(misplaced[0]?.split('.')[0]) in settingsAt(path.slice(0, 2));
  if (misplaced.length === 1) return isInReach ? `${pool}${misplaced[0]}` : `${misplaced[0]}, outside the pool`;
  return keyName([...path, closest(key, Object.keys(settingsAt(path)))]);
}

/** For JSON.stringify. It also hides the credentials of a URL that cannot be parsed. */
export const hidePasswords = (key: string, value: unknown): unknown =>
  typeof value === 'string' && (key === 'url' || /^\s*\w+:\/\//.test(value))
    ? value.replace(/^(\s*\w+:\/\/)?.*@/s, '$1***@')
    : value;

function describeIssue(issue: z.core.$ZodIssue, values: unknown): string {
  if (issue.code === 'unrecognized_keys') {
    const key = String(issue.keys[0]);
    const above = issue.path.slice(0, -1);
    if (above.length > 0 && issue.keys.every((one) => one in settingsAt(above)))
      return `${issue.keys.join(' and ')} ${issue.keys.length > 1 ? 'belong' : 'belongs'} one level up, under ${keyName(above)}, and not under ${keyName(issue.path)}; check the indentation`;
    return `${keyName([...issue.path, key])} is not a setting; did you mean ${nearestKey(issue.path, key)}?`;
  }
  const inner = issue.code === 'invalid_union' && issue.errors.flat().find(({ code }) => code === 'custom');
  if (inner) return describeIssue({ ...inner, path: [...issue.path, ...inner.path] }, values);
  const value = valueAt(values, issue.path);
  const shown =
    value === undefined
      ? 'missing'
      : oneLine(JSON.stringify(hidePasswords(String(issue.path.at(-1)), value), hidePasswords), 80);
  const wanted = issue.code === 'invalid_type' ? SHAPES[issue.expected] : undefined;
  return `${keyName(issue.path) || 'the config'} is ${shown}; ${wanted ? `allowed: ${wanted}` : issue.message}`;
}

const SHAPES: Record<string, string> = { array: 'a list', object: 'a map of settings', record: 'a map' };

/** A key with nothing after it means the default, as it does in Helm. */
function withoutNulls(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(withoutNulls);
  if (!isRecord(value)) return value;
  const entries = Object.entries(value).filter(([, child]) => child !== null);
  return Object.fromEntries(entries.map(([key, child]) => [key, withoutNulls(child)]));
}

function contradictionInHooks({ hooks }: ResolvedValues): string | undefined {
  for (const [stage, list] of Object.entries(hooks)) {
    for (const [index, { name, url, cronJob, secretName }] of list.entries()) {
      const hook = `the hook ${name} in hooks.${stage}`;
      if (list.findIndex((other) => other.name === name) < index)
        return `${hook} is there twice; allowed: each name once`;
      if (Boolean(url) === Boolean(cronJob))
        return `${hook} has ${url ? 'both url and cronJob' : 'neither url nor cronJob'}; allowed: one of them`;
      if (cronJob && secretName) return `${hook} has a secretName, which is only for a url`;
    }
  }
  return undefined;
}

function contradiction({ schedule, rollout }: ResolvedValues): string | undefined {
  if (Boolean(rollout.gate.url) !== Boolean(rollout.gate.query)) {
    return `rollout.gate.${rollout.gate.url ? 'query' : 'url'} is missing; allowed: both url and query, or neither`;
  }
  const dayless = schedule.windows.findIndex(({ days }) => days.length === 0);
  if (dayless >= 0)
    return `schedule.windows[${dayless}].days is []; allowed: at least one day, or no key for every day`;
  const zone = schedule.timeZone;
  for (const [index, { from, until }] of schedule.freezes.entries()) {
    const end = DateTime.fromISO(until, { zone }).endOf(until.includes('T') ? 'millisecond' : 'day');
    if (end <= DateTime.fromISO(from, { zone })) {
      return `schedule.freezes[${index}].until is "${until}"; allowed: a time after its from, ${from}`;
    }
  }
  return undefined;
}

/** The chart refuses it too, but only once Brupop has been uninstalled. */
const foreignImage = (image: string): string | undefined =>
  image.includes('bottlerocket-update-operator')
    ? "image is Brupop's image; remove it from your values to get a released chart's own, or set it to Gantry's"
    : undefined;

function shortestWindowMs({ windows, cron }: Config['schedule']): number {
  const opens = cron?.kind === 'window' ? cron.next(0) : undefined;
  const cronWindow = opens === undefined ? Infinity : (cron?.endOfMatch(opens) ?? Infinity) - opens;
  return Math.min(cronWindow, ...windows.map(({ duration }) => duration));
}

function doubts({ updates: { version, deny }, schedule, drain, hooks }: ResolvedValues): string[] {
  const windowMs = shortestWindowMs(schedule);
  const drainMs = hooks.beforeDrain.reduce(
    (sum, { timeout }) => sum + timeout,
    waitBeforeDrainMs({ drain }) + drain.timeout,
  );
  return [
    deny.includes(version) && `updates.version is ${version}, which updates.deny lists, so no node is updated.`,
    windowMs < drainMs &&
      `a window lasts ${formatDuration(windowMs)}, and a drain may take ${formatDuration(drainMs)} (drain.timeout, drain.loadBalancerWait and the timeouts of hooks.beforeDrain). A node that is still draining when its window closes is given back, so a slow one is never updated.`,
  ].filter((doubt) => doubt !== false);
}

type Values = z.output<typeof valuesSchema>;

function parseValues(values: unknown): Values {
  const parsed = valuesSchema.safeParse(values);
  if (parsed.success) return parsed.data;
  // A misspelt key also shows as a missing one; the misspelling is the cause.
  const issues = parsed.error.issues as [z.core.$ZodIssue];
  const issue = issues.find(({ code }) => code === 'unrecognized_keys') ?? issues[0];
  const pool = issue.path[0] === 'pools' && valueAt(values, [...issue.path.slice(0, 2), 'name']);
  const where = typeof pool === 'string' ? `pool ${oneLine(pool, 40)}: ` : '';
  throw new ConfigError(oneLine(where + describeIssue(issue, values)));
}

function resolve(values: Values, typed: unknown, where = ''): ResolvedValues {
  try {
    const resolved = resolvePolicy(values, typed);
    const problem = contradiction(resolved) ?? contradictionInHooks(resolved);
    if (problem) throw new Error(problem);
    return resolved;
  } catch (error) {
    throw new ConfigError(where + errorMessage(error));
  }
}

/** `asTyped`: these are a person's values, which Helm has not filled with defaults. */
export function configFrom(values: unknown, { asTyped = false } = {}): Config {
  const cleaned = withoutNulls(values ?? {});
  const parsed = parseValues(cleaned);
  const top = resolve(parsed, asTyped && cleaned);
  const problem = foreignImage(parsed.image) ?? contradictionAmong(parsed.pools);
  if (problem) throw new ConfigError(problem);

  const inherited = doubts(top);
  const warnings = [...top.warnings, ...inherited];
  const pools = parsed.pools.map((pool, index) => {
    const where = `pool ${pool.name}: `;
    const resolved = resolve(parseValues(valuesForPool(cleaned, index)), false, where);
    warnings.push(...doubts(resolved).flatMap((doubt) => (inherited.includes(doubt) ? [] : where + doubt)));
    return asPolicy(resolved, pool, Object.keys(valueAt(cleaned, ['pools', index, 'rollout']) ?? {}));
  });
  if (!pools.some(({ pool }) => pool === DEFAULT_POOL)) pools.push({ ...asPolicy(top), isImplied: true });
  return { ...top, warnings, pools, hasPools: parsed.pools.length > 0, temporal: parsed.temporal };
}

function parseYaml(yaml: string): unknown {
  try {
    // Helm takes a bare carriage return for a line break too.
    return YAML.parse(yaml.replace(/\r\n?/g, '\n'), { logLevel: 'error', merge: true });
  } catch (error) {
    throw new ConfigError(`not valid YAML: ${oneLine((error as Error).message.replace(/:\n[^]*/, ''))}`);
  }
}

export const parseConfig = (yaml: string, options?: { asTyped: boolean }): Config =>
  configFrom(parseYaml(yaml), options);

/** Undefined unless the text is YAML. */
export const valuesIn = (yaml: string): unknown => unlessRefused(() => withoutNulls(parseYaml(yaml) ?? {}));

function unlessRefused<T>(read: () => T): T | undefined {
  try {
    return read();
  } catch {
    return undefined;
  }
}

/** The top-level keys that are right, with defaults for the others. */
function salvage(yaml: string): Config {
  const values = unlessRefused(() => parseYaml(yaml));
  let kept = {};
  for (const [key, value] of Object.entries(isRecord(values) ? values : {}))
    if (unlessRefused(() => configFrom({ ...kept, [key]: value }))) kept = { ...kept, [key]: value };
  return configFrom(kept);
}

/** Never throws, since a process that ended over its config could give no node back, and could not say why. */
export function configInForce(yaml: string, previous?: Config): Config {
  try {
    return parseConfig(yaml);
  } catch (error) {
    return { ...(previous ?? salvage(yaml)), refusal: errorMessage(error) };
  }
}
