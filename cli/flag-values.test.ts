import { expect, test } from '@jest/globals';
import { DateTime } from 'luxon';
import { CLEAR_DATES, TWO_WAY_DATES, UNCLEAR_DATES } from '../lab/support/date-examples.js';
import { moment } from './flag-values.js';

test.each([...CLEAR_DATES, ['2027-12', '2027-12-01']])('the moment %s is %s in UTC', (typed, meant) => {
  expect(moment(typed)(0)).toBe(DateTime.fromISO(meant, { zone: 'UTC' }).toMillis());
});

test.each(TWO_WAY_DATES)('the moment %s is refused with both readings', (typed) => {
  expect(() => moment(typed)).toThrow(/^It can mean 4 March or 3 April; write 2027-03-04\S* or 2027-04-03\S*\.$/);
});

test.each(UNCLEAR_DATES)('the moment %s is refused', (typed) => {
  expect(() => moment(typed)).toThrow(expect.objectContaining({ code: 'commander.invalidArgument' }));
});
