/** Makes a fleet state where there is none, from what the history says. */
import { iso } from '../lib/time.js';
import type { NodeView } from '../model/cluster.js';
import { asked, pausesOf, withdraw } from '../model/directives.js';
import { record, type Entry } from '../model/events.js';
import { newRelease, parseState, releaseKey, shortUid, type FleetState, type Release } from '../model/fleet-state.js';
import { withHaltLifted } from '../release/halts.js';
import { AUTOMATIC } from '../release/rollbacks.js';
import { dropFromAborts } from './instructions.js';

function replay(draft: FleetState, entry: Entry, nodes: Map<string, NodeView>, spares: string[]): void {
  const { time: at, event, pool, from = '', to = '', variant = '', by, reason = '', lifts } = entry;
  const signed = { by: by ?? 'Gantry', why: reason, at };
  const releaseOf = (version: string): Release => (draft.releases[releaseKey(variant, version)] ??= newRelease(at));
  const node = nodes.get(entry.node ?? '');
  const uid = node && node.createdAt <= Date.parse(at) ? shortUid(node.uid) : undefined;
  const approvals = asked(draft, 'approval').filter(({ version }) => version === to);

  if (event === 'Halted') releaseOf(to).halt = { at, evidence: reason, workloads: [] };
  else if (event === 'RolledBack')
    releaseOf(from).rollback = { to, by: by ?? AUTOMATIC, at, spares: by || spares.length === 0 ? undefined : spares };
  else if (event === 'Resumed' && to && lifts !== 'doubt')
    draft.releases[releaseKey(variant, to)] = withHaltLifted(releaseOf(to), at);
  else if (event === 'Paused' || (event === 'Resumed' && (lifts ?? 'pause') === 'pause')) {
    withdraw(draft, pausesOf(draft, pool));
    if (event === 'Paused') draft.directives.push({ kind: 'pause', ...signed, pool });
  } else if (event === 'Approved') draft.directives.push({ kind: 'approval', ...signed, pool, version: to });
  else if (event === 'ApprovalWithdrawn')
    withdraw(
      draft,
      approvals.filter((one) => !pool || (one.pool ?? pool) === pool),
    );
  else if (event === 'Aborted' && uid && from !== to)
    draft.directives.push({ kind: 'abort', ...signed, nodes: { [uid]: { from, to } } });
  else if (event === 'Retried' && uid) dropFromAborts(draft, (one) => one === uid);
  else if (event === 'Reinstalled') draft.directives = [];
}

export interface Traces {
  entries: Entry[];
  /** This installation has run before, or its history is damaged. Otherwise it is a new one. */
  isLost: boolean;
  nodes: NodeView[];
  /** The pools that an automatic rollback leaves to a person. */
  spares: string[];
}

/** A new installation keeps only the halts and rollbacks of an earlier one. */
export function recoveredState({ entries, isLost, nodes, spares }: Traces, now: number): FleetState {
  const [state, byName] = [parseState(), new Map(nodes.map((node) => [node.name, node]))];
  for (const entry of entries) replay(state, entry, byName, spares);
  const time = iso(now);
  if (isLost) {
    state.lostAt = time;
    record(state, now, { time, event: 'StateLost', detail: 'Entries that were still waiting in it are lost.' });
  } else if (entries.length > 0) {
    state.directives = [];
    record(state, now, { time, event: 'Reinstalled', detail: 'Halts and rollbacks are carried over.' });
  }
  return state;
}
