#!/usr/bin/env node
// Imports are dynamic, because on an old Node the Kubernetes client crashes as it loads, and the image has no lab.
import { readFileSync } from 'node:fs';
import { exitAfter } from './cli/exit.js';
import type { Demo } from './cli/program.js';

const NEEDED_NODE = 24;

const demo: Demo = async (options) => (await import('./lab/demo/demo.js')).runDemo(options);

async function run(): Promise<number> {
  if (parseInt(process.versions.node) >= NEEDED_NODE) {
    const { version } = JSON.parse(readFileSync(new URL('../package.json', import.meta.url), 'utf8')) as {
      version: string;
    };
    return (await import('./cli/program.js')).runCommandLine({ args: process.argv.slice(2), version, demo });
  }
  if (process.argv[2] === 'demo') return (await import('./lab/support/rerun.js')).rerunOnToolchain();
  throw new Error(`this command needs Node ${NEEDED_NODE} or later, and this is Node ${process.versions.node}`);
}

await exitAfter(run);
