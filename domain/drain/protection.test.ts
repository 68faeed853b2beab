import { expect, test } from '@jest/globals';
import { protection } from './pods.js';
import { cluster, draining } from '../../test/web-cluster.js';

const ofJob = { workload: 'shop/Job/train', longRunning: false, ofJob: { indexFailures: 0 } };
const job = (retries, retriesPerIndex = Infinity) => ({ jobs: [{ key: 'shop/Job/train', retries, retriesPerIndex }] });

test("two drains do not share a Job's last retry", () => {
  const snapshot = cluster({
    on: [
      ['a', ofJob],
      ['b', ofJob],
    ],
    around: job(1),
    ...draining({ a: 2, b: 1 }),
  });
  const { drain } = snapshot.policyFor({ labels: {} });
  expect(snapshot.pods.all().map((pod) => protection(snapshot, pod, drain))).toEqual([undefined, 'noRetry']);
});

test.each([
  ['a bare pod', [{ workload: undefined }], {}, 'noController'],
  ['a bare pod that is safe to evict', [{ workload: undefined, safeToEvict: true }], {}, undefined],
  ["a Job's last try", [ofJob], job(0), 'noRetry'],
  ['a Job with a retry', [ofJob], job(1), undefined],
  ['a Job with one retry for two pods', [ofJob, ofJob], job(1), 'noRetry'],
  ["an index's last try", [{ ...ofJob, ofJob: { indexFailures: 1 } }], job(9, 1), 'noRetry'],
  ['a Job that is not known', [ofJob], {}, 'noRetry'],
  ["a Job's pod that has long failed to start", [{ ...ofJob, phase: 'Pending' }], job(0), undefined],
  ['a runner that is not safe to evict', [{ longRunning: false, safeToEvict: false }], {}, 'notSafeToEvict'],
  ['a server that says the same', [{ safeToEvict: false }], {}, undefined],
])('the protection of %s', (_name, pods, around, expected) => {
  const snapshot = cluster({ on: pods.map((fields) => ['a', fields]), around });
  const { drain } = snapshot.policyFor({ labels: {} });
  const [pod] = snapshot.pods.all();
  expect(protection(snapshot, pod, drain)).toBe(expected);
  expect(protection(snapshot, { ...pod, mayGoDown: true }, drain)).toBeUndefined();
});
