import { expect, test } from '@jest/globals';
import { parseConfig } from '../../domain/config/index.js';
import { helm, render } from './render.js';

const pool = (name, fields) => ({ name, selector: `pool=${name}`, ...fields });
const before = (...beforeDrain) => ({ hooks: { beforeDrain } });

test.each([
  [[pool('a'), pool('a')], /two pools are named a/],
  [[pool('a', { after: 'b' })], /pool a: after names b, which is no pool/],
  [[pool('a', { after: ['a'] })], /cycle: a\b/],
  [
    [pool('z', { after: ['b'] }), pool('a', { after: ['b', 'default'] }), pool('b', { after: ['a'] })],
    /cycle: [ab](, | after )[ab]/,
  ],
  [[pool('a', { selector: 'pool in a' })], /pool a: .*selector is "pool in a"/],
  [[pool('a', { selector: 'pool in (a b)' })], /pool a: .*selector is/],
  [[pool('a', { selector: 'a/b/c=d' })], /pool a: .*selector is/],
  [[{ name: null, selector: 'a' }], /name/],
  [[{ name: 'a' }], /pool a: selector is/],
  [[pool('default')], /takes no selector/],
  [Array.from({ length: 33 }, (_, index) => pool(`p${index}`)), /32/],
  [[pool('a', { drain: { timeout: 30 } })], /drain.timeout/],
  [[pool('a', { schedule: { timeZone: 'Europe/Londen' } })], /pool a: .*timeZone is "Europe\/Londen"/],
  [[pool('a', { rollout: { gate: { query: 'up' } } })], /pool a: rollout.gate/],
  [[pool('a', before({ name: 'h' }))], /pool a: the hook h in hooks.beforeDrain has neither/],
  [[pool('a', before({ name: 'h', url: 'http://h', cronJob: 'a/b' }))], /has both url and cronJob/],
  [[pool('a', before({ name: 'h', url: 'http://h' }, { name: 'h', url: 'http://i' }))], /is there twice/],
  [[pool('a', before({ name: 'h', cronJob: 'no-namespace' }))], /cronJob/],
  [[pool('a', before({ name: 'h', url: 'me:s3cret@h' }))], /^(?![^]*s3cret)[^]*an http or https URL/],
])('the chart and the worker both refuse these pools (case %#)', (pools, cause) => {
  expect(helm({ pools })).toMatchObject({ status: 1, stderr: expect.stringMatching(cause) });
  expect(() => parseConfig(JSON.stringify({ pools }))).toThrow(cause);
});

test.each([
  { pools: null, hooks: null },
  { hooks: { beforeDrain: null, afterUncordon: [{ name: 1, url: 'http://h', timeout: null }] } },
  {
    pools: [
      { name: 'default', after: 'a' },
      pool('a', { after: null, rollout: null, drain: { timeout: null }, hooks: { beforeDrain: null } }),
    ],
  },
  {
    pools: [
      pool('a', {
        selector: ' a in (b, c), !d,e != f ',
        updates: { deny: '1.2.3' },
        rollout: { maxConcurrent: '10 %' },
      }),
    ],
  },
])('the chart passes on %j as the worker would read it', (values) => {
  expect(render(values).config().pools).toEqual(parseConfig(JSON.stringify(values)).pools);
});

test('the worker gets the rights and the Secrets that any pool needs, and no others', () => {
  const rights = ({ objects }) =>
    objects.flatMap(({ kind, metadata }) =>
      /Binding/.test(kind) && /hooks|override/.test(metadata.name) ? `${metadata.name} ${metadata.namespace}` : [],
    );
  expect(rights(render({ pools: [pool('a', before({ name: 'h', url: 'http://h' }))] }))).toEqual([]);
  const chart = render({
    ...before({ name: 'h', cronJob: 'ops/silence' }),
    drain: { crashLoopOverride: { namespaces: ['shop'] } },
    pools: [
      pool('a', {
        hooks: {
          afterUncordon: [
            { name: 'h', cronJob: 'kafka/sync' },
            { name: 'i', url: 'http://i', secretName: 'ops' },
          ],
        },
      }),
      pool('b', {
        drain: { crashLoopOverride: { enabled: true } },
        rollout: { gate: { url: 'http://p', query: 'up', secretName: 'prom' } },
      }),
    ],
  });
  expect(rights(chart).sort()).toEqual(['gantry-crashloop-override shop', 'gantry-hooks kafka', 'gantry-hooks ops']);
  const { projected } = chart
    .find('Deployment', 'gantry-worker')
    .spec.template.spec.volumes.find(({ name }) => name === 'secrets');
  expect(projected.sources.map(({ secret }) => secret.items[0].path)).toEqual(['ops/token', 'prom/token']);
});
