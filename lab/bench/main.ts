import { Argument, Command } from 'commander';
import { cpus } from 'node:os';
import { table } from '../../cli/output.js';
import type { Figure } from './measure.js';
import { cost, realWorker } from './production.js';
import { idle, scale } from './scale.js';
import { oversized } from './oversized.js';
import { planning } from './planning.js';
import { rehearsals } from './rehearsal.js';
import { footprint } from './small.js';
import { speed } from './speed.js';

const DEFAULT_PARTS = ['plan', 'rehearsal', 'footprint', 'oversized', 'speed', 'scale'] as const;
const PARTS = [...DEFAULT_PARTS, 'cost', 'worker', 'idle'] as const;

const program = new Command('make bench')
  .addArgument(new Argument('[parts...]').choices(PARTS).default(DEFAULT_PARTS))
  .option('--runs <count>', 'runs of each race', '3')
  .option('--nodes <counts>', 'sizes of the fleets, with commas between them. worker and idle take the last', '200')
  .parse();
const { runs, nodes } = program.opts<{ runs: string; nodes: string }>();
if (!/^[1-9]\d*(,[1-9]\d*)*$/.test(nodes)) program.error(`--nodes is "${nodes}"; allowed: 500 or 500,5000`);
if (!/^[1-9]\d*$/.test(runs)) program.error(`--runs is "${runs}"; allowed: a count from 1`);
const fleets = nodes.split(',').map(Number);

const benchmarks = {
  plan: planning,
  rehearsal: rehearsals,
  footprint,
  oversized,
  speed: () => speed(Number(runs)),
  scale: () => scale(fleets),
  cost: () => cost(fleets),
  worker: () => realWorker(Number(fleets.at(-1))),
  idle: () => idle(Number(fleets.at(-1))),
};
const figures: Figure[] = [];
for (const part of program.processedArgs[0] as (typeof PARTS)[number][]) {
  for await (const figure of benchmarks[part]()) {
    console.error(`${figure.name}: ${figure.measured}`);
    figures.push(figure);
  }
}
const rows = figures.map(({ name, measured, target = '', met }) => [
  name,
  measured,
  target,
  met === undefined ? '' : met ? 'met' : 'MISSED',
]);
console.log(
  `\n${cpus().length} x ${cpus()[0]?.model}, Node ${process.versions.node}\n${table(['FIGURE', 'MEASURED', 'TARGET', ''], rows)}`,
);
