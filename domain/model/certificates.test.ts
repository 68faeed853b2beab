import { expect, test } from '@jest/globals';
import { aPod, aSnapshot, NOW } from '../../lab/memory/fixtures.js';
import { podsAwaitingCertificates } from './certificates.js';

const own = (component, fields) =>
  aPod(component, {
    namespace: 'gantry',
    labels: { 'app.kubernetes.io/name': 'gantry', 'app.kubernetes.io/component': component },
    ...fields,
  });

test.each([
  ['started before the apiserver was Ready', {}, {}, null, ['agent']],
  ['started in the same second', { createdAt: NOW }, {}, null, ['agent']],
  ['started after it', { createdAt: NOW + 1000 }, {}, null, []],
  ['has no Ready apiserver yet', {}, { ready: false }, null, []],
  ['has reported', {}, {}, {}, []],
  ['is stopping', { deletionAt: NOW }, {}, null, []],
])('the CA of an agent that %s', (_name, agent, apiserver, host, refreshed) => {
  const pods = [
    own('agent', { nodeName: 'a', workload: 'gantry/DaemonSet/gantry-agent', ...agent }),
    own('apiserver', { readyChangedAt: NOW, ...apiserver }),
  ];
  const cluster = aSnapshot({ nodes: [{ name: 'a', host }], pods });
  expect(podsAwaitingCertificates(cluster, 'gantry', true).map(({ name }) => name)).toEqual(refreshed);
});

test.each([
  ['is not Ready', { ready: false }, ['worker']],
  ['is Ready', {}, []],
  ['started after the apiserver', { ready: false, createdAt: NOW + 1000 }, []],
])('the certificate of a worker that %s', (_name, worker, refreshed) => {
  const pods = [own('worker', { nodeName: 'a', ...worker }), own('apiserver', { readyChangedAt: NOW })];
  const cluster = aSnapshot({ nodes: [{ name: 'a' }], pods });
  expect(podsAwaitingCertificates(cluster, 'gantry', false).map(({ name }) => name)).toEqual(refreshed);
});
