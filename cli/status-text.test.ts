import { expect, test } from '@jest/globals';
import { overview } from '../domain/report/overview.js';
import { HOUR, iso } from '../domain/lib/time.js';
import { anAttempt, aSnapshot, grantsFor, NOW } from '../lab/memory/fixtures.js';
import { statusText } from './status-text.js';

const shown = (phase, reason, message = '') => ({
  status: { phase, reason, message, since: iso(NOW - HOUR), target_version: '1.10.0' },
});
const text = (fixture, estimatedFinish) => statusText({ ...overview(aSnapshot(fixture)), estimatedFinish }, [], NOW);

test('the verdict comes first, then progress, then the nodes that need a person', () => {
  const nodes = [
    { name: 'a', host: { version: '1.10.0' }, ...shown('UpToDate') },
    { name: 'b', ...shown('Waiting', 'Queued', 'Waiting for a slot.') },
    { name: 'c', ...shown('Failed', 'StageFailed', 'disk \u001b[2Jfull\nNext: make room') },
    { name: 'd', status: { ...shown('UpToDate').status, reportedAt: iso(NOW - 2 * HOUR) } },
  ];
  expect(text({ nodes }, iso(NOW + 300_000)).split('\n')).toEqual([
    '2 nodes need attention.',
    'Progress: 1 of 4 up to date, 1 waiting, done in about 5m',
    'Windows:  always open',
    '',
    'NODE  VERSION  TARGET  PHASE     REASON       FOR',
    'c     1.9.0    1.10.0  Failed    StageFailed  1h',
    'd     1.9.0    1.10.0  Blocked   AgentSilent  2h',
    'b     1.9.0    1.10.0  Waiting   Queued       1h',
    'a     1.10.0           UpToDate               1h',
    '',
    'StageFailed: c',
    '  disk [2Jfull',
    '  Next: make room',
    '',
    'AgentSilent: d',
    '  The agent last reported at 2027-01-06T10:00:00Z.',
    '  Next: kubectl get pods -A -l app.kubernetes.io/component=agent --field-selector spec.nodeName=d',
    '',
    'More: gantry explain c',
  ]);
});

test('1,000 nodes fit on a screen, with the stuck one on top', () => {
  const nodes = Array.from({ length: 1000 }, (_, index) => ({
    name: `node-${index}`,
    ...(index === 999 ? shown('Blocked', 'DrainBlocked', 'x') : shown('Waiting', 'Queued')),
  }));
  const lines = text({ nodes }).split('\n');
  expect(lines.length).toBeLessThan(40);
  expect(lines[5]).toMatch(/^node-999 /);
  expect(lines).toContain('... and 975 Queued (--all lists them)');
});

test('an empty fleet is told to label a node, but not while Gantry is stalled', () => {
  const stalled = { nodes: [], state: { unreadable: 'it is not JSON' } };
  expect([{ nodes: [] }, stalled].map((fixture) => text(fixture).includes('kubectl label node'))).toEqual([
    true,
    false,
  ]);
});

test('a pool is not done while the drain of one of its nodes is blocked', () => {
  const nodes = [{ name: 'a', attempt: anAttempt({ blockedBy: 'A PDB is shut.' }), cordonedBy: 'gantry' }];
  const values = { pools: [{ name: 'default' }] };
  expect(text({ nodes, values, state: { grants: grantsFor('a') } })).toMatch(/\ndefault +0 of 1 +1 DrainBlocked /);
});

test("one node's trouble is told once, however many messages quote it", () => {
  const trouble = 'shop/web-1 keeps crashing on a, and has done so for a while';
  const nodes = [
    { name: 'a', ...shown('Failed', 'NodeUnfit', `${trouble}.\nNext: gantry rollback`) },
    { name: 'b', ...shown('Waiting', 'AwaitingEvidence', `1.10.0 is in doubt.\n${trouble}.`) },
    { name: 'c', ...shown('Waiting', 'AwaitingCanary', `The canary is not healthy yet: ${trouble}.`) },
  ];
  expect(text({ nodes }).split(trouble)).toHaveLength(2);
});

test('a node whose published phase is behind counts its time from the reboot order, not from the cordon', () => {
  const attempt = anAttempt({ stage: { is: 'Rebooting' }, since: iso(NOW - HOUR), orderedAt: iso(NOW - 5000) });
  expect(text({ nodes: [{ name: 'a', attempt, ...shown('Draining') }] })).toMatch(/Rebooting +5s/);
});
