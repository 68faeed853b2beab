import { expect, test } from '@jest/globals';
import { aSnapshot, NOW, anAttempt } from '../../lab/memory/fixtures.js';
import { displayedSpec, displayedStatus, needsRedisplay } from './shadow-status.js';
import { plan } from '../fleet/plan.js';
import { HOUR, iso } from '../lib/time.js';

const planOf = (node) => plan(aSnapshot({ nodes: [{ name: 'a', ...node }] })).nodes[0];

/** The plan for a node that is `now` like this, while its shadow still shows what it was `before`. */
function replanned(before, now) {
  const shown = planOf(before);
  return planOf({ ...now, spec: { ...displayedSpec(shown, NOW), ...now.spec }, status: displayedStatus(shown, NOW) });
}

const at = (stage, action, fields) => ({
  attempt: anAttempt({ stage, ...fields }),
  spec: action && { command: { id: `grant-1-${action}`, action, bootId: 'boot-1', expiresAt: iso(NOW + HOUR) } },
});
const draining = at('Evicting');
const ordered = at('Rebooting', 'reboot', { orderedAt: iso(NOW) });
const blocked = (blockedBy) => at('Evicting', undefined, { blockedBy });

test.each([
  ['no change', draining, draining, 'never'],
  ['no change during the reboot', ordered, ordered, 'never'],
  ['the activation', draining, at('Activating', 'activate'), 'after the rest'],
  ['a reboot that has yet to be ordered', draining, at('Rebooting', 'activate'), 'after the rest'],
  ['the reboot', draining, ordered, 'at once'],
  ['the return', ordered, at('Returned', 'reboot'), 'after the rest'],
  ['a drain that becomes blocked', draining, blocked('web'), 'at once'],
  ['a new wording of the same cause', blocked('web'), blocked('api'), 'after the rest'],
  ['a lost node', ordered, at('Rebooting', 'reboot', { lostAt: iso(NOW) }), 'at once'],
  ['the end of the attempt', ordered, { host: { version: '1.10.0', chosen: undefined, staged: undefined } }, 'at once'],
])('when the shadow is written for %s', (_, before, now, expected) => {
  const planned = replanned(before, now);
  const [resting, rested] = [true, false].map((rest) => needsRedisplay(planned, rest, NOW));
  expect(resting ? 'at once' : rested ? 'after the rest' : 'never').toBe(expected);
});
