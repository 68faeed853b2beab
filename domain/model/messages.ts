/** What crosses Temporal. Inputs only name a node or an attempt; what may be done to it is read from Kubernetes. */
import { isRecord } from '../lib/json.js';
import { isNodeName } from './names.js';
import { needsPerson, PHASES, REASONS, type NodeStatus, type Reason } from './reasons.js';
import { oneLine, plainLines } from '../lib/text.js';

export const NODE_WORKFLOW = 'updateNode';
export const FLEET_WORKFLOW = 'steerFleet';
export const RETRY_SIGNAL = 'retry';
export const WAKE_SIGNAL = 'wake';
export const REPORT_SIGNAL = 'report';
export const STATUS_QUERY = 'status';

/** How soon a dead worker's steps go to another. */
export const HEARTBEAT = { everyMs: 1000, timeoutMs: 8000 };

export type HookStage = 'beforeDrain' | 'afterUncordon';

export interface NodeRef {
  nodeName: string;
}

export interface AttemptRef extends NodeRef {
  /** The name of its NodeUpdate. */
  id: string;
}

/** Names the hook that the workflow takes to be next. If the attempt's record says otherwise, nothing runs. */
export interface HookRef extends AttemptRef {
  stage: HookStage;
  name: string;
}

/** What a node's workflow shows. */
export interface WorkflowDisplay extends NodeStatus {
  targetVersion?: string;
  /** Absent while no pool is configured. */
  pool?: string;
}

export type NextStep =
  | { step: 'wait' }
  | { step: 'stage'; version: string }
  | { step: 'update'; version: string; attempt: AttemptRef; hooks: Record<HookStage, string[]>; rebootOnly?: boolean }
  | { step: 'afterUncordon'; version: string; attempt: AttemptRef; hooks: string[] }
  | { step: 'done'; shown: WorkflowDisplay };

export interface FleetReport {
  /** Changes seldom, and each change is worth a line of history. */
  headline: string;
  /** The first of the nodes that were just given a slot. */
  admitted: string[];
  phases: Record<string, number>;
  /** Notifications wait to be sent. */
  hasNotices?: true;
}

export const SEARCH_ATTRIBUTES = {
  GantryNode: 'KEYWORD',
  GantryPhase: 'KEYWORD',
  GantryReason: 'KEYWORD',
  GantryTargetVersion: 'KEYWORD',
  GantryStuck: 'BOOL',
  GantryPool: 'KEYWORD',
} as const;

export type SearchAttribute =
  { key: { name: string; type: 'KEYWORD' }; value: string } | { key: { name: string; type: 'BOOL' }; value: boolean };

export const NO_REASON = 'None';

export function searchAttributes(
  nodeName: string,
  { phase, reason, targetVersion, pool }: WorkflowDisplay,
): SearchAttribute[] {
  const keyword = (name: keyof typeof SEARCH_ATTRIBUTES, value: string): SearchAttribute => ({
    key: { name, type: 'KEYWORD' },
    value,
  });
  return [
    keyword('GantryNode', nodeName),
    keyword('GantryPhase', phase),
    keyword('GantryReason', reason ?? NO_REASON),
    keyword('GantryTargetVersion', targetVersion ?? NO_REASON),
    { key: { name: 'GantryStuck', type: 'BOOL' }, value: needsPerson(reason) },
    ...(pool ? [keyword('GantryPool', pool)] : []),
  ];
}

/** Anyone who reaches Temporal can send anything, and a handler that throws would wedge its workflow. */
export function readDisplay(payload: unknown): WorkflowDisplay | undefined {
  if (!isRecord(payload) || typeof payload.message !== 'string') return undefined;
  const phase = PHASES.find((known) => known === payload.phase);
  const reason = Object.keys(REASONS).find((known) => known === payload.reason) as Reason | undefined;
  const targetVersion = typeof payload.targetVersion === 'string' ? oneLine(payload.targetVersion, 128) : undefined;
  const pool = typeof payload.pool === 'string' ? oneLine(payload.pool, 64) : undefined;
  return phase && { phase, reason, targetVersion, pool, message: plainLines(payload.message) };
}

/** The web UI opens on a workflow's input, so that has the status, with a line of the message in each string. */
export interface NodeInput extends NodeRef {
  shown?: Omit<WorkflowDisplay, 'message'> & { message: string[] };
}

export const inputShowing = (nodeName: string, { phase, reason, message, ...rest }: WorkflowDisplay): NodeInput => ({
  // The web UI shows only the first lines without scrolling.
  shown: { reason, message: message.split('\n'), phase, ...rest },
  nodeName,
});

export function displayIn({ shown }: Partial<NodeInput>): WorkflowDisplay | undefined {
  return readDisplay({ ...shown, message: Array.isArray(shown?.message) ? shown.message.join('\n') : undefined });
}

export function readFleetReport(payload: unknown): FleetReport | undefined {
  if (!isRecord(payload) || typeof payload.headline !== 'string') return undefined;
  const { admitted, phases } = payload;
  const counts = Object.entries(isRecord(phases) ? phases : {}).filter(
    (entry): entry is [string, number] => PHASES.some((phase) => phase === entry[0]) && typeof entry[1] === 'number',
  );
  return {
    headline: oneLine(payload.headline, 400),
    admitted: Array.isArray(admitted) ? admitted.filter(isNodeName) : [],
    phases: Object.fromEntries(counts),
    hasNotices: payload.hasNotices === true || undefined,
  };
}
