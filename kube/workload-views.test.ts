import { expect, test } from '@jest/globals';
import { podView } from './views.js';
import { deploymentView, jobView, needsOf, serviceView, webhooksView } from './workload-views.js';

const asking = (cpu, fields) => ({ resources: { requests: { cpu } }, ...fields });

test('requests add up as the scheduler counts them', () => {
  const spec = {
    containers: [asking('500m', { ports: [{ hostPort: 80 }, { containerPort: 81 }] }), asking('1')],
    initContainers: [asking('1'), asking('250m', { restartPolicy: 'Always' })],
    overhead: { memory: '1Ki' },
  };
  expect(needsOf('shop', spec, false).requests).toEqual({ pods: 1, cpu: 1.75, memory: 1024, 'host port 80/TCP': 1 });
  expect(needsOf('shop', { ...spec, initContainers: [asking('4')] }, false).requests.cpu).toBe(4);
});

test.each([
  [{ replicas: 1 }, 0, 1],
  [{ replicas: 10 }, 2, 3],
  [{ replicas: 10, strategy: { rollingUpdate: { maxUnavailable: 4, maxSurge: '0%' } } }, 4, 0],
  [{ replicas: 3, strategy: { type: 'Recreate' } }, 3, 0],
])('a Deployment with %j may lose %d pods and add %d', (spec, maxUnavailable, maxSurge) => {
  expect(deploymentView({ spec })).toMatchObject({ maxUnavailable, maxSurge });
});

const onDisruption = (action) => ({ action, onPodConditions: [{ type: 'DisruptionTarget' }] });
const onExit = (action, operator, ...values) => ({ action, onExitCodes: { operator, values } });

test.each([
  [[], 2],
  [[onDisruption('Ignore')], Infinity],
  [[onDisruption('FailJob')], 0],
  [[onExit('FailJob', 'In', 42)], 2],
  [[onExit('FailJob', 'NotIn', 42), onDisruption('Ignore')], 0],
  [[onExit('Ignore', 'In', 137)], 2],
])('a Job with the failure rules %j has %d retries', (rules, retries) => {
  expect(jobView({ spec: { backoffLimit: 3, podFailurePolicy: { rules } }, status: { failed: 1 } }).retries).toBe(
    retries,
  );
});

test.each([
  ['Fail', '', 'nodes', 'UPDATE', [true]],
  [undefined, '*', '*/*', '*', [true]],
  ['Fail', '', 'pods/eviction', 'CREATE', [true]],
  ['Fail', '', 'pods/exec', 'CONNECT', [false]],
  ['Fail', 'cert-manager.io', '*/*', 'CREATE', [false]],
  ['Ignore', '', 'pods', 'CREATE', []],
])('whether a webhook that would %s for "%s" %s %s is vital', (failurePolicy, group, resource, operation, expected) => {
  const rules = [{ apiGroups: [group], resources: [resource], operations: [operation] }];
  const { webhooks } = webhooksView({ webhooks: [{ failurePolicy, rules, clientConfig: { service: {} } }] });
  expect(webhooks.map(({ vital }) => vital)).toEqual(expected);
});

test("a load balancer's targets are read as people type them", () => {
  const annotations = { 'service.beta.kubernetes.io/aws-load-balancer-target-node-labels': 'role=edge, zone = a' };
  expect(serviceView({ metadata: { annotations }, spec: { type: 'LoadBalancer' } }).balances).toEqual({
    role: 'edge',
    zone: 'a',
  });
  expect(serviceView({ metadata: { annotations }, spec: { type: 'NodePort' } }).balances).toBeUndefined();
});

test('a detached pod still belongs to its ReplicaSet', () => {
  const annotations = { 'gantry.bottlerocket.aws/pod-template-hash': 'abc' };
  expect(podView({ metadata: { namespace: 'shop', generateName: 'web-abc-', annotations } })).toMatchObject({
    workload: 'shop/ReplicaSet/web-abc',
    detachedHash: 'abc',
  });
});
