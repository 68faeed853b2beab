import { expect, test } from '@jest/globals';
import { planReuser, restAfter } from './timed-plan.js';

test.each([
  ['a cheap plan is made afresh', 10, 0, 2],
  ['a costly plan serves the next scrape', 200, 30_000, 1],
  ['but only in proportion to what it took', 200, 40_000, 2],
  ['and for no more than a minute', 900, 60_000, 2],
])('%s', async (_name, cpuMs, laterMs, plans) => {
  let [now, made] = [0, 0];
  const reuse = planReuser(() => now);
  const makePlan = async () => ({ planned: ++made, cpuMs });
  await reuse(makePlan);
  now += laterMs;
  expect(await reuse(makePlan)).toBe(plans);
});

test('scrapes that come together share one plan, and a plan that failed is not kept', async () => {
  let made = 0;
  const reuse = planReuser(() => 0);
  await expect(reuse(() => Promise.reject(new Error('broken')))).rejects.toThrow('broken');
  const makePlan = async () => ({ planned: ++made, cpuMs: 1 });
  expect(await Promise.all([reuse(makePlan), reuse(makePlan)])).toEqual([1, 1]);
});

test.each([
  ['a small fleet answers at once', 2, { urgent: 10, changed: 30, unchanged: 560 }],
  ['a middling one puts off what is not urgent', 60, { urgent: 600, changed: 8000, unchanged: 16_500 }],
  ['the largest still plans three times a minute', 2000, { urgent: 5000, changed: 20_000, unchanged: 20_000 }],
])('after a pass, %s', (_name, cpuMs, rest) => {
  expect(restAfter(cpuMs)).toEqual(rest);
});
