/** What the history says of changes to the config. */
import { hidePasswords } from '../config/index.js';
import { isRecord } from '../lib/json.js';
import { oneLine, plural } from '../lib/text.js';
import { iso } from '../lib/time.js';
import type { NewEntry } from '../model/events.js';

/** By path, such as `pools.gpu.rollout.approval`. */
export type Settings = Record<string, string>;

const MAX_ENTRIES = 50;

/** A list of things with names, such as pools or hooks, is their order and each of them by its name. */
function flatten(value: unknown, path: string[]): [string, string][] {
  const key = path.join('.');
  if (isRecord(value)) return Object.entries(value).flatMap(([name, inner]) => flatten(inner, [...path, name]));
  if (!Array.isArray(value) || !value.every((item) => isRecord(item) && typeof item.name === 'string'))
    return [[key, typeof value === 'string' ? withoutSecrets(String(path.at(-1)), value) : JSON.stringify(value)]];
  const items = value as { name: string }[];
  return [
    [key, `[${items.map(({ name }) => name).join(', ')}]`],
    ...items.flatMap(({ name, ...rest }) => flatten(rest, [...path, name])),
  ];
}

/** The history is exported and logged, and a URL's query often holds a token. */
const withoutSecrets = (key: string, text: string): string =>
  key === 'url' ? String(hidePasswords(key, text)).replace(/\?.*/s, '?***') : text;

export const settingsOf = (values: unknown): Settings => Object.fromEntries(flatten(values, []));

/** One entry for each setting that differs. Kubernetes does not keep the author of a change. */
export function policyChanges(before: Settings, after: Settings, now: number): NewEntry[] {
  const paths = [...new Set([...Object.keys(after), ...Object.keys(before)])].filter(
    (one) => before[one] !== after[one],
  );
  const shown = (value: string | undefined): string => (value === undefined ? 'not set' : oneLine(value, 300) || '""');
  const details = paths.map(
    (path) => `${oneLine(path, 200)} is ${shown(after[path])}, and was ${shown(before[path])}.`,
  );
  const rest = paths.slice(MAX_ENTRIES);
  const summary = rest.length > 0 ? [oneLine(`${plural(rest.length, 'more setting')}: ${rest.join(', ')}`, 4000)] : [];
  return [...details.slice(0, MAX_ENTRIES), ...summary].map((detail) => ({
    ...{ time: iso(now), event: 'PolicyChanged' },
    ...{ verified: false, detail },
  }));
}
