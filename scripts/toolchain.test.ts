import { afterEach, beforeEach, expect, test } from '@jest/globals';
import { execFile, execFileSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import { existsSync, mkdirSync, mkdtempSync, readFileSync, rmSync, symlinkSync } from 'node:fs';
import { createServer } from 'node:http';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { serve } from '../lab/support/network.js';

// It records its arguments, and makes the directory that follows --prefix.
const MICROMAMBA =
  '#!/bin/bash\necho "$@" >> "$GANTRY_CACHE_DIR/calls"\nwhile [ "$1" != --prefix ]; do shift; done\nmkdir -p "$2"\n';

let directory, life;
beforeEach(() => {
  directory = mkdtempSync(join(tmpdir(), 'toolchain-'));
  life = new AbortController();
  // A PATH without micromamba.
  mkdirSync(join(directory, 'bin'));
  for (const tool of ['bash', 'curl', 'cut', 'sha256sum', 'uname', 'mkdir', 'rm', 'mv', 'chmod', 'touch']) {
    symlinkSync(
      execFileSync('sh', ['-c', `command -v ${tool}`], { encoding: 'utf8' }).trim(),
      join(directory, 'bin', tool),
    );
  }
});
afterEach(() => {
  life.abort();
  rmSync(directory, { recursive: true });
});

async function install(published) {
  const { port } = await serve(
    createServer((request, response) => response.end(request.url.endsWith('.sha256') ? `${published}\n` : MICROMAMBA)),
    life.signal,
  );
  const env = {
    PATH: join(directory, 'bin'),
    GANTRY_CACHE_DIR: join(directory, 'cache'),
    GANTRY_MICROMAMBA_RELEASE: `http://127.0.0.1:${port}`,
  };
  return new Promise((resolve) =>
    execFile('scripts/toolchain.sh', { env }, (error, stdout, stderr) =>
      resolve({ code: error?.code ?? 0, stdout, stderr }),
    ),
  );
}

test('without micromamba it fetches one, and installs the pinned tools once', async () => {
  const checksum = createHash('sha256').update(MICROMAMBA).digest('hex');
  expect(await install(checksum)).toMatchObject({ code: 0, stdout: expect.stringMatching(/cache\/tools-\w+\/bin\n$/) });
  expect((await install(checksum)).stderr).toBe('');
  expect(readFileSync(join(directory, 'cache/calls'), 'utf8')).toMatch(
    /^create .* --override-channels --channel conda-forge nodejs=24\.[^\n]*\n$/,
  );
});

test('a download that does not match its checksum is never run', async () => {
  expect(await install('0'.repeat(64))).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('but its release publishes 0000'),
  });
  expect(
    ['micromamba', 'micromamba.part', 'calls'].filter((name) => existsSync(join(directory, 'cache', name))),
  ).toEqual([]);
});
