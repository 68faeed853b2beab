import { expect, test } from '@jest/globals';
import { aSnapshot, NOW } from '../../lab/memory/fixtures.js';
import { iso, MINUTE, SECOND } from '../lib/time.js';
import { record } from '../model/events.js';
import { plan } from '../fleet/plan.js';
import { Bursts } from './bursts.js';
import { withEventsTold, noticeBody } from './notices.js';

const release = { variant: 'v', to: '1.10.0' };

test.each([
  ['a pause', { event: 'Paused' }, ['FleetPaused']],
  ['its end', { event: 'Resumed', lifts: 'pause' }, ['FleetResumed']],
  ['the pause of a pool', { event: 'Paused', pool: 'kafka' }, ['FleetPaused kafka']],
  ['the end of that', { event: 'Resumed', lifts: 'pause', pool: 'kafka' }, ['FleetResumed kafka']],
  ['a rollback', { event: 'RolledBack', variant: 'v', from: '1.10.0', to: '1.9.0' }, ['RollbackStarted 1.10.0']],
  ['a lifted halt', { event: 'Resumed', lifts: 'halt', ...release }, ['FleetResumed 1.10.0']],
  ['a lifted doubt', { event: 'Resumed', lifts: 'doubt', ...release }, []],
  ['an approval', { event: 'Approved', ...release }, []],
])('%s goes to the history, and is told at most once', (_name, event, expected) => {
  const snapshot = aSnapshot({ nodes: [] });
  record(snapshot.state, NOW, { time: iso(NOW), by: 'ops', ...event });
  const { state, notices } = withEventsTold(snapshot, plan(snapshot));
  expect(notices.map(({ event, pool, version }) => `${event} ${pool ?? version ?? ''}`.trim())).toEqual(expected);
  expect(state.history.entries).toMatchObject([event]);
  expect(withEventsTold({ ...snapshot, state }, plan({ ...snapshot, state })).notices).toEqual([]);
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
