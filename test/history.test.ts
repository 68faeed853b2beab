/** The way of an entry from a command or the planner to `gantry history`, with processes that overtake each other or die. */
import { expect, test } from '@jest/globals';
import { randomBytes } from 'node:crypto';
import pino from 'pino';
import { pause, resume } from '../cli/fleet-commands.js';
import { history } from '../cli/history.js';
import { release } from '../cli/node-commands.js';
import { DAY, iso, MINUTE } from '../domain/lib/time.js';
import { record } from '../domain/model/events.js';
import { overview } from '../domain/report/overview.js';
import { HISTORY_SIZE, HistoryStore } from '../kube/history-store.js';
import { paths } from '../kube/paths.js';
import { snapshot } from '../runtime/context.js';
import { createHistoryRecorder } from '../worker/history-recorder.js';
import { catchUp, cordonStep, grant, interpose, memoryFleet, run } from './memory.js';

const read = (cli, options = {}, output = 'json') => history({ ...cli, options: { output } }, options);
const events = async (cli, options) =>
  (await read(cli, options)).data.entries.map(({ event, node, from, to }) =>
    [event, node, from, to].filter(Boolean).join(' '),
  );

async function round(process) {
  await catchUp(process);
  await createHistoryRecorder(process)();
}

const approvals = ({ kube, now }, count, reason = 'x') =>
  kube.records.updateState((state) => {
    const entry = (_, index) => ({ time: iso(now()), event: 'Approved', to: `1.${index}.0`, by: 'ops', reason });
    record(state, now(), ...Array.from({ length: count }, entry));
  });

test("a pause's reason outlives the resume, before and after a worker has seen either", async () => {
  const { fleet, worker, cli } = await memoryFleet([], { clusterName: 'prod' });
  await pause(cli, { reason: 'incident' });
  fleet.now += MINUTE;
  await resume(cli, { reason: 'over' });
  const { entries } = (await read(cli)).data;
  expect(entries).toMatchObject([
    { event: 'Paused', reason: 'incident', by: expect.any(String), node: null, clusterName: 'prod' },
    { event: 'Resumed', reason: 'over' },
  ]);
  const logged = [];
  await round({ ...worker, log: pino({ level: 'error' }, { write: (line) => logged.push(JSON.parse(line)) }) });
  expect([(await read(cli)).data.entries, (await cli.kube.records.readState()).history]).toEqual([entries, undefined]);
  expect(logged).toMatchObject(['Paused', 'Resumed'].map((event) => ({ clusterName: 'prod', history: { event } })));
});

test('a node that a person gives back is recorded, with who and why', async () => {
  const { worker, cli } = await memoryFleet(['a']);
  await run(cordonStep, worker, (await grant(worker))[0]);
  await catchUp(cli);
  await release(cli, ['a'], { reason: 'we need it' });
  expect((await read(cli)).data.entries.filter(({ event }) => event === 'Released')).toMatchObject([
    { node: 'a', from: '1.9.0', to: '1.10.0', by: expect.any(String), reason: 'we need it' },
  ]);
});

const STEPS = [
  ['GET', /gantry-history/],
  ['GET', /gantry-state/],
  ['GET', /nodes\/a/],
  ['PATCH', /gantry-history/],
  ['PATCH', /gantry-state/],
];
const MISHAPS = {
  'is killed': () => Promise.reject(new Error('killed')),
  'is overtaken': round,
};

test.each(Object.keys(MISHAPS).flatMap((mishap) => STEPS.map((step) => [mishap, ...step])))(
  'a worker that %s before its %s of %s loses and doubles nothing',
  async (mishap, method, path) => {
    const { fleet, worker, cli } = await memoryFleet(['a']);
    const other = await fleet.process();
    await round(other);
    await pause(cli, {});
    fleet.patchNode('a', { status: { nodeInfo: { bootID: 'boot-2', osImage: 'Bottlerocket OS 1.10.0' } } });
    await catchUp(worker);
    let met = false;
    interpose(worker, method, path, () => ((met = true), MISHAPS[mishap](other)));
    await createHistoryRecorder(worker)().catch((error) => expect(error.message).toBe('killed'));
    fleet.now += MINUTE;
    await round(other);
    await round(worker);
    const { entries } = (await cli.kube.history.readHead()).content;
    expect([met, entries.map(({ event }) => event)]).toEqual([true, ['Joined', 'Paused', 'VersionChanged']]);
  },
);

test('it follows nodes that Gantry has not updated, and outlives them', async () => {
  const { fleet, worker, cli } = await memoryFleet(['a', 'b']);
  await round(worker);
  const stale = await fleet.process();
  stale.client.withholdEvents(true);
  fleet.now += DAY;
  await cli.kube.records.updateState((state) =>
    record(state, fleet.now, { time: iso(fleet.now), event: 'Updated', node: 'a', from: '1.9.0', to: '1.10.0' }),
  );
  fleet.patchNode('a', { status: { nodeInfo: { bootID: 'boot-2', osImage: 'Bottlerocket OS 1.10.0' } } });
  fleet.api.handle('DELETE', paths.nodes('b'));
  await round(worker);
  await createHistoryRecorder(stale)();
  await catchUp(cli);
  expect(await events(cli)).toEqual(['Joined a 1.9.0', 'Joined b 1.9.0', 'Updated a 1.9.0 1.10.0', 'Left b 1.9.0']);
  expect(await events(cli, { node: 'b', since: (now) => now - MINUTE })).toEqual(['Left b 1.9.0']);
  await expect(read(cli, { node: 'c' })).rejects.toThrow('there is no node "c"');
});

test('the oldest page makes room, and the reader says so', async () => {
  const { fleet, worker, cli } = await memoryFleet([]);
  for (const { kube } of [worker, cli])
    kube.history = new HistoryStore(kube.client, 'gantry', { pages: 2, entriesPerPage: 3 });
  for (let day = 0; day < 7; day++) {
    fleet.now += DAY;
    await approvals(cli, 2);
    await round(worker);
  }
  const { entries, dropped, warnings } = (await read(cli)).data;
  expect([entries.length, dropped]).toEqual([8, 6]);
  expect(warnings).toEqual([
    '6 older entries have been dropped. The oldest that is kept is from 2027-01-10T12:00:00Z.',
  ]);
  expect((await read(cli, { since: (now) => now - DAY })).data).toMatchObject({ entries: { length: 4 }, dropped: 0 });
});

test('while it cannot be written, the fleet state stays small, status warns, and what is dropped is counted', async () => {
  const { fleet, worker, cli } = await memoryFleet([]);
  fleet.api.handle('POST', paths.configMaps('gantry'), { body: { metadata: { name: 'gantry-history' } } });
  await approvals(cli, 3000, 'x'.repeat(200));
  await expect(round(worker)).rejects.toThrow('the ConfigMap gantry-history cannot be read');
  const { history: pending } = await cli.kube.records.readState();
  expect(JSON.stringify(pending).length).toBeLessThan(310_000);
  expect(overview(snapshot(cli)).warnings).toEqual([
    expect.stringContaining(`${pending.dropped.count} more have been dropped`),
  ]);

  fleet.api.handle('DELETE', paths.configMaps('gantry', 'gantry-history'));
  await round(worker);
  await round(worker);
  const { entries, warnings } = (await read(cli)).data;
  expect(entries.length - 1 + pending.dropped.count).toBe(3000);
  expect(warnings).toEqual([expect.stringContaining(`dropped: ${pending.dropped.count} entries from`)]);
});

test('400 days of 1,000 nodes that are each updated and replaced every week fit, in pages far below the size limit', async () => {
  const { pages, entriesPerPage } = HISTORY_SIZE;
  expect(pages * entriesPerPage).toBeGreaterThan(1.4 * ((400 / 7) * 1000 * 3));
  const { fleet, cli } = await memoryFleet([]);
  const name = () => `i-${randomBytes(9).toString('hex')}.eu-west-1.compute.internal`;
  const entry = (_, index) => ({
    time: iso(fleet.now + index * 61_234),
    event: 'Updated',
    node: name(),
    pool: 'general',
    from: '1.9.0',
    to: '1.10.0',
  });
  const roster = Array.from({ length: 5000 }, () => [
    name(),
    { uid: randomBytes(6).toString('hex'), version: '1.10.0', pool: 'general' },
  ]);
  const entries = Array.from({ length: 2 * entriesPerPage }, entry);
  await cli.kube.history.writeHead(undefined, {
    format: 1,
    number: 0,
    startedAt: iso(fleet.now),
    taken: [],
    entries,
    roster,
  });
  expect(JSON.stringify(fleet.api.handle('GET', paths.configMaps('gantry', 'gantry-history'))).length).toBeLessThan(
    400_000,
  );
});

test.each([
  ['=1+1', "'=1+1"],
  ['+1', "'+1"],
  ['-1', "'-1"],
  ['@SUM(A1)', "'@SUM(A1)"],
  [' \t=1+1', "'=1+1"],
  ['a, "b"\n=c\x1b[0m', '"a, ""b"" =c [0m"'],
])('in CSV the reason %j stays text', async (reason, cell) => {
  const { cli } = await memoryFleet([]);
  await pause(cli, { reason });
  const [header, row, ...rest] = (await read(cli, {}, 'csv')).text.split('\n');
  expect([header, rest]).toEqual([
    'time,event,node,pool,from,to,by,reason,detail,variant,seconds,clusterName,verified,storedAt,attempt',
    [],
  ]);
  expect(row.endsWith(`,${cell},,,,,false,,`)).toBe(true);
});

test.each([
  ['gantry-history', 'damaged', 5],
  ['gantry-history-0', 'damaged', 4],
  ['gantry-history-1', 'deleted', 4],
])('when %s is %s, the rest is shown and the piece is named', async (name, mishap, shown) => {
  const { fleet, worker, cli } = await memoryFleet([]);
  for (const { kube } of [worker, cli])
    kube.history = new HistoryStore(kube.client, 'gantry', { pages: 4, entriesPerPage: 2 });
  for (const count of [2, 2, 1]) {
    fleet.now += MINUTE;
    await approvals(cli, count);
    await round(worker);
  }
  fleet.now += MINUTE;
  await approvals(cli, 1);
  const body = { binaryData: { 'history.json.gz': 'AAAA' } };
  fleet.api.handle(mishap === 'deleted' ? 'DELETE' : 'PATCH', paths.configMaps('gantry', name), { body });
  const { entries, warnings } = (await read(cli)).data;
  expect([entries.length, warnings]).toEqual([shown, [expect.stringContaining(`the ConfigMap ${name} `)]]);
});

test('a command that was stored long after the time that it gives says so', async () => {
  const { fleet, worker, cli } = await memoryFleet([]);
  await pause({ ...cli, now: () => fleet.now - DAY }, {});
  await round(worker);
  expect((await read(cli)).data.entries).toMatchObject([{ time: iso(fleet.now - DAY), storedAt: iso(fleet.now) }]);
});
