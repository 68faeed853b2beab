/** The real agent between a simulated host and a scripted apiserver. */
import { afterEach, beforeEach, describe, expect, test } from '@jest/globals';
import { linkSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:https';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { json } from 'node:stream/consumers';
import pino from 'pino';
import { issueCertificate } from '../apiserver/issue.js';
import { Host } from '../lab/machines/host.js';
import { serve } from '../lab/support/network.js';
import { Repository } from '../lab/machines/repository.js';
import { eventually } from '../lab/support/wait.js';
import { runAgent } from './agent.js';
import { HostApi } from './host-api.js';

let directory, life, host, repository, reports, orders, warnings, options;

beforeEach(async () => {
  directory = mkdtempSync(join(tmpdir(), 'agent-'));
  const file = (name, text) => (writeFileSync(join(directory, name), text), join(directory, name));
  life = new AbortController();
  [reports, warnings, orders] = [[], [], { revision: '0', settings: {}, checkIntervalMs: 600_000, logLevel: 'warn' }];
  repository = new Repository();
  repository.reset('1.9.0', '1.10.0');
  const hostSocket = join(directory, 'api.sock');
  host = new Host({
    name: 'node',
    socketPath: hostSocket,
    version: '1.9.0',
    repository,
    stageMs: 20,
    onReboot: async () => undefined,
  });

  const { cert, key } = await issueCertificate(['127.0.0.1'], 3_600_000);
  const { signal } = life;
  const server = createServer({ cert, key }, async (request, response) => {
    if (request.method === 'POST') reports.push(await json(request));
    else
      await eventually(
        'new orders',
        () => signal.aborted || !request.url.endsWith(`seen=${orders.revision}`),
        90_000,
        5,
      );
    response.end(JSON.stringify(orders));
  });
  const apiserver = {
    url: `https://127.0.0.1:${(await serve(server, signal)).port}`,
    caFile: file('ca', cert),
    tokenFile: file('token', 't'),
  };
  const log = pino({ level: 'warn' }, { write: (line) => warnings.push(JSON.parse(line).msg) });
  options = { apiserver, hostSocket, bootIdFile: file('boot', 'boot-1\n'), log, signal };
  runAgent(options).catch(() => undefined);
  await eventually('the agent to miss the host', () => warnings[0]?.startsWith('cannot reach the host'));
  await host.listen();
  await eventually('the first check', () => reports.at(-1)?.host.check);
});

afterEach(() => {
  life.abort();
  host.close();
  rmSync(directory, { recursive: true });
});

async function order(action, fields = {}) {
  const id = `${Number(orders.revision) + 1}`;
  orders = {
    ...orders,
    revision: id,
    command: { id, action, version: '1.10.0', bootId: 'boot-1', ttlMs: 60_000, ...fields },
  };
  const { result } = await eventually(`the answer to ${action}`, () =>
    reports.find(({ result }) => result?.id === id && result.state !== 'running'),
  );
  return [result.state, result.error];
}

const DONE = ['done', undefined];
const actions = () => host.commands.filter((command) => command !== 'refresh');

test('it reports its boot before its first check, and then only changes', async () => {
  expect(reports.map(({ host: facts }) => [facts.bootId, facts.version, facts.check, facts.chosen])).toEqual([
    ['boot-1', '1.9.0', undefined, undefined],
    ['boot-1', '1.9.0', { ok: true }, '1.10.0'],
  ]);
});

test('every command can be repeated', async () => {
  for (const action of ['stage', 'stage', 'activate', 'activate', 'disarm', 'disarm'])
    expect(await order(action)).toEqual(DONE);
  expect(actions()).toEqual(['prepare', 'activate', 'deactivate']);
});

test('it reboots only for an unexpired order that names its boot and its activated version', async () => {
  await order('stage');
  expect(await order('reboot')).toEqual(['failed', '1.10.0 is not activated']);
  await order('activate');
  expect(await order('reboot', { bootId: 'boot-0' })).toEqual(['failed', 'the command is for another boot']);
  expect(await order('reboot', { ttlMs: 0 })).toEqual(['failed', 'the command has expired or was withdrawn']);
  expect(await order('reboot', { version: '1.11.0' })).toEqual(['failed', '1.11.0 is not activated']);
  expect(await order('selfDestruct')).toEqual(['failed', 'this agent does not know the action selfDestruct']);
  expect(actions()).not.toContain('reboot');
  expect(await order('reboot')).toEqual(DONE);
  expect(actions()).toEqual(['prepare', 'activate', 'reboot']);
});

test("it believes the download's own words over the host's status", async () => {
  host.faults.before = (command) => void (command === 'prepare' && repository.publish('1.11.0'));
  expect(await order('stage')).toEqual(['superseded', 'the host wrote 1.11.0 instead of 1.10.0']);
  expect(await order('activate')).toEqual(['superseded', 'the spare partition holds 1.11.0']);
  expect(host.activated).toEqual([]);
});

test('a download that wrote nothing is no success', async () => {
  host.faults.before = (command) => void (command === 'prepare' && repository.withdraw('1.10.0'));
  expect(await order('stage')).toEqual(['superseded', 'the host wrote nothing instead of 1.10.0']);
});

test('a 204 is no success either', async () => {
  host.faults.failing = ['prepare'];
  expect(await order('stage')).toEqual(['failed', expect.stringContaining('No space left on device')]);
});

test('to change target, it deactivates first', async () => {
  await order('stage');
  await order('activate');
  repository.publish('1.11.0');
  expect(await order('stage', { version: '1.11.0' })).toEqual(DONE);
  expect(actions()).toEqual(['prepare', 'activate', 'deactivate', 'prepare']);
});

test('it waits for new settings to reach the updater', async () => {
  repository.publish('1.11.0');
  orders = { ...orders, revision: '1', settings: { versionLock: 'v1.10.0' } };
  expect(
    (await eventually('the report', () => reports.find(({ host: facts }) => facts.versionLock === 'v1.10.0'))).host
      .chosen,
  ).toBe('1.10.0');
});

test('an image that would not activate is downloaded again', async () => {
  await order('stage');
  host.faults.failing = ['activate'];
  await order('activate');
  await order('stage');
  expect(host.commands.filter((command) => command !== 'refresh')).toEqual(['prepare', 'activate', 'prepare']);
});

const change = (fields) => (orders = { ...orders, revision: `${Number(orders.revision) + 1}`, ...fields });
const reported = (what, matches) => eventually(what, () => matches(reports.at(-1).host), 40_000);

test('it sees ignore-waves go on and off without waiting for its next check, however late the host renders it', async () => {
  repository.publish({ version: '1.11.0', wave: [] });
  host.faults.renderMs = 1000;
  change({ settings: { ignoreWaves: true } });
  await reported('the early release', ({ chosen }) => chosen === '1.11.0');
  change({ settings: { ignoreWaves: false } });
  await reported('the release to be gone', ({ chosen }) => chosen === '1.10.0');
});

test.each([
  [{ versionLock: 'v1.10.0' }, undefined, '1.10.0'],
  [{ ignoreWaves: true }, [], '1.11.0'],
])('it commits %j again if the host did not render it', async (settings, wave, expected) => {
  repository.publish({ version: '1.11.0', wave });
  host.faults.renderMs = 'never';
  change({ settings });
  await eventually('the commit', () => host.settings['version-lock'] !== 'latest' || host.settings['ignore-waves']);
  host.faults = {};
  await reported('the setting to work', (facts) => facts.available.includes('1.11.0') && facts.chosen === expected);
});

test("committing again does not undo a lock that the host's owner has just set", async () => {
  repository.withdraw('1.10.0'); // Then the host's choice does not give the new lock away.
  let refreshes = 0;
  host.faults.before = () => void (++refreshes === 3 && host.setLock('v1.9.0'));
  change({ settings: { ignoreWaves: true }, checkIntervalMs: 1000 });
  await eventually('the checks after the second commit', () => refreshes > 5, 40_000);
  expect(host.settings).toEqual({ 'version-lock': 'v1.9.0', 'ignore-waves': true });
});

test('a pin to a version that the host does not list costs few refreshes', async () => {
  change({ settings: { versionLock: 'v1.99.0' } });
  await reported('the pin', ({ versionLock, chosen }) => versionLock === 'v1.99.0' && !chosen);
  expect(host.commands.length).toBeLessThan(10);
});

test('it reports the interval that it works to as soon as that changes', async () => {
  change({ checkIntervalMs: 3_600_000 });
  await reported('the interval', ({ checkIntervalMs }) => checkIntervalMs === 3_600_000);
});

test.each(['before', 'after'])("it exits if the host's API restarts %s it has connected", async (when) => {
  // Like a container's mount, a link keeps the old socket file when the host makes a new one.
  const hostSocket = join(directory, 'mounted.sock');
  linkSync(options.hostSocket, hostSocket);
  const restartApi = () => (host.close(), host.listen());
  if (when === 'before') await restartApi();
  const reportsBefore = reports.length;
  let exit;
  runAgent({ ...options, hostSocket, staleSocketMs: 100 }).catch((error) => (exit = error));
  if (when === 'after') {
    await eventually('its first check', () => reports.slice(reportsBefore).some(({ host: facts }) => facts.check));
    await restartApi();
    change({ checkIntervalMs: 1000 });
  }
  expect((await eventually('the exit', () => exit, 20_000)).message).toContain('exiting so that it is mounted again');
});

test('it reboots with no update only while none is activated', async () => {
  await order('stage');
  await order('activate');
  expect(await order('reboot', { version: '1.9.0' })).toEqual(['failed', 'an update has been activated']);
  await order('disarm', { version: '1.9.0' });
  expect(await order('reboot', { version: '1.9.0' })).toEqual(DONE);
  expect(actions()).toEqual(['prepare', 'activate', 'deactivate', 'reboot']);
});

const refreshes = () => host.commands.length - actions().length;

async function afterChecks(count) {
  const before = refreshes();
  change({ checkIntervalMs: 1000 });
  await eventually('the checks', () => refreshes() > before + count, 40_000);
}

describe('an owed disarm', () => {
  beforeEach(async () => {
    await order('stage');
    await order('activate');
    host.faults.failing = ['deactivate'];
    expect(await order('disarm')).toEqual(['failed', expect.stringContaining('deactivate')]);
  });

  test('is not skipped by a download that has nothing to fetch', async () => {
    expect(await order('stage')).toEqual(['failed', expect.stringContaining('deactivate')]);
    host.faults = {};
    expect([await order('stage'), host.armed]).toEqual([DONE, false]);
  });

  test('is tried again although the checks fail', async () => {
    host.faults.failing = ['refresh'];
    change({ checkIntervalMs: 1000 });
    await reported('the disarm', ({ armed }) => !armed);
    expect([host.armed, reports.at(-1).result.state]).toEqual([false, 'done']);
  });

  test('outlasts its command, and ends when it is done', async () => {
    await order('check');
    host.faults = {};
    change({ command: undefined, checkIntervalMs: 1000 });
    await reported('the disarm', ({ armed }) => !armed);
    await new HostApi(options.hostSocket, life.signal).act('activate', Infinity);
    await afterChecks(2);
    expect(host.armed).toBe(true);
  });

  test('ends with a new activation', async () => {
    expect(await order('activate')).toEqual(DONE);
    host.faults = {};
    await afterChecks(2);
    expect(host.armed).toBe(true);
  });
});

describe('a busy host', () => {
  test('is asked again, on every endpoint', async () => {
    const asked = new Map();
    host.faults.busy = (route) => asked.set(route, (asked.get(route) ?? 0) + 1).get(route) % 3 !== 0;
    change({ settings: { versionLock: 'v1.10.0' } });
    for (const action of ['stage', 'activate', 'disarm', 'activate', 'reboot'])
      expect(await order(action)).toEqual(DONE);
    expect(actions()).toEqual(['prepare', 'activate', 'deactivate', 'activate', 'reboot']);
    expect([reports.at(-1).host.versionLock, reports.filter(({ host: facts }) => facts.check?.error)]).toEqual([
      'v1.10.0',
      [],
    ]);
    expect(await new HostApi(options.hostSocket, life.signal).os()).toMatchObject({ version: '1.9.0' });
  });

  test('fails a command only at its deadline, and is not taken to be in lockdown', async () => {
    host.faults.busy = (route) => route === 'GET /settings';
    expect(await order('stage', { ttlMs: 1000 })).toEqual(['failed', expect.stringContaining('still busy')]);
    expect(reports.at(-1).host.versionLock).toBe('latest');
  });

  test('is not rebooted once the order has been withdrawn', async () => {
    await order('stage');
    await order('activate');
    let refused = 0;
    host.faults.busy = (route) => route === 'POST /actions/reboot' && ++refused > 0;
    const rebooting = order('reboot');
    await eventually('a second request', () => refused > 1);
    expect([await order('disarm'), await rebooting]).toEqual([
      DONE,
      ['failed', 'the order has expired or was withdrawn'],
    ]);
    expect(actions()).toEqual(['prepare', 'activate', 'deactivate']);
  });
});

describe('a host that is locked down after the agent has started', () => {
  async function expectUpdate() {
    await afterChecks(4);
    for (const action of ['stage', 'activate']) expect(await order(action)).toEqual(DONE);
    expect(reports.filter(({ host: facts }) => facts.check?.error)).toEqual([]);
    expect(reports.at(-1).host).not.toHaveProperty('versionLock');
  }

  test('updates under a borrowed setting', async () => {
    change({ settings: { versionLock: 'v1.10.0' } });
    await reported('the pin', ({ versionLock }) => versionLock === 'v1.10.0');
    host.faults.lockedDown = true;
    await expectUpdate();
  });

  test.each(['GET /settings', 'PATCH /settings', 'POST /tx/commit_and_apply'])(
    'updates, if that is at %s',
    async (at) => {
      host.faults.busy = (route) => void (host.faults.lockedDown ||= route === at);
      change({ settings: { ignoreWaves: true } });
      await expectUpdate();
    },
  );
});

describe('a host that was armed with updog', () => {
  beforeEach(async () => {
    host.boot();
    host.armWithUpdog('1.10.0');
    await order('check');
  });

  test('is seen as armed, and is not rebooted', async () => {
    expect(reports.at(-1).host.armed).toBe(true);
    expect(await order('reboot', { version: '1.9.0' })).toEqual(['failed', 'an update has been activated']);
    expect(await order('reboot')).toEqual(['failed', '1.10.0 is not activated']);
  });

  test.each(['stage', 'disarm'])('is disarmed by %s, and can then be updated', async (first) => {
    expect([await order(first), host.armed, reports.at(-1).host.armed]).toEqual([DONE, false, false]);
    for (const action of ['stage', 'activate', 'reboot']) expect(await order(action)).toEqual(DONE);
    expect([actions(), host.armed]).toEqual([['prepare', 'activate', 'reboot'], true]);
  });

  test.each(['before', 'during'])('stays armed if the release is withdrawn %s the disarm', async (when) => {
    if (when === 'before') repository.withdraw('1.10.0');
    host.faults.before = (command) => void (command === 'prepare' && repository.withdraw('1.10.0'));
    expect(await order('disarm')).toEqual(['failed', expect.stringContaining('outside its API')]);
    expect(reports.at(-1).host.armed).toBe(true);
  });

  test('is seen as armed by a first check that fails', async () => {
    await order('stage');
    host.boot();
    host.armWithUpdog('1.10.0');
    host.faults.noEgress = true;
    await order('check');
    expect(reports.find(({ host: facts }) => facts.check?.error).host.armed).toBe(true);
  });
});

test('a failed download keeps the cause at the end of what the host says, however long its addresses are', async () => {
  const url = `https://mirror.invalid/${'a'.repeat(200)}`;
  const start = 'Failed writing update data to disk: Failed to fetch';
  host.faults = {
    failing: ['prepare'],
    stderr: `${start} ${url}: error fetching '${url}?a=1': for url (${url}): refused`,
  };
  expect(await order('stage')).toEqual(['failed', `${start} ${url}: error fetching '…': for url (…): refused`]);
});

test('a download that outlasts its deadline is not blamed on another client', async () => {
  host.faults.before = (command) => (command === 'prepare' ? new Promise(() => undefined) : undefined);
  expect(await order('stage', { ttlMs: 2000 })).toEqual(['failed', 'the download did not finish in time']);
});
