import { Argument, Command, Option } from 'commander';
import YAML from 'yaml';
import { HOUR } from '../../domain/lib/time.js';
import '../memory/register.js';
import type { Values } from '../testbed/installation.js';
import { drawCase, type Kind } from './draw.js';
import { REPORTED } from './reported.js';
import type { Result } from './rollout.js';
import { describeResult, summarizeBad, summarizeGood } from './summary.js';
import { missedGoal } from './verdict.js';

const { rollOut } = await import('./rollout.js');
const SUMMARIES = { good: summarizeGood, bad: summarizeBad };

const program = new Command('make simulate')
  .addArgument(new Argument('[kinds...]').choices(Object.keys(SUMMARIES)).default(Object.keys(SUMMARIES)))
  .addOption(new Option('--set <name>', 'the cases').choices(['drawn', 'reported']).default('drawn'))
  .option('--seeds <range>', 'one seed, or first-last. Each reported case runs with each seed', '1-100')
  .option('--values <yaml>', "Gantry's values, such as 'rollout: {canary: {soak: 3h}}'", '{}')
  .option('--all', 'print a line for every rollout, and not only for those that missed their goal')
  .option('--trace', 'print the timeline of each rollout')
  .parse();
const flags = program.opts<{ set: string; seeds: string; values: string; all?: true; trace?: true }>();
if (!/^\d+(-\d+)?$/.test(flags.seeds)) program.error(`--seeds is "${flags.seeds}"; allowed: 7 or 1-100`);
const [first = 1, last = first] = flags.seeds.split('-').map(Number);
const options = { values: YAML.parse(flags.values) as Values, trace: flags.trace && console.log };

for (const kind of program.processedArgs[0] as Kind[]) {
  const cases =
    flags.set === 'drawn' ? [undefined] : REPORTED.filter(({ defect }) => (defect ? 'bad' : 'good') === kind);
  const results: Result[] = [];
  const before = process.cpuUsage();
  for (const [index, named] of cases.entries())
    for (let seed = first; seed <= last; seed++) {
      // Each reported case gets fleets of its own.
      const own = seed + 10_000 * index;
      const result = await rollOut(drawCase(kind, own, named), own, options);
      results.push(result);
      if (missedGoal(result)) process.exitCode = 1;
      if (missedGoal(result) || flags.all || flags.trace)
        console.log(`${kind} ${named ? `"${named.name}" ` : ''}${seed}: ${describeResult(result)}`);
    }
  const { user, system } = process.cpuUsage(before);
  const [seconds, hours] = [(user + system) / 1e6, results.reduce((sum, { tookMs }) => sum + tookMs, 0) / HOUR];
  const cpu = `CPU: ${seconds.toFixed(1)} s, or ${((5 * seconds) / (hours || 1)).toFixed(2)} s for 5 simulated hours`;
  console.log([`${results.length} ${kind} releases`, ...SUMMARIES[kind](results), cpu].join('\n  '));
}
