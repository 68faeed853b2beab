import { expect, test } from '@jest/globals';
import { X509Certificate } from 'node:crypto';
import { DAY } from '../domain/lib/time.js';
import { paths } from '../kube/paths.js';
import { interpose, memoryFleet } from '../test/memory.js';
import { keepCertificate, keepClaim } from './bundled-temporal.js';

const NAME = 'gantry-temporal.gantry.svc';
const SECRET = paths.secrets('gantry', 'gantry-temporal-tls');
const CLAIM = paths.claims('gantry', 'gantry-temporal');

async function issued() {
  const { fleet, worker: apiserver, cli: replica } = await memoryFleet([]);
  fleet.now = Date.now();
  await keepCertificate(apiserver, NAME);
  const change = (data) => fleet.api.handle('PATCH', SECRET, { body: { data } });
  return { fleet, apiserver, replica, change, files: () => fleet.api.handle('GET', SECRET).data };
}

test('the certificate is for both ends of a connection, and is signed by a CA that it is not', async () => {
  const { files } = await issued();
  const [ca, leaf] = ['ca.crt', 'tls.crt'].map((name) => new X509Certificate(atob(files()[name])));
  expect([ca.ca, leaf.ca, leaf.checkIssued(ca), leaf.checkHost(NAME)]).toEqual([true, false, true, NAME]);
  expect(leaf.keyUsage).toEqual(['1.3.6.1.5.5.7.3.1', '1.3.6.1.5.5.7.3.2']);
});

const LEAF = ['tls.crt', 'tls.key'];

test.each([
  ['before half of its life', ({ fleet }) => (fleet.now += 180 * DAY), []],
  ['after half of its life', ({ fleet }) => (fleet.now += 183 * DAY), LEAF],
  ['long after it has expired', ({ fleet }) => (fleet.now += 3650 * DAY), LEAF],
  ['without its key', ({ change }) => change({ 'tls.key': null }), LEAF],
  ['under another CA', async ({ change }) => change({ 'tls.crt': (await issued()).files()['tls.crt'] }), LEAF],
  ["without the CA's key", ({ change }) => change({ 'ca.key': null }), ['ca.crt', 'ca.key', ...LEAF]],
])('what is renewed for a certificate %s', async (_name, meanwhile, renewed) => {
  const scene = await issued();
  await meanwhile(scene);
  const before = scene.files();
  await keepCertificate(scene.apiserver, NAME);
  const changed = Object.entries(scene.files()).filter(([name, pem]) => pem !== before[name]);
  expect(changed.map(([name]) => name).sort()).toEqual(renewed);
});

test("a replica does not overwrite the other's new CA", async () => {
  const { apiserver, replica, change } = await issued();
  change(null);
  interpose(apiserver, 'PATCH', /gantry-temporal-tls/, () => keepCertificate(replica, NAME));
  await expect(keepCertificate(apiserver, NAME)).rejects.toMatchObject({ code: 409 });
});

const asking = (storage, storageClassName) => ({ resources: { requests: { storage } }, storageClassName });

test.each([
  ['a bound claim grows', 'disk', asking('16Gi'), asking('16Gi', 'gp2')],
  ['a bound claim does not shrink', 'disk', asking('500Mi'), asking('8Gi', 'gp2')],
  ['a bound claim is never replaced', 'disk', asking('8Gi', 'gp3'), asking('8Gi', 'gp2')],
  ['a pending claim gets another class', undefined, asking('8Gi', 'gp3'), asking('8Gi', 'gp3')],
  ['a pending claim keeps the default class', undefined, asking('8Gi'), asking('8Gi', 'gp2')],
])('%s', async (_name, volumeName, wanted, expected) => {
  const { fleet, worker } = await memoryFleet([]);
  await keepClaim(worker, { ...asking('8Gi', 'gp2'), volumeName });
  await keepClaim(worker, wanted);
  await keepClaim(worker, wanted);
  expect(fleet.api.handle('GET', CLAIM).spec).toEqual({ ...expected, volumeName });
});
