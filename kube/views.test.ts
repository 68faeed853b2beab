import { expect, test } from '@jest/globals';
import { NOW } from '../lab/memory/fixtures.js';
import { HOUR, iso, MINUTE } from '../domain/lib/time.js';
import { nodeView, podView } from './views.js';

test.each([
  ['true', iso(NOW), Infinity],
  ['4h', iso(NOW), NOW + 4 * HOUR],
  ['1h30m', iso(NOW), NOW + 90 * MINUTE],
  ['+.5h250ms', iso(NOW), NOW + 30 * MINUTE + 250],
  ['2000µs', iso(NOW), NOW + 2],
  ['4h', undefined, Infinity],
  ...['false', 'False', '', '0', '0s'].map((mark) => [mark, iso(NOW), undefined]),
  ...['True', 'yes', '-1h', '4', '1d', '4 h'].map((mark) => [mark, iso(NOW), Infinity]),
])('do-not-disrupt: %j on a pod started at %s', (mark, startTime, expected) => {
  const pod = { metadata: { annotations: { 'karpenter.sh/do-not-disrupt': mark } }, status: { startTime } };
  expect(podView(pod).protectedUntil).toBe(expected);
});

test.each([
  ['apps/v1', 'StatefulSet', false],
  ['batch/v1', 'Job', false],
  ['v1', 'ReplicationController', false],
  ['apps.kruise.io/v1beta1', 'StatefulSet', true],
  ['longhorn.io/v1beta2', 'InstanceManager', true],
])('whether a pod of %s %s is run by an operator', (apiVersion, kind, expected) => {
  expect(podView({ metadata: { ownerReferences: [{ apiVersion, kind, controller: true }] } }).operated).toBe(expected);
});

test('a pod that its operator ties to a node by name comes back despite a cordon', () => {
  const managedFields = [{ manager: 'longhorn-manager', fieldsV1: { 'f:spec': { 'f:nodeName': {} } } }];
  expect([managedFields, []].map((fields) => podView({ metadata: { managedFields: fields } }).ignoresCordon)).toEqual([
    true,
    false,
  ]);
});

test.each([
  ['karpenter.sh/disrupted', true],
  ['karpenter.sh/disruption', true],
  ['ToBeDeletedByClusterAutoscaler', true],
  ['aws-node-termination-handler/scheduled-maintenance', true],
  ['DeletionCandidateOfClusterAutoscaler', false],
  ['karpenter.sh/unregistered', false],
  ['node.kubernetes.io/unreachable', false],
])('whether a node with the taint %s is leaving', (key, expected) => {
  expect(nodeView({ spec: { taints: [{ key }] } }).leaving !== undefined).toBe(expected);
});
