import { expect, test } from '@jest/globals';
import { FAULTS } from './faults.js';
import { faultSchedule } from './runs.js';

const seeds = Array.from({ length: 100 }, (_, index) => index + 1);

test('a seed repeats its schedule of faults', () => {
  expect(seeds.map(faultSchedule)).toEqual(seeds.map(faultSchedule));
});

test('the default seeds inject every fault', () => {
  expect(new Set(seeds.flatMap(faultSchedule).map(({ name }) => name))).toEqual(new Set(Object.keys(FAULTS)));
});
