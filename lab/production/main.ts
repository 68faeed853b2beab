/** Prints the cost of one rollout as JSON. It is a program of its own, since the stand-ins take over their process. */
import '../memory/register.js';

const { productionRollout } = await import('./rollout.js');
console.log(JSON.stringify(await productionRollout(Number(process.argv[2]))));
process.exit(0);
