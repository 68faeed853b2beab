/** How a simulated host refuses settings: malformed ones, and any in lockdown. */
import semver from 'semver';

export type Settings = { 'version-lock': string; 'ignore-waves': boolean };
export type Reply = [status: number, body?: unknown, contentType?: string];

const FIELDS = ['metadata-base-url', 'targets-base-url', 'seed', 'version-lock', 'ignore-waves'];
const TYPES: Record<string, string> = { 'ignore-waves': 'boolean', seed: 'number' };
const DATASTORE = '/var/lib/bottlerocket/datastore/current';

export const settingKeys = (pending: object = {}): string[] =>
  Object.keys(pending).map((key) => `settings.updates.${key}`);

/** Why the host's JSON parser refuses a field of `body`, with the column that it had reached. */
function fieldError(body: string, key: string, value: unknown): string | undefined {
  const after = (text: string): number => body.indexOf(text) + text.length;
  if (!FIELDS.includes(key))
    return `unknown field \`${key}\`, expected one of \`${FIELDS.join('`, `')}\` at line 1 column ${after(`"${key}"`)}`;
  if (value === null) return undefined;
  const [json, type] = [JSON.stringify(value), TYPES[key] ?? 'string'];
  const column = after(`"${key}":${json}`);
  if (typeof value !== type) {
    const found = typeof value === 'number' ? `integer \`${json}\`` : `${typeof value} ${json}`;
    return `invalid type: ${found}, expected a ${type} at line 1 column ${column}`;
  }
  if (key !== 'version-lock' || typeof value !== 'string' || value === 'latest' || semver.valid(value))
    return undefined;
  return `Unable to deserialize into FriendlyVersion: Invalid version string '${value}' at line 1 column ${column + 1}`;
}

/** The settings that a PATCH changes, or its refusal. A null changes nothing. */
export function parsePatch(body: string): Partial<Settings> | Reply {
  const fields = Object.entries((JSON.parse(body) as { updates?: object }).updates ?? {});
  const error = fields.map(([key, value]) => fieldError(body, key, value)).find(Boolean);
  if (error) return [400, `Json deserialize error: ${error}`, 'text/plain; charset=utf-8'];
  return Object.fromEntries(fields.filter(([, value]) => value !== null));
}

export function lockdownReply(route: string, tx: string): Reply {
  const notADirectory = 'Not a directory (os error 20)';
  const errors: Record<string, string> = {
    'GET /settings': `get_prefix 'settings.updates' for Live: Data store integrity violation at ${DATASTORE}/live: Live datastore missing`,
    'PATCH /settings': `Failure in setting metadata.: IO error on '${DATASTORE}/pending/${tx}/settings/updates': ${notADirectory}`,
  };
  const listing = `commit: Error listing datastore keys: IO error for operation on ${DATASTORE}/pending: ${notADirectory}`;
  return [500, `Data store error during ${errors[route] ?? listing}`];
}
