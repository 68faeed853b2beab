import { expect, test } from '@jest/globals';
import { aSnapshot } from '../../lab/memory/fixtures.js';
import { plan } from '../fleet/plan.js';
import { overview } from '../report/overview.js';

const approved = (name, selector = `pool=${name}`) => ({ name, selector, rollout: { approval: 'required' } });
const hooked = (name) => ({
  name,
  selector: `pool=${name}`,
  hooks: { beforeDrain: [{ name: 'x', url: 'http://x.invalid' }] },
});
const plain = (name, more) => ({ name, selector: `pool=${name}`, ...more });

test.each([
  ['two letters swapped', [approved('prod')], { pool: 'prdo' }, 'held'],
  ['a letter missing', [hooked('kafka')], { pool: 'kafk' }, 'held'],
  ['another case', [approved('prod')], { pool: 'PROD' }, 'held'],
  ['a slip in the key', [approved('prod')], { pol: 'prod' }, 'held'],
  ['a slip in a key that only has to exist', [approved('gpu', 'nvidia.com/gpu')], { 'nvida.com/gpu': '1' }, 'held'],
  [
    'a slip in one of two labels',
    [approved('db', 'tier=db,env in (live,canary)')],
    { tier: 'db', env: 'lvie' },
    'held',
  ],
  ['a slip, and a second label that does not match', [approved('db', 'tier=db,env=live')], { env: 'lvie' }, 'warned'],
  [
    'a slip for a pool that follows another',
    [plain('test'), plain('prod', { after: ['test'] })],
    { pool: 'prd' },
    'held',
  ],
  ['no label, where every pool needs approval', [approved('a'), approved('b')], {}, 'held'],
  ['no label, where every pool has hooks', [hooked('a'), hooked('b')], {}, 'held'],
  ['no label, beside a single guarded pool', [approved('gpu')], {}, 'warned'],
  ['another value, beside a guarded pool', [hooked('kafka')], { pool: 'web' }, 'warned'],
  ['a slip for a pool that guards nothing', [plain('web')], { pool: 'wbe' }, 'free'],
  ['a slip, where the default pool is listed', [approved('prod'), { name: 'default' }], { pool: 'prdo' }, 'free'],
])('a node with %s', (_name, pools, labels, expected) => {
  const snapshot = aSnapshot({ nodes: [{ name: 'a', labels }], values: { pools } });
  const isHeld = plan(snapshot).nodes[0].status.reason === 'NoPool';
  const isWarned = overview(snapshot).warnings.some((one) => one.startsWith('No pool selects a,'));
  expect(isHeld ? 'held' : isWarned ? 'warned' : 'free').toBe(expected);
});

test('a pool that a slip has emptied still holds later pools back', () => {
  const nodes = [
    { name: 'a', labels: { pool: 'tset' } },
    { name: 'b', labels: { pool: 'prod' } },
  ];
  const { nodes: planned } = plan(
    aSnapshot({ nodes, values: { pools: [plain('test'), plain('prod', { after: ['test'] })] } }),
  );
  expect(planned.map(({ status }) => status.reason)).toEqual(['NoPool', 'AwaitingPool']);
});
