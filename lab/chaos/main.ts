import { Argument, Command } from 'commander';
import { errorMessage } from '../../domain/lib/text.js';
import { Lab } from '../testbed/lab.js';
import { OUTAGES } from './faults.js';
import { CHAOS_OPTIONS, faultSchedule, PHASES, runKill, runSeed } from './runs.js';
import { runSabotage, SABOTAGES } from './sabotage.js';

const PARTS = ['kills', 'seeds', 'sabotage'];

const program = new Command('make chaos')
  .addArgument(new Argument('[parts...]').choices(PARTS).default(PARTS))
  .option('--seeds <range>', 'one seed, or first-last', '1-100')
  .option('--sabotages <words...>', 'only the sabotages whose description has any of these')
  .parse();
const parts = program.processedArgs[0] as string[];
const [first = 1, last = first] = program.opts<{ seeds: string }>().seeds.split('-').map(Number);
const words = program.opts<{ sabotages?: string[] }>().sabotages ?? [''];
const sabotages = SABOTAGES.filter(({ what }) => words.some((word) => what.includes(word)));
if (sabotages.length === 0)
  program.error(`no sabotage matches; there are:\n${SABOTAGES.map(({ what }) => what).join('\n')}`);

const tally = { passed: 0, failed: 0 };
let lab: Lab | undefined;

async function record(name: string, run: () => Promise<string[]>): Promise<void> {
  const startedAt = Date.now();
  const problems = await run().catch((error: unknown) => [errorMessage(error)]);
  tally[problems.length === 0 ? 'passed' : 'failed'] += 1;
  console.log(`${problems.length === 0 ? 'ok  ' : 'FAIL'} ${Math.round((Date.now() - startedAt) / 1000)}s ${name}`);
  for (const problem of problems) console.log(`       ${problem}`);
  if (problems.length === 0 || !lab) return;
  console.log(lab.describe());
  // Whatever state the failure has left must not spoil the next run.
  await lab.stop();
  lab = undefined;
}

const inLab = (name: string, run: (lab: Lab) => Promise<string[]>): Promise<void> =>
  record(name, async () => run((lab ??= await Lab.start(CHAOS_OPTIONS))));

for (const process of parts.includes('kills') ? (Object.keys(OUTAGES) as (keyof typeof OUTAGES)[]) : []) {
  for (const phase of PHASES)
    await inLab(`lose ${process} in the step ${phase}`, (running) => runKill(running, process, phase));
}
for (let seed = first; parts.includes('seeds') && seed <= last; seed++) {
  await inLab(
    `seed ${seed}: ${faultSchedule(seed)
      .map(({ name }) => name)
      .join('; ')}`,
    (running) => runSeed(running, seed),
  );
}
await lab?.stop();
lab = undefined;
for (const sabotage of parts.includes('sabotage') ? sabotages : [])
  await record(`the observer notices when ${sabotage.what}`, () => runSabotage(sabotage));
console.log(`${tally.passed} passed, ${tally.failed} failed`);
process.exit(tally.failed === 0 ? 0 : 1);
