/** Puts notices into the outbox, folds those about many nodes into few, and words them for the webhook. */
import { lines, plainLines } from '../lib/text.js';
import { DAY, HOUR, iso, MINUTE, SECOND } from '../lib/time.js';
import type { Letter, Notice } from '../model/outbox.js';
import { MAX_NAMED } from './notices.js';

/** A notice waits this long for others with its reason. */
const GATHER_MS = 3 * SECOND;
/** A fault of the whole fleet shows node by node, as each host checks. After this many messages, a reason has to rest. */
const FREE_MESSAGES = 3;
const REST_MS = 2 * MINUTE;
const FORGET_MESSAGES_AFTER_MS = 15 * MINUTE;
const REPEAT_AFTER_MS = HOUR;
/** The fleet state has to stay small. */
const KEPT = { bytes: 150_000, ms: DAY };

/** What has been put into the outbox lately. Losing this only repeats a notice. */
export interface Recent {
  /** By node and reason. */
  toldAt: Map<string, number>;
  messages: { reason?: string; dueAt: number }[];
}

export const nothingRecent = (): Recent => ({ toldAt: new Map(), messages: [] });

function nextMessageAt({ messages }: Recent, { reason }: Notice, now: number): number {
  const earlier = messages.filter((one) => one.reason === reason);
  const dueAt = Math.max(
    now + GATHER_MS,
    earlier.length >= FREE_MESSAGES ? Number(earlier.at(-1)?.dueAt) + REST_MS : 0,
  );
  messages.push({ reason, dueAt });
  return dueAt;
}

/** The third node with one reason makes one letter of them all. */
function withNodeNotice(outbox: Letter[], letter: Letter, recent: Recent, now: number): Letter[] {
  const { notice } = letter;
  const open = outbox.filter(
    (one) => one.notice.node && one.notice.reason === notice.reason && Date.parse(one.dueAt) > now,
  );
  const [first] = open;
  const dueAt = first?.dueAt ?? iso(nextMessageAt(recent, notice, now));
  if (!first || (open.length < 2 && !first.folded)) return [...outbox, { ...letter, dueAt }];
  const { count, nodes } = first.folded ?? { count: open.length, nodes: open.map((one) => String(one.notice.node)) };
  const folded = { count: count + 1, nodes: [...nodes, String(notice.node)].slice(0, MAX_NAMED) };
  return [...outbox.filter((one) => !open.includes(one)), { ...first, id: letter.id, folded }];
}

/** News of the whole fleet is rare and matters most, so the oldest about single nodes makes room first. */
function withinLimits(outbox: Letter[], now: number): Letter[] {
  const kept = outbox.filter(({ at }) => now - Date.parse(at) < KEPT.ms);
  while (Buffer.byteLength(JSON.stringify(kept)) > KEPT.bytes)
    kept.splice(
      Math.max(
        0,
        kept.findIndex(({ notice }) => notice.node),
      ),
      1,
    );
  return kept;
}

/** `dropped` counts the letters that were too old, or found no room. */
export function withNotices(
  before: Letter[],
  notices: Notice[],
  earlier: Recent,
  now: number,
): { outbox: Letter[]; recent: Recent; dropped: number } {
  if (notices.length + before.length === 0) return { outbox: before, recent: earlier, dropped: 0 };
  const recent = {
    toldAt: new Map(earlier.toldAt.entries().filter(([, at]) => now - at <= REPEAT_AFTER_MS)),
    messages: earlier.messages.filter(({ dueAt }) => now - dueAt < FORGET_MESSAGES_AFTER_MS),
  };
  const all = notices.reduce((outbox, { text, ...facts }, index) => {
    const notice = { ...facts, text: plainLines(text) };
    const letter = { id: `${now.toString(36)}-${index}`, at: iso(now), dueAt: iso(now), notice };
    const key = `${notice.node} ${notice.reason}`;
    if (!notice.node) return [...outbox, letter];
    if (recent.toldAt.has(key)) return outbox;
    recent.toldAt.set(key, now);
    return withNodeNotice(outbox, letter, recent, now);
  }, before);
  const outbox = withinLimits(all, now);
  return { outbox, recent, dropped: all.length - outbox.length };
}

function noticeIn({ notice, folded }: Letter): Notice {
  if (!folded) return notice;
  const [{ event, reason, version, text }, nodes] = [notice, folded.nodes.toSorted()];
  const names = nodes.slice(0, 10).join(', ') + (folded.count > 10 ? ` and ${folded.count - 10} more` : '');
  const heading = `${folded.count} nodes need attention (${reason}): ${names}. For example:`;
  return { event, reason, version, nodes, text: lines(heading, text) };
}

export function noticeBody(letter: Letter, format: string, clusterName: string): object {
  const notice = noticeIn(letter);
  if (format !== 'slack') return { source: 'gantry', id: letter.id, clusterName, time: letter.at, ...notice };
  // Slack reads <...> as a link or a mention even where formatting is off.
  const escaped = `Gantry${clusterName && ` (${clusterName})`}: ${notice.text}`
    .replaceAll('&', '&amp;')
    .replaceAll('<', '&lt;')
    .replaceAll('>', '&gt;');
  return { text: escaped, mrkdwn: false, parse: 'none', unfurl_links: false };
}
