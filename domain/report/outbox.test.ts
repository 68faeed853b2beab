import { expect, test } from '@jest/globals';
import { DAY, MINUTE, SECOND } from '../lib/time.js';
import { nothingRecent, noticeBody, withNotices } from './outbox.js';

const about = (node, reason = 'AgentSilent', text = 'x') => ({ event: 'NodeNeedsAttention', node, reason, text });

test('every format names the cluster, and Slack gets no link or mention', () => {
  const [letter] = withNotices(
    [],
    [{ event: 'FleetPaused', text: '<!channel> & <http://x|y>' }],
    nothingRecent(),
    0,
  ).outbox;
  expect(noticeBody(letter, 'json', 'prod')).toMatchObject({ clusterName: 'prod', id: '0-0' });
  expect(noticeBody(letter, 'slack', '<!here>')).toMatchObject({
    text: 'Gantry (&lt;!here&gt;): &lt;!channel&gt; &amp; &lt;http://x|y&gt;',
    mrkdwn: false,
  });
});

function messagesFor(count, everyMs) {
  let [outbox, recent] = [[], nothingRecent()];
  const sent = [];
  for (let now = 0, added = 0; now < 20 * MINUTE; now += SECOND) {
    const notices = [];
    for (; added < count && added * everyMs <= now; added++) notices.push(about(`n${added}`), about(`n${added}`));
    ({ outbox, recent } = withNotices(outbox, notices, recent, now));
    const due = outbox.filter(({ dueAt }) => Date.parse(dueAt) <= now);
    sent.push(...due.map((letter) => noticeBody(letter, 'json', '')));
    outbox = outbox.filter((letter) => !due.includes(letter));
  }
  return sent;
}

test.each([
  ['one node', 1, 0, 1],
  ['two nodes, which keep their own messages', 2, 0, 2],
  ['ninety at once', 90, 0, 1],
  ['a hundred within ten minutes', 100, 6 * SECOND, 8],
])('a fault on %s', (_name, count, everyMs, messages) => {
  const sent = messagesFor(count, everyMs);
  expect([sent.length, sent.flatMap(({ node, nodes }) => nodes ?? node).length]).toEqual([messages, count]);
});

test('a plan that is not stored leaves its nodes to be told of again', () => {
  const recent = nothingRecent();
  withNotices([], [about('a')], recent, 0);
  expect(withNotices([], [about('a')], recent, 1).outbox).toHaveLength(1);
});

test('a full outbox keeps the news of the fleet, and nothing is kept for more than a day', () => {
  let { outbox } = withNotices([], [{ event: 'RolloutHalted', text: 'x' }], nothingRecent(), 0);
  for (let index = 0; index < 300; index++)
    ({ outbox } = withNotices(outbox, [about(`n${index}`, 'Armed', 'x'.repeat(900))], nothingRecent(), index * MINUTE));
  expect([outbox[0].notice.event, outbox.at(-1).notice.node]).toEqual(['RolloutHalted', 'n299']);
  expect(JSON.stringify(outbox).length).toBeLessThanOrEqual(150_000);
  expect(withNotices(outbox, [], nothingRecent(), 2 * DAY)).toMatchObject({ outbox: [], dropped: outbox.length });
});
