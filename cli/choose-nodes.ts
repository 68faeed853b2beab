/** How a command is told which nodes it is about: by name, by the start of a name, by label or by pool. */
import { distance } from 'fastest-levenshtein';
import { isHeld } from '../domain/attempt/next.js';
import { findPool } from '../domain/config/policies.js';
import { matches, parseSelector } from '../domain/lib/selector.js';
import { oneLine, shortList } from '../domain/lib/text.js';
import type { Attempt } from '../domain/model/attempt.js';
import type { NodeView } from '../domain/model/cluster.js';
import { UsageError } from './output.js';
import type { Session } from './session.js';
import { LABEL_COMMAND } from '../domain/model/names.js';

export interface NodeFilter {
  selector?: string;
  pool?: string;
}

/** A whole name wins over a longer one that starts like it. */
export function resolveName(names: string[], typed: string): string {
  const spellings = [typed, typed.replace(/^(brs|node-update)-/, '')];
  const whole = spellings.find((name) => names.includes(name));
  if (whole) return whole;
  const started = names.filter((name) => spellings.some((start) => start !== '' && name.startsWith(start)));
  if (started.length === 1) return String(started[0]);
  if (started.length > 1)
    throw new UsageError(
      `"${typed}" is the start of ${started.length} names: ${shortList(started, 5)}; type more of it`,
    );
  const closeness = (known: string): number => (known.includes(typed) ? 0 : distance(typed, known));
  const nearest = names.toSorted((a, b) => closeness(a) - closeness(b)).slice(0, 3);
  throw new UsageError(
    `there is no node "${oneLine(typed, 80)}"${nearest.length > 0 ? `; the nearest names are ${nearest.join(', ')}` : ''}`,
  );
}

const nodeNames = ({ kube }: Session): string[] => kube.cache.cluster.nodes.all().map(({ name }) => name);

export const findNode = (session: Session, typed: string): NodeView =>
  session.kube.cache.cluster.nodes.get(resolveName(nodeNames(session), typed)) as NodeView;

export function expectPool({ fleetPolicy }: Session, name: string): string {
  if (findPool(fleetPolicy(), name)) return name;
  const known = fleetPolicy().pools.map(({ pool }) => pool);
  throw new UsageError(`there is no pool "${oneLine(name, 80)}"; allowed: ${known.join(', ')}`);
}

export const isFiltered = ({ selector, pool }: NodeFilter): boolean => selector !== undefined || pool !== undefined;

/** Undefined if neither flag is given. */
export function nodeFilter(
  session: Session,
  { selector, pool }: NodeFilter,
): ((node: NodeView) => boolean) | undefined {
  if (!isFiltered({ selector, pool })) return undefined;
  const parsed = selector === undefined ? {} : parseSelector(selector);
  if (!parsed)
    throw new UsageError(
      `-l is "${oneLine(String(selector), 80)}"; allowed: a label selector such as zone=a,tier in (b,c)`,
    );
  if (pool !== undefined) expectPool(session, pool);
  return (node) => matches(parsed, node.labels) && (pool === undefined || session.policyFor(node).pool === pool);
}

interface Candidates {
  /** What `--all` stands for, if the command has it. With `-l` or `--pool` it narrows them. */
  all?: () => string[];
  /** Deleted nodes that may still be chosen, by name or by pool. */
  gone?: Attempt[];
}

/** `-l` and `--pool` choose among the nodes that Gantry answers for. */
export function chooseNodes(
  session: Session,
  typed: string[],
  options: NodeFilter & { all?: boolean },
  { all, gone = [] }: Candidates = {},
): string[] {
  const filter = nodeFilter(session, options);
  if (typed.length > 0 === Boolean(filter ?? options.all))
    throw new UsageError(`either name nodes, or pass ${all ? '-l, --pool or --all' : '-l or --pool'}`);
  const known = [...new Set([...nodeNames(session), ...gone.map(({ node }) => node.name)])];
  if (typed.length > 0) return [...new Set(typed.map((name) => resolveName(known, name)))];
  const everyOne = options.all ? all?.() : undefined;
  if (!filter) return everyOne ?? [];
  const present = session.kube.cache.cluster.nodes
    .all()
    .filter((node) => (node.managed || isHeld(node)) && filter(node));
  const deleted = gone.filter(({ pool }) => pool === options.pool && options.selector === undefined);
  const selected = new Set([...present.map(({ name }) => name), ...deleted.map(({ node }) => node.name)]);
  if (selected.size === 0) throw new UsageError('no node that is labelled for Gantry matches');
  return [...selected].filter((name) => everyOne?.includes(name) ?? true).sort();
}

/** Names are stored one by one. */
const MAX_NAMES = 200;

/** For a command that is only about nodes with the opt-in label. */
export function chooseLabelled(session: Session, typed: string[], options: NodeFilter & { all?: boolean }): NodeView[] {
  if (typed.length > MAX_NAMES)
    throw new UsageError(`up to ${MAX_NAMES} nodes can be named; for more, use -l or --pool`);
  const { nodes } = session.kube.cache.cluster;
  const all = (): string[] => nodes.all().flatMap(({ name, managed }) => (managed ? name : []));
  const chosen = chooseNodes(session, typed, options, { all }).flatMap((name) => nodes.get(name) ?? []);
  const stranger = typed.length > 0 && chosen.find(({ managed }) => !managed);
  if (stranger)
    throw new UsageError(
      `${stranger.name} is not labelled for Gantry; to change that: ${LABEL_COMMAND.replace('NODE', stranger.name)}`,
    );
  if (chosen.length === 0) throw new UsageError('no node is labelled for Gantry');
  return chosen.filter(({ managed }) => managed);
}
