import { expect, test } from '@jest/globals';
import { aSnapshot, NOW } from '../../lab/memory/fixtures.js';
import { iso } from '../lib/time.js';
import { record } from '../model/events.js';
import { plan } from '../fleet/plan.js';
import { nodeNotices, withEventsTold } from './notices.js';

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

test.each([
  ['still awaits its try', { blockedSince: iso(NOW), untried: { isMisconfigured: false } }, []],
  ['will get no try after all', {}, ['DrainBlocked']],
])('what is told of a drain that looked blocked, and %s', (_name, fields, reasons) => {
  const blocked = { phase: 'Blocked', reason: 'DrainBlocked' };
  const snapshot = aSnapshot({ nodes: [{ name: 'a', status: { ...blocked, blockedSince: iso(NOW) } }] });
  const nodes = plan(snapshot).nodes.map((one) => ({ ...one, status: blocked, blockedSince: undefined, ...fields }));
  expect(nodeNotices(snapshot, { nodes }).map(({ reason }) => reason)).toEqual(reasons);
});
