import { expect, test } from '@jest/globals';
import { aHost, aSnapshot, NOW } from '../../lab/memory/fixtures.js';
import { HOUR, iso } from '../lib/time.js';
import { inputsFor } from './inputs.js';
import { borrowSettings, chooseVersion } from './versions.js';

const someInputs = (fixture) => inputsFor(aSnapshot(fixture), { labels: {} });
const available = ['1.11.0', '1.10.0', '1.9.0', '1.8.0'];
const seen = (hoursAgo) => ({ firstSeenAt: iso(NOW - hoursAgo * HOUR) });
const releases = { 'aws-k8s-1.34/1.11.0': seen(1), 'aws-k8s-1.34/1.10.0': seen(48) };
const rolledBack = { 'aws-k8s-1.34/1.11.0': { ...seen(1), rollback: { to: '1.10.0', by: 'ops', at: iso(NOW) } } };
const borrowed = (value, original) => ({ versionLock: { value, original } });

test.each([
  ['follows the host, ordering versions as numbers', {}, {}, { target: '1.11.0' }],
  ['is current on the newest', {}, { version: '1.11.0', chosen: undefined }, {}],
  ['follows the host down from a withdrawn release', {}, { version: '1.12.0' }, { target: '1.11.0' }],
  ["respects the owner's lock", {}, { versionLock: 'v1.9.0' }, { reason: 'VersionLocked', awaited: '1.11.0' }],
  ["follows the owner's lock to another version", {}, { versionLock: '1.10.0' }, { target: '1.10.0' }],
  ['does not mind a lock on the newest', {}, { version: '1.11.0', versionLock: 'v1.11.0' }, {}],
  [
    'pins the newest allowed release when the choice is denied',
    { deny: ['1.11.0'] },
    {},
    { target: '1.10.0', lock: '1.10.0' },
  ],
  ['and when it is too young', { minReleaseAge: '1d' }, {}, { target: '1.10.0', lock: '1.10.0' }],
  [
    'waits when every newer one is too young',
    { minReleaseAge: '3d' },
    {},
    { reason: 'ReleaseTooYoung', awaited: '1.11.0' },
  ],
  [
    'waits when every newer one is denied',
    { deny: ['1.11.0', '1.10.0'] },
    {},
    { reason: 'ReleaseDenied', awaited: '1.11.0' },
  ],
  ['follows a pin down', { version: '1.8.0' }, {}, { target: '1.8.0', lock: '1.8.0' }],
  [
    "puts a pin over the owner's lock",
    { version: '1.10.0' },
    { versionLock: 'v1.9.0' },
    { target: '1.10.0', lock: '1.10.0' },
  ],
  ['keeps the lock on a pin that it runs', { version: '1.9.0' }, {}, { lock: '1.9.0' }],
  [
    'says when it cannot see a pin',
    { version: '2.0.0' },
    {},
    { lock: '2.0.0', reason: 'PinNotVisible', awaited: '2.0.0' },
  ],
])('a node %s', (_name, updates, facts, expected) => {
  const inputs = someInputs({ nodes: [], values: { updates }, state: { releases } });
  const { obstacle, ...choice } = chooseVersion(inputs, aHost({ available, chosen: '1.11.0', ...facts }), undefined);
  expect({ ...choice, reason: obstacle?.reason }).toEqual(expected);
});

test('a rollback ignores release age and a pin on the bad version, and denies that version afterwards', () => {
  const inputs = someInputs({
    nodes: [],
    values: { updates: { minReleaseAge: '30d', version: '1.11.0' } },
    state: { releases: rolledBack },
  });
  expect(chooseVersion(inputs, aHost({ available, version: '1.11.0' }), undefined)).toEqual({
    target: '1.10.0',
    lock: '1.10.0',
    rollback: true,
  });
  expect(chooseVersion(inputs, aHost({ available, version: '1.10.0' }), undefined).obstacle.reason).toBe(
    'ReleaseDenied',
  );
});

test("a lock that Gantry set is not taken for the owner's", () => {
  const host = aHost({ available, versionLock: 'v1.10.0' });
  expect(chooseVersion(someInputs({ nodes: [] }), host, borrowed('v1.10.0', 'latest'))).toEqual({ target: '1.11.0' });
});

test.each([
  ['borrows nothing unasked', undefined, 'latest', undefined, undefined],
  ['records the original', '1.10.0', 'v1.9.0', undefined, borrowed('v1.10.0', 'v1.9.0')],
  ['keeps it when the pin moves', '1.11.0', 'v1.10.0', borrowed('v1.10.0', 'latest'), borrowed('v1.11.0', 'latest')],
  ['asks for it back', undefined, 'v1.10.0', borrowed('v1.10.0', 'latest'), borrowed('latest', 'latest')],
  [
    'asks even if the host has not shown the pin yet',
    undefined,
    'latest',
    borrowed('v1.10.0', 'latest'),
    borrowed('latest', 'latest'),
  ],
  ['lets go once the host shows it', undefined, 'latest', borrowed('latest', 'latest'), undefined],
])('borrowing the lock: %s', (_name, lock, versionLock, held, expected) => {
  expect(borrowSettings({ lock }, aHost({ versionLock }), held)).toEqual(expected);
});
