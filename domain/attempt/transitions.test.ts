import { expect, test } from '@jest/globals';
import { aSnapshot, NOW, anAttempt } from '../../lab/memory/fixtures.js';
import { HOUR, iso, MINUTE } from '../lib/time.js';
import { whatComesNext } from './next.js';
import { attemptStatusSchema } from '../model/attempt.js';
import * as transitions from './transitions.js';
import { interrupted } from './outcomes.js';

const outcome = interrupted('Stopped.');
const ordered = { orderedAt: iso(NOW) };
const since = iso(NOW);
const { policyFor } = aSnapshot({ nodes: [] });
const policy = policyFor({ labels: {} });
const onNewBoot = { bootId: 'boot-2' };
const owed = { names: ['ops'] };

/** An attempt, what differs about its node, and what comes next for it. */
const STATES = {
  granted: [{ stage: 'Granted' }, {}, 'cordon'],
  calledOff: [{ stage: 'Granted', outcome }, {}, 'giveBack'],
  inHook: [{ stage: { is: 'BeforeDrain', hook: 'ops', later: [] } }, {}, 'beforeDrain'],
  evicting: [{}, {}, 'drain'],
  onTrial: [{ stage: { is: 'Trial', pods: ['uid-web'], since } }, {}, 'drain'],
  waiting: [{ stage: 'AwaitingPods' }, {}, 'drain'],
  detaching: [{ stage: { is: 'DetachingVolumes', since } }, {}, 'drain'],
  activating: [{ stage: 'Activating' }, {}, 'reboot'],
  rebooting: [{ stage: 'Rebooting', ...ordered }, {}, 'awaitBoot'],
  rebooted: [{ stage: 'Rebooting', ...ordered }, onNewBoot, 'awaitBoot'],
  returned: [{ stage: 'Returned', ...ordered }, onNewBoot, 'uncordon'],
  owing: [{ stage: 'Verifying', ...ordered, afterUncordon: owed }, onNewBoot, 'afterUncordon'],
  failed: [{ stage: 'Verifying', ...ordered, afterUncordon: { ...owed, failed: 'No.' } }, onNewBoot, 'awaitRetry'],
  verifying: [{ stage: 'Verifying', ...ordered }, onNewBoot, 'verify'],
  stopped: [{ outcome }, {}, 'giveBack'],
  uncordoned: [{ outcome }, { claim: undefined }, 'giveBack'],
  ended: [{ stage: 'AfterUncordon', outcome, ended: { at: since }, afterUncordon: owed }, {}, 'afterUncordon'],
};

function held(attempt, fields) {
  const node = aSnapshot({ nodes: [{ name: 'a', attempt: anAttempt(attempt), ...fields }] }).nodes.get('a');
  return { node, attempt: node.attempt };
}

test.each(Object.entries(STATES))('what comes next for an attempt that is %s', (_name, [attempt, , next]) => {
  expect(whatComesNext(anAttempt(attempt))).toBe(next);
});

const LATER = NOW + 2 * HOUR;

test.each([
  ['passBeforeDrain', ['ops', NOW, policy], 'inHook'],
  ['passTrial', [policy.drain], 'onTrial'],
  ['beginPodWait', [LATER, 'job'], 'evicting detaching'],
  ['endPodWait', [NOW, policy.drain], 'waiting'],
  ['beginVolumeWait', [NOW, LATER], 'evicting'],
  ['beginActivation', [LATER], 'evicting detaching'],
  ['orderReboot', [NOW, LATER], 'activating'],
  ['enterReturned', [NOW, LATER], 'rebooted'],
  ['beginVerification', [NOW, LATER, false], 'returned'],
  ['noteBlockers', ['web'], 'inHook evicting onTrial waiting detaching stopped uncordoned'],
  ['noteRefusedReboot', ['inhibited'], 'rebooting rebooted'],
  ['noteLoss', [NOW], 'rebooting'],
  ['stop', [outcome], 'granted inHook evicting onTrial waiting detaching activating'],
  ['withdrawOrder', [outcome], 'rebooting rebooted'],
  ['noteIgnoredReboot', [outcome], 'rebooting'],
  ['conclude', [outcome], 'rebooting rebooted returned owing failed verifying'],
  ['fenceCordon', undefined, 'calledOff'],
  ['liftCordon', undefined, 'stopped'],
  ['end', [NOW, LATER], 'calledOff uncordoned'],
])('%s applies to the attempts that it should, and to no other', (name, args, expected) => {
  const transition = args ? transitions[name](...args) : transitions[name];
  const changes = Object.entries(STATES).map(([state, [attempt, fields]]) => [
    state,
    attempt,
    transition(held(attempt, fields)),
  ]);
  const applied = changes.filter(([, , change]) => change);
  expect(applied.map(([state]) => state).join(' ')).toBe(expected);
  for (const [, attempt, { status }] of applied)
    expect(attemptStatusSchema.safeParse({ ...anAttempt(attempt), ...status }).error).toBeUndefined();
});

test('a hook that answers late, after an outage, does not make the cordon longer than the timeouts allow', () => {
  const inHook = held({ ...STATES.inHook[0], deadline: iso(NOW + MINUTE) });
  const deadlineAfter = (ms) => transitions.passBeforeDrain('ops', NOW + ms, policy)(inHook).status.deadline;
  expect([0, 5 * MINUTE].map(deadlineAfter)).toEqual([iso(NOW + 30 * MINUTE), iso(NOW + 31 * MINUTE)]);
});

test.each([
  ['rebooting', {}, 'NodeLost', 'Finished'],
  ['rebooting', { spot: true }, 'Interrupted', 'Finished'],
  ['returned', {}, 'Interrupted', 'Finished'],
  ['owing', {}, 'Interrupted', 'AfterUncordon'],
])('an attempt that is %s, with %j, and whose node is deleted', (state, fields, reason, stage) => {
  const { status } = transitions.endWithoutNode(anAttempt({ ...STATES[state][0], ...fields }), NOW, LATER);
  expect([status.outcome.reason, status.stage.is]).toEqual([reason, stage]);
});
