import { Command } from 'commander';
import { formatDuration } from '../../domain/lib/time.js';
import '../memory/register.js';

const { untidyRollout } = await import('./rollout.js');

const options = new Command('make untidy')
  .option('--seeds <range>', 'one seed, or first-last', '1-100')
  .option('--trace', 'print what happens to every pod and node')
  .parse()
  .opts<{ seeds: string; trace?: true }>();
const [first = 1, last = first] = options.seeds.split('-').map(Number);

const ends = { finished: 0, held: 0, failed: 0 };
const downs = { once: 0, again: 0 };
for (let seed = first; seed <= last; seed++) {
  const { cluster, end, tookMs, outages, problems, trace } = await untidyRollout(seed);
  ends[end]++;
  for (const { length } of Map.groupBy(outages, ({ name }) => name).values()) downs[length > 1 ? 'again' : 'once']++;
  if (options.trace) console.log(trace.join('\n'));
  if (options.trace ?? end === 'failed')
    console.log(`seed ${seed} ${end} after ${formatDuration(tookMs)} (${cluster})`);
  for (const problem of problems) console.log(`  ${problem.replaceAll('\n', ' ')}`);
}
console.log(`${ends.finished} finished, ${ends.held} held back for a true reason, ${ends.failed} failed`);
console.log(`${downs.once} workloads went down once, and ${downs.again} more than once`);
if (ends.failed > 0) process.exitCode = 1;
