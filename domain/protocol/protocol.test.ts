import { expect, test } from '@jest/globals';
import * as fc from 'fast-check';
import { parseOs, parseSettings, parseUpdateStatus } from '../../agent/host-replies.js';
import { aHost } from '../../lab/memory/fixtures.js';
import { readDisplay } from '../model/messages.js';
import { parseOrders } from './index.js';
import { parseReport } from './report.js';
import { parseState } from '../model/fleet-state.js';

/** A valid document with one part, at any depth, replaced by anything. */
function damaged(document) {
  if (typeof document !== 'object' || document === null) return fc.jsonValue();
  const inside = Object.keys(document).map((key) =>
    damaged(document[key]).map((value) => Object.assign(structuredClone(document), { [key]: value })),
  );
  return fc.oneof(fc.jsonValue(), ...inside);
}

const orders = {
  revision: 'r',
  checkIntervalMs: 1,
  logLevel: 'info',
  settings: { versionLock: 'latest' },
  command: { id: 'c', action: 'reboot', version: '1.0.0', bootId: 'b', ttlMs: 1 },
};
const status = {
  update_state: 'Staged',
  available_updates: ['1.1.0'],
  chosen_update: null,
  staging_partition: { image: { version: '1.1.0' } },
  most_recent_command: { cmd_type: 'prepare', cmd_status: 'Success', timestamp: 't', stderr: null },
};
const asText = (parse) => (value) => parse(JSON.stringify(value));

test.each([
  ['orders', parseOrders, orders, /^malformed reply: \S+ is not a/],
  ["the host's status", asText(parseUpdateStatus), status, /^the host's update status has no /],
  [
    "the host's OS",
    asText(parseOs),
    { version_id: '1.0.0', variant_id: 'v', arch: 'a' },
    /^the host's OS information has no /,
  ],
  ["the host's settings", asText(parseSettings), { updates: { 'version-lock': 'latest' } }, /^never$/],
  [
    'the fleet state',
    asText(parseState),
    { format: 1, grants: {}, pause: { by: 'a', why: 'b', at: '2027-01-01T00:00:00Z' } },
    /^never$/,
  ],
  ['a wake signal', readDisplay, { phase: 'Waiting', reason: 'Queued', message: 'm', targetVersion: '1' }, /^never$/],
])('damaged %s give a value or a clear error', (_name, parse, valid, clear) => {
  expect(parse(valid)).toBeDefined();
  fc.assert(
    fc.property(damaged(valid), (value) => {
      try {
        parse(value);
      } catch (error) {
        expect(error.message).toMatch(clear);
      }
    }),
    { seed: 5, numRuns: 500 },
  );
});

test('a damaged report is accepted clean, or refused with the name of its field', () => {
  fc.assert(
    fc.property(
      damaged({ host: aHost({ check: { ok: false, error: 'e' } }), result: { id: 'c', state: 'done' } }),
      (body) => {
        const { report, problem } = parseReport(body);
        if (report) expect(report.host.version).toMatch(/^\d+\.\d+\.\d+/);
        else expect(problem).toMatch(/^(body|host|result)[\w.]*: /);
      },
    ),
    { seed: 6, numRuns: 1000 },
  );
});

test('state from a later release keeps the fields that this one does not know, and a later format is refused', () => {
  expect(parseState('{"format":1,"novelty":7}').novelty).toBe(7);
  expect(parseState('{"format":99}').unreadable).toContain('gantry-state cannot be read (format: ');
});
