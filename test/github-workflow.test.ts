import { expect, test } from '@jest/globals';
import { spawnSync } from 'node:child_process';
import { toolPath } from '../lab/support/tools.js';

test('the GitHub workflow is valid', () => {
  expect(spawnSync(toolPath('actionlint', 'checks'), ['.github/workflows/ci.yml'], { encoding: 'utf8' })).toMatchObject(
    { status: 0, stdout: '' },
  );
});
