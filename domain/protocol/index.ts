/**
 * What an agent and the apiserver say to each other. DaemonSets upgrade late, so within one version fields are only
 * added, and both sides ignore the ones they do not know. The agent loads this file, so it imports no package.
 */
import { isRecord } from '../lib/json.js';

/** Raised whenever the workers come to rely on something new in the agent. */
export const AGENT_VERSION = 3;
export const REPORT_PATH = '/v1/report';
export const ORDERS_PATH = '/v1/orders';

/** Below the 60 s after which many load balancers drop an idle connection. */
export const LONG_POLL_MS = 50_000;
export const DEFAULT_CHECK_INTERVAL_MS = 600_000;
export const MAX_REPORT_BYTES = 16 * 1024;
export const MAX_LISTED_RELEASES = 200;

/** The two host settings that Gantry may borrow. */
export interface HostSettings {
  versionLock?: string;
  ignoreWaves?: boolean;
}

export interface HostFacts extends HostSettings {
  bootId: string;
  version: string;
  variant: string;
  arch: string;
  /** The last update check. Absent until the first one after the agent starts. */
  check?: { ok: boolean; error?: string };
  /** Releases whose wave has reached this host, newest first, older ones included. */
  available: string[];
  chosen?: string;
  /** The version on the spare partition. */
  staged?: string;
  /** Whether any reboot would install the staged version. */
  armed: boolean;
  /** The interval that the agent works to. It learns of a change sooner or later than those who read this. */
  checkIntervalMs?: number;
  /** Its `AGENT_VERSION`. Agents before Gantry 0.3.0 send none. */
  agentVersion?: number;
}

export type Action = 'check' | 'stage' | 'activate' | 'disarm' | 'reboot';

export interface Command {
  id: string;
  action: Action;
  version: string;
  /** The command is void on any other boot. */
  bootId: string;
  issuedAt: string;
  expiresAt: string;
}

export const RESULT_STATES = ['running', 'done', 'failed', 'superseded'] as const;

export interface CommandResult {
  id: string;
  /** `superseded`: the repository no longer offers the commanded version as the host's choice. */
  state: (typeof RESULT_STATES)[number];
  error?: string;
}

export interface Report {
  host: HostFacts;
  result?: CommandResult;
}

/** A command as the agent gets it: with time to live, so that its expiry does not depend on the host's clock. */
export interface Order extends Pick<Command, 'id' | 'version' | 'bootId'> {
  action: string;
  ttlMs: number;
}

export interface Orders {
  /** Changes when the rest does. The agent sends it back as `seen` to wait for the next change. */
  revision: string;
  command?: Order;
  settings: HostSettings;
  checkIntervalMs: number;
  logLevel: string;
  /** The shadow holds no report of a current agent. */
  reportWanted: boolean;
}

function expectFields(value: unknown, path: string, types: Record<string, string>): Record<string, unknown> {
  if (!isRecord(value)) throw new Error(`malformed reply: ${path} is not an object`);
  for (const [key, type] of Object.entries(types)) {
    if (!type.split(' or ').includes(typeof value[key])) {
      throw new Error(`malformed reply: ${path}.${key} is not a ${type}`);
    }
  }
  return value;
}

export function parseOrders(body: unknown): Orders {
  const orders = expectFields(body, 'orders', { revision: 'string', checkIntervalMs: 'number', logLevel: 'string' });
  expectFields(orders.settings, 'settings', {
    versionLock: 'string or undefined',
    ignoreWaves: 'boolean or undefined',
  });
  if (orders.command !== undefined) {
    const types = { id: 'string', action: 'string', version: 'string', bootId: 'string', ttlMs: 'number' };
    expectFields(orders.command, 'command', types);
  }
  return orders as unknown as Orders;
}

/** Version locks may be written with a `v`; versions never are. */
export const bareVersion = (text: string): string => text.replace(/^v/, '');

function isNewer(a: string, b: string): boolean {
  const [left = [], right = []] = [a, b].map((version) => version.split('.', 3).map((part) => parseInt(part)));
  return (left.map((part, index) => part - Number(right[index])).find((difference) => difference !== 0) ?? 0) > 0;
}

/** Whether the host's choice shows that its updater has yet to get the committed version-lock. Nothing else shows it. */
export function ignoresLock({ versionLock, version, available, chosen }: HostFacts): boolean {
  if (versionLock === undefined) return false;
  const lock = bareVersion(versionLock);
  if (lock !== 'latest') return chosen !== available.find((listed) => listed === lock && listed !== version);
  const [newest] = available;
  // A host that is ahead of its list stays there, unless its release was withdrawn.
  return chosen === undefined ? newest !== undefined && isNewer(newest, version) : chosen !== newest;
}
