/** The few `temporal workflow` commands that scenarios use. The output has the facts of the real one's, in another shape. */
import { parseArgs } from 'node:util';
import { findRun } from './temporal-client.js';

export async function runTemporalCli(args: string[]): Promise<string> {
  const { positionals, values } = parseArgs({
    args,
    allowPositionals: true,
    options: { 'workflow-id': { type: 'string', short: 'w', default: '' }, name: { type: 'string', default: '' } },
  });
  const command = positionals.join(' ');
  const run = await findRun({ workflowId: values['workflow-id'] }, 'open');
  const commands: Record<string, () => unknown> = {
    'workflow signal': () => run.signal(values.name, []),
    'workflow query': () => run.call(values.name),
    'workflow cancel': () => run.cancel(),
    'workflow terminate': () => run.terminate('temporal-cli'),
  };
  if (!commands[command]) throw new Error(`the lab in memory has no temporal ${command}`);
  return JSON.stringify(commands[command]() ?? 'done');
}
