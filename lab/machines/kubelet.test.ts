import { afterEach, expect, test } from '@jest/globals';
import { BEHAVIOUR, Kubelet } from './kubelet.js';
import { DEFAULT_OPTIONS } from './site.js';
import { eventually } from '../support/wait.js';

const BOOTED_AT = '2027-01-06T12:00:00.000Z';
let kubelet;
afterEach(() => kubelet.halt());

/** Boots a kubelet that finds one pod, and returns the statuses that it reports. */
function boot({ behaviour = 'healthy', containers = [{ name: 'app' }], status, before = () => undefined }) {
  const reported = [];
  const admin = { patch: async (_path, body) => reported.push(body.status) };
  const options = { ...DEFAULT_OPTIONS, podStartMs: 1, stalePodsMs: 1 };
  const host = { bootedAt: BOOTED_AT, before, programFor: () => undefined };
  kubelet = new Kubelet({ namespace: 'gantry', options, plane: { admin } }, host);
  const metadata = { namespace: 'shop', annotations: { [BEHAVIOUR]: behaviour } };
  kubelet.sync({ name: 'pod', uid: 'uid', metadata, spec: { containers }, status }, true);
  return reported;
}

const summary = ({ conditions, containerStatuses: [{ state, restartCount }] }) =>
  `${state.waiting?.reason ?? Object.keys(state)} ${restartCount} Ready=${conditions[0].status}`;

test('a new pod has no restart', async () => {
  const reported = boot({});
  await eventually('the report', () => reported.length);
  expect(reported.map(summary)).toEqual(['running 0 Ready=True']);
});

test('a pod that rode through a reboot is stale for a moment, and then every container has one more restart', async () => {
  const refresh = Promise.withResolvers();
  const steps = [];
  const reported = boot({
    containers: [{ name: 'app' }, { name: 'proxy' }],
    status: { phase: 'Running', containerStatuses: [{ restartCount: 2 }, { restartCount: 2 }] },
    before: (step) => (steps.push(step), step === 'refreshPod' ? refresh.promise : undefined),
  });
  await eventually('the kubelet to come to the pod', () => steps.includes('refreshPod') || reported.length);
  expect(reported).toEqual([]);
  refresh.resolve();
  await eventually('the reports', () => reported.length === 2);
  expect(reported.map(summary)).toEqual(['running 3 Ready=False', 'running 3 Ready=True']);
  const lastState = { terminated: { exitCode: 255, reason: 'Unknown', finishedAt: BOOTED_AT } };
  expect(reported[1].containerStatuses).toMatchObject([0, 1].map(() => ({ restartCount: 3, lastState })));
});

test.each([
  ['without a probe is Ready between crashes', undefined, 'True'],
  ['with a probe is never Ready', { tcpSocket: { port: 80 } }, 'False'],
])('a crashlooper %s', async (_name, readinessProbe, ready) => {
  const reported = boot({ behaviour: 'crashloop', containers: [{ name: 'app', readinessProbe }] });
  await eventually('four crashes', () => reported.length >= 8, 20_000);
  expect(reported.slice(4, 8).map(summary)).toEqual([
    `running 4 Ready=${ready}`,
    'CrashLoopBackOff 104 Ready=False',
    `running 105 Ready=${ready}`,
    'CrashLoopBackOff 105 Ready=False',
  ]);
});
