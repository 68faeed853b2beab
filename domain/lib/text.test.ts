import { expect, test } from '@jest/globals';
import { matches, parseSelector } from './selector.js';
import { errorMessage, markdownCode, oneLine } from './text.js';
import { formatDuration } from './time.js';

test('foreign text loses its control characters and stays inside its code span', () => {
  expect(oneLine('a\u001b[2J\r\nb\u009b\u202ec')).toBe('a [2J b c');
  expect(oneLine('x'.repeat(600))).toHaveLength(500);
  expect(markdownCode('`</code>\n[x](javascript:alert(1))')).toBe("`'</code> [x](javascript:alert(1))`");
});

test('an error names its cause once', () => {
  expect(errorMessage(new Error('fetch failed', { cause: new Error('ECONNREFUSED') }))).toBe(
    'fetch failed: ECONNREFUSED',
  );
  expect(errorMessage(new Error('no: ECONNREFUSED', { cause: new Error('ECONNREFUSED') }))).toBe('no: ECONNREFUSED');
});

test.each([
  [0, '0s'],
  [250, '250ms'],
  [45_000, '45s'],
  [5_400_000, '1h30m'],
  [3_601_000, '1h'],
  [90_061_000, '1d1h'],
])('%i ms is %s', (ms, text) => {
  expect(formatDuration(ms)).toBe(text);
});

test.each([
  ['app=db', true],
  ['app==db,tier!=web', true],
  ['app in (web, db),!spot', true],
  ['app notin (db)', false],
  ['constructor', false],
  ['app=db,,', undefined],
])('the selector %s, on app=db, gives %s', (text, expected) => {
  const selector = parseSelector(text);
  expect(selector && matches(selector, { app: 'db' })).toBe(expected);
});
