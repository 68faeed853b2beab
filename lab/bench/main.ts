import { Argument, Command } from 'commander';
import { cpus } from 'node:os';
import { table } from '../../cli/output.js';
import type { Figure } from './measure.js';
import { scale } from './scale.js';
import { oversized } from './oversized.js';
import { planning } from './planning.js';
import { rehearsals } from './rehearsal.js';
import { footprint } from './small.js';
import { speed } from './speed.js';

const PARTS = ['plan', 'rehearsal', 'footprint', 'oversized', 'speed', 'scale'] as const;

const program = new Command('make bench')
  .addArgument(new Argument('[parts...]').choices(PARTS).default(PARTS))
  .option('--runs <count>', 'runs of each speed case', '3')
  .option('--nodes <counts>', 'sizes of the large fleets, with commas between them', '500,5000')
  .parse();
const { runs, nodes } = program.opts<{ runs: string; nodes: string }>();
const benchmarks = {
  plan: planning,
  rehearsal: rehearsals,
  footprint,
  oversized,
  speed: () => speed(Number(runs)),
  scale: () => scale(nodes.split(',').map(Number)),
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
