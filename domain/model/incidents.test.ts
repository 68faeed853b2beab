import { expect, test } from '@jest/globals';
import { aPod, aSnapshot, NOW } from '../../lab/memory/fixtures.js';
import { Incidents, subjectOf } from './incidents.js';

test.each([
  ['report-29987291', 'report'],
  ['batch-wbnln', 'batch'],
  ['build-12-test', 'build'],
  ['s3-sync-29987291', 's3-sync'],
  ['migrate', 'migrate'],
])('the Job %s belongs to the family %s', (name, family) => {
  expect(subjectOf(aPod('x', { longRunning: false, workload: `shop/Job/${name}` }))).toBe(`shop/Job/${family}-*`);
});

test('a crash that also makes a pod unready is one lapse', () => {
  const incidents = new Incidents();
  const restarts = [{ count: 1 }];
  const states = [{}, { ready: false }, { ready: false, restarts }, { restarts }].map((fields) =>
    aPod('a', { nodeName: 'n', ...fields }),
  );
  states.forEach((pod, index) => incidents.notePod(pod, states[index - 1], NOW + index));
  expect(incidents.lapses.of('uid-a')).toEqual([NOW + 1]);
});

test.each([
  [undefined, ['outage', 'reboots']],
  ['gantry', []],
  ['other', []],
])('what is remembered of a node that is cordoned by %s, goes down and boots', (cordonedBy, subjects) => {
  const { nodes, incidents } = aSnapshot({ nodes: [{ name: 'n', cordonedBy }] });
  const before = nodes.get('n');
  incidents.noteNode({ ...before, ready: false }, before, NOW);
  incidents.noteNode({ ...before, bootId: 'another' }, { ...before, ready: false }, NOW);
  expect(incidents.ofNodes.of('n').map(({ subject }) => subject)).toEqual(subjects);
});
