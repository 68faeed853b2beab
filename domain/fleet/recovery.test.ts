import { expect, test } from '@jest/globals';
import { iso } from '../lib/time.js';
import { carryOut } from './instructions.js';
import { recoveredState } from './recovery.js';

const at = iso(0);
const wayBack = {
  ...{ id: 'a', node: { name: 'n', uid: 'u' }, variant: 'v', grantedAt: at, stage: { is: 'Finished' } },
  goal: { kind: 'rollback', from: '1.10.0', to: '1.9.0' },
};
const recovered = (traces) =>
  recoveredState({ asStored: [], damage: [], hasRun: true, attempts: [wayBack], spares: [], ...traces }, 0);

test('with a damaged history, a recovery takes a rollback from the attempts, and names the damage', () => {
  const state = recovered({ damage: ['the ConfigMap gantry-history cannot be read'] });
  expect(state.releases['v/1.10.0'].rollback).toMatchObject({ to: '1.9.0' });
  expect(carryOut(state, { kind: 'recover', by: 'ann', why: '', at })).toMatchObject([
    { event: 'Recovered', detail: expect.stringMatching(/may be missing, because the ConfigMap gantry-history/) },
  ]);
});

test('a whole history has the last word, so a rollback that was lifted stays so', () => {
  const release = { time: at, variant: 'v', by: 'ann' };
  const asStored = [
    { ...release, event: 'RolledBack', from: '1.10.0', to: '1.9.0' },
    { ...release, event: 'Resumed', to: '1.10.0', lifts: 'rollback' },
  ];
  expect(recovered({ asStored }).releases['v/1.10.0'].rollback).toBeUndefined();
});
