import { expect, test } from '@jest/globals';
import { drawCase } from './draw.js';
import { rollOut } from './rollout.js';

const fleet = { nodes: 4, slots: 1, zones: 1, types: 1, arm: false, gpus: false, spot: false, autoscaled: false };

test('Gantry updates a calm fleet without an error', async () => {
  expect(await rollOut({ fleet, troubles: [] }, 1)).toMatchObject({ end: 'finished', updated: 4, errors: [] });
});

test('a seed repeats its rollout, line for line', async () => {
  const run = async () => {
    const lines = [];
    const result = await rollOut(drawCase('bad', 3), 3, { trace: (line) => lines.push(line) });
    return { result, lines };
  };
  expect(await run()).toEqual(await run());
});
