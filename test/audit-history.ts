/** Histories for the report's tests. */
import { DAY, HOUR, iso, MINUTE } from '../domain/lib/time.js';

export const START = Date.UTC(2027, 0, 1);
export const HOSTILE = '=cmd|" <img src=x onerror=alert(1)> </td><script>alert(2)</script>';

export const on = (day, event, fields) => ({ time: iso(START + day * DAY), event, ...fields });

/** A release every two weeks, with a canary pool and a large one, in which each node is also replaced every week. */
export function busyHistory(nodes, days) {
  const entries = [];
  const add = (at, event, fields) =>
    at < START + days * DAY && entries.push({ time: iso(at), event, variant: 'aws-k8s-1.34', ...fields });
  const versionAt = (at) => `1.${10 + Math.max(0, Math.ceil((at - START - DAY) / (14 * DAY)))}.0`;
  for (let at = START + DAY; at < START + days * DAY; at += 14 * DAY) {
    const to = versionAt(at + 1);
    add(at, 'ReleaseSeen', { to, deadlines: { test: 3 * DAY, prod: 3 * DAY } });
    add(at + DAY, 'Approved', { to, pool: 'prod', by: 'ann', verified: true, reason: HOSTILE });
  }
  for (let index = 0; index < nodes; index++) {
    const pool = index < nodes / 10 ? 'test' : 'prod';
    const lagMs = (pool === 'test' ? HOUR : DAY) + Math.round((index / nodes) * 24 * 60) * MINUTE;
    for (let joined = START, life = 0; joined < START + days * DAY; life++) {
      const [node, left] = [`ip-10-${index}-${life}`, START + (life + 1) * 7 * DAY - (index % 7) * DAY + HOUR];
      const [from, to] = [versionAt(joined - lagMs), versionAt(left - lagMs)];
      add(joined, 'Joined', { node, pool, to: from });
      const releasedAt = START + DAY + 14 * DAY * (Number(to.split('.')[1]) - 11);
      if (from !== to) add(releasedAt + lagMs, 'Updated', { node, pool, from, to });
      add(left, 'Left', { node, pool, from: to, reason: 'It was deleted.' });
      joined = left;
    }
  }
  add(START + 3 * DAY, 'Paused', { by: HOSTILE, reason: HOSTILE });
  entries.sort((a, b) => Date.parse(a.time) - Date.parse(b.time));
  return { entries, startedAt: iso(START), dropped: 0, damage: [] };
}
