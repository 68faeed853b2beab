/** Holds the simulated host to exchanges that were captured from Bottlerocket's real API server and updater. */
import { afterEach, beforeEach, expect, test } from '@jest/globals';
import { globSync, mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { request } from 'node:http';
import { tmpdir } from 'node:os';
import { basename, join } from 'node:path';
import { send } from '../../agent/http.js';
import { Host } from './host.js';
import { Repository } from './repository.js';
import { eventually } from '../support/wait.js';

let directory, host, repository, download;

beforeEach(async () => {
  directory = mkdtempSync(join(tmpdir(), 'host-'));
  repository = new Repository();
  const socketPath = join(directory, 'api.sock');
  host = new Host({ name: 'node', socketPath, version: '1.9.0', repository, stageMs: 1, onReboot: async () => {} });
  await host.listen();
});

afterEach(() => {
  host.close();
  rmSync(directory, { recursive: true });
});

async function call({ method, path, body: json }) {
  const socketPath = join(directory, 'api.sock');
  const { status, headers, body } = await send(request, { socketPath, method, path, agent: false }, 30_000, json);
  const contentType = headers['content-type'];
  return { status, contentType, body: contentType === 'application/json' ? JSON.parse(body) : body || undefined };
}

const unlockedStatus = () =>
  eventually(
    'the update lock',
    async () => {
      const reply = await call({ method: 'GET', path: '/updates/status' });
      return reply.status !== 423 && reply;
    },
    30_000,
    5,
  );

function arrange({
  running,
  repository: releases,
  chain,
  expired = false,
  slowDownload,
  workerBlockedSeconds,
  ...faults
}) {
  // The capture sent one request into each blockage.
  if (workerBlockedSeconds) host.faults.busy = () => delete host.faults.busy;
  if (running) host.version = running;
  if (slowDownload) host.faults.before = () => (download = Promise.withResolvers()).promise;
  Object.assign(host.faults, faults);
  if (!releases) return;
  repository.reset();
  for (const one of releases) repository.publish(one.waiting ? { version: one.version, wave: [] } : one);
  repository.expired = expired;
  repository.migrations = chain ?? releases.map((one) => one.version ?? one);
}

/** Replaces each timestamp by its number, since only its form and whether it has changed matter to a client. */
function withNumberedTimes(replies) {
  const seen = new Map();
  const number = (time) => seen.get(time) ?? seen.set(time, seen.size).get(time);
  return JSON.parse(JSON.stringify(replies).replace(/"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{9}Z"/g, number));
}

const transcripts = globSync('test/host-transcripts/*.json').map((file) => [basename(file, '.json'), file]);

test.each(transcripts)('the host answers as the real one did: %s', async (_name, file) => {
  const { exchanges } = JSON.parse(readFileSync(file, 'utf8'));
  // The capture waited for each setting to be rendered.
  host.faults.renderMs = 0;
  const [real, simulated] = [[], []];
  for (const { given, request: asked, response } of exchanges) {
    if (given) {
      arrange(given);
      continue;
    }
    if (asked.path === '/updates/status' && response.status !== 423) {
      download?.resolve();
      await unlockedStatus();
    }
    real.push({ asked, ...response });
    simulated.push({ asked, ...(await call(asked)) });
  }
  expect(withNumberedTimes(simulated)).toEqual(withNumberedTimes(real));
});

async function pin(version) {
  await call({ method: 'PATCH', path: '/settings?tx=t', body: { updates: { 'version-lock': version } } });
  await call({ method: 'POST', path: '/tx/commit_and_apply?tx=t' });
}

async function choice() {
  await call({ method: 'POST', path: '/actions/refresh-updates' });
  return (await unlockedStatus()).body.chosen_update.version;
}

test('a setting that is not rendered reads as set, and takes effect only at a later commit or boot', async () => {
  repository.reset('1.7.0', '1.8.0', '1.9.0', '1.10.0');
  host.faults.renderMs = 'never';
  await pin('1.8.0');
  expect([host.settings['version-lock'], await choice()]).toEqual(['1.8.0', '1.10.0']);
  host.boot();
  expect(await choice()).toBe('1.8.0');
  host.faults.renderMs = 200;
  await pin('1.7.0');
  await eventually('the setting to be rendered', async () => (await choice()) === '1.7.0');
});

test('updog arms a host behind the API, whose status reads the boot flags only when it is created', async () => {
  repository.reset('1.9.0', '1.10.0');
  const post = async (action) => (await call({ method: 'POST', path: `/actions/${action}` })).status;
  const seen = async () => {
    const { body } = await unlockedStatus();
    return [body.update_state, body.active_partition.next_to_boot, host.armed];
  };
  host.armWithUpdog('1.10.0');
  await post('refresh-updates');
  expect([await seen(), await post('deactivate-update')]).toEqual([['Available', false, true], 409]);
  await post('prepare-update');
  expect(await seen()).toEqual(['Staged', false, false]);
});
