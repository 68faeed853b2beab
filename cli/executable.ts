/** Where `gantry` starts as a single executable, which has no lab and no package.json beside it. */
import { exitAfter } from './exit.js';
import { runCommandLine, type Demo } from './program.js';

/** `make release` fills it in. */
declare const GANTRY_VERSION: string;

const demo: Demo = () =>
  Promise.reject(new Error('the demo is not part of this executable. Run `make demo` in a checkout of Gantry'));

void exitAfter(() => runCommandLine({ args: process.argv.slice(2), version: GANTRY_VERSION, demo }));
