import { expect, test } from '@jest/globals';
import { outOfOrder, tooManyOutInPool, withoutLeave } from './pools.js';
import { outsideWindow } from './steps.js';
import { allowancesOf } from './values.js';
import { withExpedites } from './expedites.js';

const HOUR = 3_600_000;
const NOW = Date.parse('2027-01-06T12:00:00Z');
const VALUES = allowancesOf({
  rollout: { maxConcurrent: 9 },
  pools: [
    { name: 't', selector: 'pool=t', rollout: { canary: { soak: '1h' } } },
    {
      name: 'g',
      selector: 'pool=g',
      after: ['t'],
      schedule: { windows: [{ start: '22:00', duration: '1h' }] },
      rollout: { maxConcurrent: 2, oneZoneAtATime: true, approval: 'required' },
    },
  ],
});
const under = (pool) => [VALUES.forNode({ pool })];
const saying = (words) => (words ? [expect.stringContaining(words)] : []);
const move = { name: 'g1', to: '1.10.0', skipsTrial: false };
const peer = (name, { zone = 'a', ago, ...fields } = {}) => ({
  name,
  labels: { pool: name[0], 'topology.kubernetes.io/zone': zone },
  labelled: true,
  exists: true,
  out: true,
  undisturbed: true,
  arrivals: new Map(ago === undefined ? [] : [['1.10.0', NOW - ago]]),
  ...fields,
});

test.each([
  ['within its limit', [peer('g2'), peer('t1', { zone: 'b' })], ''],
  ['past its limit', [peer('g2'), peer('g3')], 'no free slot'],
  ['in a second zone', [peer('g2', { zone: 'b' })], 'another zone'],
])('a cordon in a pool, %s', (_name, others, words) => {
  expect(tooManyOutInPool(peer('g1'), [peer('g1'), ...others], under('g'))).toEqual(saying(words));
});

test.each([
  ['is empty', [], false],
  ['has not taken the version', [peer('t1', { undisturbed: false })], true],
  ['still soaks', [peer('t1', { ago: HOUR - 1 })], true],
  ['has soaked', [peer('t1', { ago: HOUR })], false],
  ['has a node that is due', [peer('t1', { ago: HOUR }), peer('t2')], true],
  ['has a node that has stepped aside', [peer('t1', { ago: HOUR }), peer('t2', { undisturbed: false })], false],
])('a cordon while the earlier pool %s', (_name, peers, broken) => {
  expect(outOfOrder(move, peers, NOW, under('g'))).toEqual(saying(broken && 'before the earlier pools'));
});

test.each([
  [{ approvals: [{ version: '1.10.0' }], poolPauses: [{ pool: 't' }] }, ''],
  [{ approvals: [{ version: '1.10.0', pool: 't' }] }, 'without approval'],
  [{ approvals: [{ version: '1.10.0', pool: 'g' }], poolPauses: [{ pool: 'g' }] }, 'pause of its pool'],
])('a cordon under %j', (state, words) => {
  expect(withoutLeave(move, state, under('g'))).toEqual(saying(words));
});

test('each pool has its own window', () => {
  expect(['t', 'g'].map((pool) => outsideWindow('a', NOW, NOW, under(pool)).length)).toEqual([0, 1]);
});

test.each([
  ['none', [], 'closed 1'],
  ['one for all', [{ maxConcurrent: { count: 3 } }], 'open 1'],
  ['one for the pool', [{ pool: 'a', maxConcurrent: { count: 3 } }], 'open 3'],
  ['one for another node', [{ nodes: ['other'], maxConcurrent: { count: 3 } }], 'closed 1'],
  ['one for other labels', [{ selector: 'pool=b' }], 'closed 1'],
])('what expedites allow in a frozen pool with a limit of its own: %s', (_name, expedites, expected) => {
  const schedule = { freezes: [{ from: '1970-01-01', until: '1970-01-02' }] };
  const own = allowancesOf({
    schedule,
    pools: [{ name: 'a', selector: 'pool=a', rollout: { maxConcurrent: 1 } }],
  }).forPool('a');
  const { mayCordonAt, nodesOut } = withExpedites(own, expedites, { name: 'a1', labels: { pool: 'a' } });
  expect(`${mayCordonAt(0) ? 'open' : 'closed'} ${nodesOut(10)}`).toBe(expected);
});
