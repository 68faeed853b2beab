import { expect, test } from '@jest/globals';
import { NOW } from '../../lab/memory/fixtures.js';
import { iso, MINUTE, SECOND } from '../lib/time.js';
import { parseState } from '../model/fleet-state.js';
import { Bursts } from './bursts.js';
import { fleetNotices, noticeBody } from './notices.js';

const at = iso(NOW);
const pause = { pause: { by: 'ops', why: 'incident', at } };
const poolPause = { poolPauses: [{ ...pause.pause, pool: 'kafka' }] };
const release = (fields) => ({ releases: { 'v/1.10.0': { firstSeenAt: at, ...fields } } });
const halt = { halt: { at, evidence: 'it failed.', workloads: [] } };
const rollback = { rollback: { to: '1.9.0', by: 'ops', at } };

test.each([
  ['a pause', {}, pause, ['FleetPaused']],
  ['its end', pause, {}, ['FleetResumed']],
  ['the pause of a pool', {}, poolPause, ['FleetPaused']],
  ['the end of that', poolPause, {}, ['FleetResumed']],
  ['a pause that goes on', pause, pause, []],
  ['a rollback by a person', release(halt), release({ ...halt, ...rollback }), ['RollbackStarted']],
  ['a rollback that takes the place of a halt', release(halt), release(rollback), ['RollbackStarted']],
  ['a lifted halt', release(halt), release({}), ['FleetResumed']],
])('%s is told once, although the planner did not write it', (_name, first, second, events) => {
  const look = (fields, told) => {
    const state = parseState(JSON.stringify({ format: 1, ...fields, told }));
    return fleetNotices(state, { state, nodes: [], halts: [] }, NOW);
  };
  const [upgraded, changed] = [look(first), look(second, look(first).told)];
  expect([upgraded.notices, changed.notices.map(({ event }) => event), look(second, changed.told).notices]).toEqual([
    [],
    events,
    [],
  ]);
});

test('every format names the cluster, as text', () => {
  const notice = { event: 'FleetPaused', text: 'x' };
  expect(noticeBody(notice, 'json', 'prod', NOW).clusterName).toBe('prod');
  expect(noticeBody(notice, 'slack', '<!here>', NOW).text).toBe('Gantry (&lt;!here&gt;): x');
});

function messagesFor(count, everyMs) {
  const [bursts, sent] = [new Bursts(), []];
  for (let now = 0, added = 0; now < 20 * MINUTE; now += SECOND) {
    for (; added < count && added * everyMs <= now; added++)
      for (const text of ['first', 'repeat']) bursts.add({ node: `n${added}`, reason: 'AgentSilent', text }, now);
    sent.push(...bursts.due(now));
  }
  return sent;
}

test.each([
  ['one node', 1, 0, 1],
  ['two nodes, which keep their own messages', 2, 0, 2],
  ['ninety at once', 90, 0, 1],
  ['a hundred within ten minutes', 100, 6 * SECOND, 8],
])('a fault on %s', (_name, count, everyMs, messages) => {
  const sent = messagesFor(count, everyMs);
  expect([sent.length, sent.flatMap(({ node, nodes }) => nodes ?? node).length]).toEqual([messages, count]);
});
