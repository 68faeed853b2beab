import { expect, test } from '@jest/globals';
import { NOW } from '../../lab/memory/fixtures.js';
import { DAY, iso } from '../lib/time.js';
import { parseState } from '../model/fleet-state.js';
import { instructionKeys, storedInstruction } from '../model/instructions.js';
import { withInstructions } from './instructions.js';

const signed = { by: 'ann', why: '', at: iso(NOW) };
const text = (fields) => `ann\n${JSON.stringify({ ...signed, ...fields })}`;
const after = (data) => withInstructions(parseState(), data, NOW);

test('instructions are carried out in the order in which they were given', () => {
  const data = {};
  for (const kind of [...Array(5).fill(['pause', 'resume']).flat(), 'pause'])
    Object.assign(data, storedInstruction({ ...signed, kind }, instructionKeys(data)));
  const { directives, history } = after(Object.fromEntries(Object.entries(data).sort()));
  expect([directives.length, history.entries.length]).toEqual([1, 11]);
});

test('the author is the first line, whatever the rest says', () => {
  expect(after({ 'operate.1': text({ kind: 'pause', by: 'bob' }) }).directives).toMatchObject([{ by: 'ann' }]);
});

test.each([
  [
    "an approval under an operator's key",
    'operate.1',
    text({ kind: 'approval', version: '1.10.0' }),
    /needs the right to approve/,
  ],
  ["a pause under an approver's key", 'approve.1', text({ kind: 'pause' }), /needs the right to operate/],
  [
    'a rollback that goes forwards',
    'operate.1',
    text({ kind: 'rollback', rollbacks: [{ variant: 'v', from: '1.9.0', to: '1.10.0' }] }),
    /cannot go forwards/,
  ],
  ['an expedite for a year', 'operate.1', text({ kind: 'expedite', until: iso(NOW + 365 * DAY) }), /7d at most/],
  ['a second name', 'operate.1', `ann\n${text({ kind: 'pause' })}`, /cannot read it/],
  ['what is no JSON', 'operate.x', 'ann\n{', /cannot read it/],
])('%s changes nothing, and is on record', (_name, key, value, cause) => {
  const { history, ...state } = after({ [key]: value });
  expect(state).toEqual(parseState());
  expect(history.entries).toMatchObject([{ event: 'CommandRefused', by: 'ann', detail: expect.stringMatching(cause) }]);
});
