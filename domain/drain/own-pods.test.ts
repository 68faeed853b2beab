import { expect, test } from '@jest/globals';
import { aPod, aSnapshot, NOW } from '../../lab/memory/fixtures.js';
import { iso } from '../lib/time.js';
import { cordonLabelChange, strayPods } from './own-pods.js';

const LABEL = 'gantry.bottlerocket.aws/cordon-seen';
const labels = { 'app.kubernetes.io/name': 'gantry', 'app.kubernetes.io/component': 'temporal' };
const seen = { labels: { [LABEL]: `${NOW / 1000}` } };
const cordoned = { cordonedBy: 'other', cordonedAt: NOW - 1000 };

function ask(question, { a, b, pod, ...fixture }) {
  const pods = [aPod('temporal', { namespace: 'gantry', labels, nodeName: 'a', createdAt: NOW, ...pod })];
  const snapshot = aSnapshot({
    nodes: [
      { name: 'a', ...a },
      { name: 'b', ...b },
    ],
    pods,
    ...fixture,
  });
  return question(snapshot, snapshot.nodes.get('a'));
}

test.each([
  ["a stranger's cordon", { a: cordoned }, `${NOW / 1000}`],
  ['the same, once labelled', { a: { ...cordoned, ...seen } }, undefined],
  ["Gantry's own cordon", { a: { cordonedBy: 'gantry' } }, undefined],
  ['a cordon that was lifted', { a: seen }, null],
  ['a Gantry that runs outside the cluster', { a: cordoned, pod: { namespace: 'shop' } }, undefined],
  [
    'an uninstall',
    { a: { ...cordoned, ...seen }, state: { pause: { by: 'helm', why: '', at: iso(NOW), leaving: true } } },
    null,
  ],
])('the label for %s', (_name, fixture, expected) => {
  expect(ask(cordonLabelChange, fixture)?.labels[LABEL]).toBe(expected);
});

test.each([
  ['that landed between the cordon and its label', {}, 1],
  ['that was there before the cordon', { pod: { createdAt: NOW - 2000 } }, 0],
  ['that came after the label, having nowhere else to go', { pod: { createdAt: NOW + 2000 } }, 0],
  ['whose replacement could not be told from it yet', { now: NOW + 1500 }, 0],
  ['with no other node in service', { b: cordoned }, 0],
  ['that is an agent', { pod: { nodeBound: true } }, 0],
  ['on a node without the label', { a: cordoned }, 0],
])("whether to move a pod of Gantry's %s", (_name, fixture, count) => {
  expect(ask(strayPods, { a: { ...cordoned, ...seen }, now: NOW + 5000, ...fixture })).toHaveLength(count);
});
