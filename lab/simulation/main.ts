import { Argument, Command } from 'commander';
import { formatDuration } from '../../domain/lib/time.js';
import '../memory/register.js';
import type { Result } from './rollout.js';

const { badRollout, goodRollout } = await import('./rollout.js');
const KINDS = { good: goodRollout, bad: badRollout };

const program = new Command('make simulate')
  .addArgument(new Argument('[kinds...]').choices(Object.keys(KINDS)).default(Object.keys(KINDS)))
  .option('--seeds <range>', 'one seed, or first-last', '1-100')
  .parse();
const [first = 1, last = first] = program.opts<{ seeds: string }>().seeds.split('-').map(Number);

function summary(results: Result[]): string {
  const times = results.map(({ tookMs }) => tookMs).sort((a, b) => a - b);
  const ends = [...Map.groupBy(results, ({ end }) => end)].map(([end, { length }]) => `${length} ${end}`);
  const broken = results.filter(({ problem }) => problem).length;
  const [median = 0, longest = 0] = [times[times.length >> 1], times.at(-1)];
  return `${ends.join(', ')}; ${broken} broke a rule; median ${formatDuration(median)}, longest ${formatDuration(longest)}`;
}

for (const kind of program.processedArgs[0] as (keyof typeof KINDS)[]) {
  const results: Result[] = [];
  for (let seed = first; seed <= last; seed++) {
    const result = await KINDS[kind](seed);
    results.push(result);
    if (result.problem)
      console.log(`FAIL ${kind} ${seed} ${result.defect ?? ''} ${result.reach ?? ''}: ${result.problem}`);
  }
  console.log(`${kind}: ${summary(results)}`);
  for (const [reach, group] of Map.groupBy(results, (result) => result.reach))
    if (reach)
      console.log(
        `  ${reach === 'canary' ? 'any canary would show it' : 'only some nodes show it'}: ${summary(group)}`,
      );
  const blind = results.filter((result) => result.blind).length;
  if (blind > 0) console.log(`  ${blind} took a further node, because the updated ones had no pod to compare`);
  const late = results.filter((result) => result.late).length;
  if (late > 0) console.log(`  ${late} had passed the bound before a slow defect showed on two nodes`);
  if (results.some(({ problem }) => problem)) process.exitCode = 1;
}
