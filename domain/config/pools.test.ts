import { expect, test } from '@jest/globals';
import { HOUR, MINUTE } from '../lib/time.js';
import { parseConfig } from './index.js';
import { policiesOf } from './policies.js';

const policyFor = (yaml, labels, attempt) => policiesOf({ current: parseConfig(yaml) }).policyFor({ labels, attempt });

const TWO = 'pools: [{name: gpu, selector: gpu}, {name: big, selector: "size in (l, xl)"}]';

test.each([
  ['without pools', '', { gpu: 'a100' }, undefined, 'default'],
  ['that one selector matches', TWO, { size: 'xl' }, undefined, 'big'],
  ['that two match', TWO, { size: 'xl', gpu: 'a100' }, undefined, 'gpu'],
  ['that none matches', TWO, { size: 's' }, undefined, 'default'],
  ['that was cordoned in another', TWO, { size: 'xl' }, { pool: 'gpu', stage: { is: 'Evicting' } }, 'gpu'],
  ['that has only a slot in another', TWO, { size: 'xl' }, { pool: 'gpu', stage: { is: 'Granted' } }, 'big'],
  ['that was cordoned in one that is gone', TWO, { size: 'xl' }, { pool: 'old', stage: { is: 'Evicting' } }, 'big'],
  ['behind a default pool', 'pools: [{name: default}, {name: gpu, selector: gpu}]', { gpu: '' }, undefined, 'gpu'],
])('the pool of a node %s', (_name, yaml, labels, attempt, pool) => {
  expect(policyFor(yaml, labels, attempt).pool).toBe(pool);
});

test('a pool inherits every key that it does not set, at any depth, and its lists replace', () => {
  const yaml = `
    updates: {deny: [1.2.3]}
    rollout: {maxConcurrent: 4, canary: {nodes: 3, soak: 1h}}
    drain: {timeout: 5m}
    hooks: {beforeDrain: [{name: a, url: "http://a"}], afterUncordon: [{name: b, cronJob: ops/b}]}
    pools:
      - name: gpu
        selector: gpu
        after: default
        updates: {deny: []}
        rollout: {canary: {soak: 2h}, maxConcurrent: }
        drain:
        hooks: {beforeDrain: []}`;
  expect(policyFor(yaml, { gpu: '' })).toMatchObject({
    after: ['default'],
    updates: { deny: [] },
    rollout: { maxConcurrent: { count: 4 }, canary: { nodes: 3, soak: 2 * HOUR } },
    drain: { timeout: 5 * MINUTE },
    hooks: { beforeDrain: [], afterUncordon: [{ name: 'b', timeout: 10 * MINUTE }] },
  });
});

test("a pool's own keys win over Brupop's, which the other pools inherit", () => {
  const yaml = `
    max_concurrent_updates: 5
    exclude_from_lb_wait_time_in_sec: 60
    scheduler_cron_expression: "* * 2 * * *"
    pools: [{name: a, selector: a, rollout: {maxConcurrent: 1}, drain: {loadBalancerWait: 0s}, schedule: {windows: []}}, {name: b, selector: b}]`;
  const facts = ({ rollout, drain, schedule }) => [
    rollout.maxConcurrent.count,
    drain.loadBalancerWait,
    !!schedule.cron,
  ];
  expect([{ a: '' }, { b: '' }].map((labels) => facts(policyFor(yaml, labels)))).toEqual([
    [1, 0, false],
    [5, MINUTE, true],
  ]);
});

test.each([
  [
    '{name: a, selector: b, rollout: {maxConcurent: 1}}',
    'pool a: pools[0].rollout.maxConcurent is not a setting; did you mean pools[0].rollout.maxConcurrent?',
  ],
  ['{name: a, selector: b, maxConcurrent: 1}', 'did you mean pools[0].rollout.maxConcurrent?'],
  ['{name: a, selector: b, clusterName: x}', 'did you mean clusterName, outside the pool?'],
  ['{name: a, selector: b, drain: {timeout: soon}}', 'pool a: pools[0].drain.timeout is "soon"; allowed: a duration'],
  ['{name: a, selector: {pool: gpu}}', 'pool a: pools[0].selector is {"pool":"gpu"}; allowed: a label selector'],
  ['{selector: b}', 'pools[0].name is missing'],
  [
    '{name: a, selector: a, after: c}, {name: b, selector: b, after: a}, {name: c, selector: c, after: b}',
    'cycle: a after c after b after a',
  ],
])('the pools %s are refused', (pools, cause) => {
  expect(() => parseConfig(`pools: [${pools}]`)).toThrow(cause);
});

test('a doubt about a pool names it, and one that it inherits is told once', () => {
  const window = '{windows: [{start: "1:00", duration: 10m}]}';
  expect(parseConfig(`pools: [{name: a, selector: a, schedule: ${window}}]`).warnings).toEqual([
    expect.stringMatching(/^pool a: a window lasts 10m/),
  ]);
  expect(parseConfig(`{schedule: ${window}, pools: [{name: a, selector: a}]}`).warnings).toHaveLength(1);
});

test('a comment does not swallow the pools of a file with carriage returns for line breaks', () => {
  expect(parseConfig('schedule: # nights\r  windows: []\rpools: [{name: a, selector: a}]\r').hasPools).toBe(true);
});
