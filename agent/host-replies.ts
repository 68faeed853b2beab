/** Reads the host's JSON, which its OpenAPI file describes wrongly. Unknown fields and values are let through. */
import { isRecord } from '../domain/lib/json.js';
import { oneLine } from '../domain/lib/text.js';
import { type HostSettings } from '../domain/protocol/index.js';

export interface Os {
  version: string;
  variant: string;
  arch: string;
}

export interface UpdateStatus {
  state: string;
  available: string[];
  chosen?: string;
  /** What the host claims is on the spare partition. */
  staging?: string;
  /** False is the only sign of an update that was activated outside the API. */
  activeBootsNext: boolean;
  last?: { type: string; ok: boolean; timestamp: string; stderr: string };
}

const at = (value: unknown, ...path: string[]): unknown =>
  path.reduce((parent, key) => (isRecord(parent) ? parent[key] : undefined), value);

const optionalText = (value: unknown): string | undefined => (typeof value === 'string' ? value : undefined);

function parse(body: string, what: string): { json: unknown; text: (...path: string[]) => string } {
  let json: unknown;
  try {
    json = JSON.parse(body);
  } catch {
    throw new Error(`the host's ${what} is not JSON`);
  }
  const text = (...path: string[]): string => {
    const value = optionalText(at(json, ...path));
    if (value === undefined) throw new Error(`the host's ${what} has no ${path.join('.')}`);
    return value;
  };
  return { json, text };
}

export function parseOs(body: string): Os {
  const { text } = parse(body, 'OS information');
  return { version: text('version_id'), variant: text('variant_id'), arch: text('arch') };
}

export function parseUpdateStatus(body: string): UpdateStatus {
  const { json, text } = parse(body, 'update status');
  const available = at(json, 'available_updates');
  if (!Array.isArray(available)) throw new Error("the host's update status has no available_updates");
  return {
    state: text('update_state'),
    available: available.filter((version) => typeof version === 'string'),
    chosen: optionalText(at(json, 'chosen_update', 'version')),
    staging: optionalText(at(json, 'staging_partition', 'image', 'version')),
    activeBootsNext: at(json, 'active_partition', 'next_to_boot') !== false,
    last: at(json, 'most_recent_command')
      ? {
          type: text('most_recent_command', 'cmd_type'),
          ok: text('most_recent_command', 'cmd_status') === 'Success',
          timestamp: text('most_recent_command', 'timestamp'),
          stderr: optionalText(at(json, 'most_recent_command', 'stderr')) ?? '',
        }
      : undefined,
  };
}

export function parseSettings(body: string): HostSettings {
  const { json } = parse(body, 'settings');
  return {
    versionLock: optionalText(at(json, 'updates', 'version-lock')) ?? 'latest',
    ignoreWaves: at(json, 'updates', 'ignore-waves') === true,
  };
}

/** The version that a successful prepare really wrote, which only its stderr tells. */
export const writtenVersion = (stderr: string): string | undefined => /Starting update to v?(\S+)/.exec(stderr)?.[1];

/** The updater repeats a long URL and names the cause last, so the repeats go before the end is cut off. */
export function failureText(stderr: string): string {
  const line = oneLine(stderr, Infinity);
  if (line === oneLine(line)) return line;
  let urls = 0;
  return oneLine(line.replace(/https?:\/\/[^\s')]+/g, (url) => (urls++ === 0 ? url : '…')));
}
