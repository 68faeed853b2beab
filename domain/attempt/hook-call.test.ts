import { expect, test } from '@jest/globals';
import { answerFromReply } from './hook-call.js';

test.each([
  ...[200, 201, 204].map((status) => [status, 'done']),
  ...[202, 429, 500, 503].map((status) => [status, 'pending']),
  ...[301, 307, 400, 401, 404, 409].map((status) => [status, 'failed']),
])('HTTP %i from a hook is %s', (status, state) => {
  expect(answerFromReply(status, '').state).toBe(state);
});

test("a hook's words are one short line of text", () => {
  const { words } = answerFromReply(409, `two\nlines \x1b[31m${'x'.repeat(9999)}`);
  expect(words).toMatch(/^HTTP 409: two lines \[31mx{300,400}…$/);
});
