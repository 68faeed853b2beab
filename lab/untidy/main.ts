import { Command } from 'commander';
import { formatDuration } from '../../domain/lib/time.js';
import '../memory/register.js';
import type { Comparison } from '../testbed/forecast.js';

const { summarise } = await import('../testbed/forecast.js');
const { untidyRollout } = await import('./rollout.js');

const options = new Command('make untidy')
  .option('--seeds <range>', 'one seed, or first-last', '1-100')
  .option('--trace', 'print what happens to every pod and node')
  .option('--twice', 'check the finish time on a second release, which has the first as its history')
  .parse()
  .opts<{ seeds: string; trace?: true; twice?: true }>();
const [first = 1, last = first] = options.seeds.split('-').map(Number);

const ends = { finished: 0, held: 0, failed: 0 };
const forecasts: Comparison[] = [];
const downs = { once: 0, again: 0 };
for (let seed = first; seed <= last; seed++) {
  const { cluster, end, tookMs, outages, problems, trace, forecast } = await untidyRollout(seed, options.twice);
  forecasts.push(forecast);
  for (const miss of forecast.explained) console.log(`seed ${seed}: ${miss}`);
  ends[end]++;
  for (const { length } of Map.groupBy(outages, ({ name }) => name).values()) downs[length > 1 ? 'again' : 'once']++;
  if (options.trace) console.log(trace.join('\n'));
  if (options.trace ?? end === 'failed')
    console.log(`seed ${seed} ${end} after ${formatDuration(tookMs)} (${cluster})`);
  for (const problem of problems) console.log(`  ${problem.replaceAll('\n', ' ')}`);
}
console.log(`${ends.finished} finished, ${ends.held} held back for a true reason, ${ends.failed} failed`);
console.log(`${downs.once} workloads went down once, and ${downs.again} more than once`);
console.log(summarise(forecasts));
if (ends.failed > 0) process.exitCode = 1;
