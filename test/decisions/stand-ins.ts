/** Runs before each test file, and puts the stand-ins of the lab in memory in place. */
import { jest } from '@jest/globals';
import { STAND_INS } from '../../lab/memory/stand-ins.js';

const fromHere = (path) => (path.startsWith('.') ? `../../lab/memory/${path}` : path);

for (const [module, standIn] of STAND_INS) {
  const exports = await import(fromHere(standIn));
  jest.unstable_mockModule(fromHere(module), () => exports);
}
