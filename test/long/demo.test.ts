import { afterEach, expect, test } from '@jest/globals';
import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { promisify } from 'node:util';
import { ROOT } from '../../lab/support/tools.js';
import { eventually } from '../../lab/support/wait.js';

let demo;
afterEach(async () => demo.kill('SIGINT') && once(demo, 'exit'));

const commandsIn = (text) =>
  [...text.matchAll(/(?:^ +|: |\(|see )((?:gantry|kubectl|temporal|helm) [^)\n]+)/gm)].map(([, command]) => command);

test('every command that the demo or explain suggests works in the demo', async () => {
  demo = spawn(process.execPath, [`${ROOT}/dist/client.js`, 'demo', '--scenario', 'blocked-drain', '--keep']);
  let output = '';
  for (const stream of [demo.stdout, demo.stderr]) stream.on('data', (data) => (output += data));
  await eventually('the hints', () => output.includes('The web UI is at') || demo.exitCode !== null, 240_000);
  expect(output).toContain('The lab keeps running');

  const exports = output.match(/export .*/g).join('\n');
  const shell = async (command) => (await promisify(execFile)('bash', ['-c', `${exports}\n${command}`])).stdout;
  const explained = await shell('gantry explain node-1; gantry explain node-2; gantry explain node-5');
  const unblock = /To unblock it: (.*)/.exec(output)[1];
  const suggested = new Set(commandsIn(output + explained).filter((command) => command !== unblock));
  expect([...suggested]).toEqual(expect.arrayContaining(['gantry ui node-1', 'kubectl -n shop describe pdb ledger']));
  for (const command of [...suggested, unblock]) expect(await shell(command)).not.toBe('');

  await eventually('the last node', async () => (await shell('gantry status')).includes('nodes are up to date'));
  expect(await shell('gantry ui node-2')).toContain('the last workflow of node-2, which has ended');
}, 420_000);
